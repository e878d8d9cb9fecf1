"""The activity that finds where a deployment would go, before a person is asked."""

from cerebrum.payloads.activities.core import ActivityDef
from cerebrum.payloads.activities.effects import DeployRequest, EffectResult

FIND_DESTINATION = ActivityDef("find_destination", DeployRequest, EffectResult)


def destination_path(deploy_path: str) -> str:
    """Return the journal key of a deployment's destination."""
    return f"{deploy_path}/destination"
