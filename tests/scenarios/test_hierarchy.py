"""Which models the bundled code flows get."""

import pytest

from cerebrum.catalog.entries import Model
from cerebrum.jobs.loader import load_bundle
from cerebrum.payloads.plan import AvailableModels
from cerebrum.policy.selection import COMPUTES, ModelRequirements, select
from tests.support.engine import model

FREE = model("a:free", "free", price=(0, 0))


@pytest.mark.parametrize("scenario", ["code_build", "code_build_strict"])
@pytest.mark.parametrize(
    ("entries", "compute", "planner"),
    [
        ([FREE, model("a:paid", "mid")], "cheap", "a:paid"),
        ([FREE, model("a:paid", "frontier")], "cheap", "a:paid"),
        ([FREE, model("a:paid")], "free", "a:free"),
        ([FREE], "cheap", "a:free"),
    ],
)
def test_the_plan_is_made_on_a_paid_model_if_one_may_be_used(scenario, entries, compute, planner):
    levels = load_bundle(scenario, None).scenarios[scenario].scenario.levels
    plan = next(level for level in levels if level.id == "plan")
    offer = AvailableModels(
        models=[Model.model_validate(entry) for entry in entries],
        unusable={},
        defaults=[],
        bands={compute: {"default": compute} for compute in COMPUTES},
    )

    assert select(plan, ModelRequirements(compute, "tech_lead"), offer).candidates[0].id == planner
