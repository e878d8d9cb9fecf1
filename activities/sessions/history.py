"""Builds and stores a job's history: a list of `{prompt, output}`, oldest first."""

from collections.abc import Sequence
from typing import Any

from cerebrum import limits
from cerebrum.activities.services import Services
from cerebrum.payloads.value import Value
from cerebrum.spec.brain import BRAIN

# Small, because it goes with each call, and into the row of each turn.
_INLINE_BYTES = 2 * limits.KIB


async def pack_history(services: Services, turns: Sequence[dict[str, Any]]) -> Value | None:
    return await services.blobs.pack(turns, _INLINE_BYTES) if turns else None


async def earlier_turns(
    services: Services, tenant: str, session: str, number: int
) -> list[dict[str, Any]]:
    stored = await services.turns.before(tenant, session, number)
    load = await services.blobs.loader(v for turn in stored for v in (turn.prompt, turn.output))
    return [
        {"prompt": load(turn.prompt), "output": _reply(turn.scenario_id, load(turn.output))}
        for turn in stored
    ]


def _reply(scenario_id: str, output: Any) -> Any:
    """Return what the user was told. The Brain's output also holds its routing."""
    return output["reply"] if scenario_id == BRAIN and output else output
