"""Which tier `escalation_lifts` gives each level."""

import pytest

from cerebrum.catalog.entries import Model
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.plan import AvailableModels
from cerebrum.payloads.state.levels import AttemptCounters
from cerebrum.policy.lifts import next_lifts
from cerebrum.policy.selection import TIERS, ModelRequirements, select
from cerebrum.spec.scenario import LlmLevel
from tests.support.engine import model

OFFER = AvailableModels(
    models=[Model(**model(f"p:{tier}", tier, price=(at, at))) for at, tier in enumerate(TIERS)],
    unusable={},
    defaults=[],
    bands={name: {"default": name} for name in ("free", "cheap", "frontier")},
)


@pytest.mark.parametrize(
    ("ran", "floors", "allow", "lifted"),
    [
        ({"work": "mid"}, {}, None, {"plan": "frontier", "work": "frontier"}),
        ({"work": "frontier"}, {}, None, {"plan": "frontier"}),
        ({"work": "frontier", "plan": "cheap"}, {}, None, {"plan": "mid"}),
        ({"work": "mid", "plan": "cheap"}, {"plan": "mid"}, None, {"work": "frontier"}),
        ({"work": "free", "plan": "cheap"}, {}, ["p:cheap"], {"work": "cheap"}),
        ({"work": "frontier", "plan": "frontier"}, {}, None, {}),
        ({}, {}, None, {}),
    ],
)
def test_each_level_goes_one_tier_above_where_it_or_the_failed_work_ran(ran, floors, allow, lifted):
    plan, work = LlmLevel(id="plan", model_constraint={"allow": allow}), LlmLevel(id="work")
    tallies = {"work": AttemptCounters(tiers=ran), "other": AttemptCounters(floors=floors)}
    left = Amount(micro_usd=10**6, tokens=10**6)

    assert next_lifts([plan, work], work, tallies, OFFER, "cheap", left).floors == lifted


@pytest.mark.parametrize(
    ("compute", "floor", "first"),
    [("cheap", "mid", "p:mid"), ("frontier", "cheap", "p:frontier"), ("free", "mid", "p:free")],
)
def test_a_lift_raises_a_band_but_lowers_none_and_spends_nothing_in_a_free_job(
    compute, floor, first
):
    chosen = select(LlmLevel(id="a"), ModelRequirements(compute, floor=floor), OFFER)

    assert [each.id for each in chosen.candidates] == [first]
