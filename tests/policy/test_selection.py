import pytest

from cerebrum.llm.config import load_config
from cerebrum.payloads.plan import AvailableModels
from cerebrum.policy.selection import COMPUTES, ROLES, ModelRequirements, no_model_message, select
from cerebrum.settings import bundled_dir
from cerebrum.spec.scenario import LlmLevel
from tests.support.engine import model

BUNDLED = load_config(bundled_dir("config"))
MODELS = [
    model("a:free", "free", 10, (0, 0), features=[]),
    model("a:cheap", "cheap", 30),
    model("b:cheap", "cheap", 40, features=["tools"]),
    model("a:mid", "mid", 60, context_tokens=10**6),
    model("b:top", "frontier", 90, features=["vision"]),
]


def chosen(job="cheap", role="executor", compute=None, lift=0, unusable=(), defaults=(), **needs):
    offer = AvailableModels(
        models=MODELS,
        unusable=dict.fromkeys(unusable, "denied"),
        defaults=defaults,
        bands=BUNDLED.bands.model_dump(),
    )
    level = LlmLevel(id="l", tools=needs.pop("tools", []), model_constraint=needs)
    return select(level, ModelRequirements(job, role, compute, lift), offer)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "b:cheap a:cheap"),
        ({"job": "free"}, "a:free"),
        ({"job": "frontier"}, "b:top"),
        ({"job": "frontier", "role": "architect"}, "b:top"),
        ({"job": "frontier", "role": "qa"}, "b:cheap a:cheap"),
        ({"job": "frontier", "compute": "free"}, "a:free b:cheap a:cheap"),
        ({"defaults": ["a:mid"], "fallback": ["a:free"]}, "b:cheap a:cheap a:free a:mid"),
        ({"compute": "frontier"}, "b:cheap a:cheap"),
        ({"defaults": ["a:mid"]}, "b:cheap a:cheap a:mid"),
        ({"job": "free", "defaults": ["a:mid"]}, "a:free"),
        # Needs come before the band.
        ({"require_features": ["vision"]}, "b:top"),
        ({"min_context_tokens": 200_000}, "a:mid"),
        ({"min_strength": 35}, "b:cheap"),
        ({"min_strength": 50}, "a:mid"),
        ({"job": "frontier", "tools": ["read_file"]}, "a:mid"),
        ({"compute": "free", "unusable": ["a:free"]}, "b:cheap a:cheap"),
        ({"job": "free", "min_strength": 20}, ""),
        # `allow` outranks the band, and the team controls outrank `allow`.
        ({"allow": ["b:top"]}, "b:top"),
        ({"allow": ["paid:*"]}, "b:cheap a:cheap"),
        ({"allow": ["b:top", "a:cheap"]}, "a:cheap b:top"),
        ({"allow": ["a:*"], "defaults": ["b:top"]}, "a:cheap"),
        ({"allow": ["b:top"], "unusable": ["b:top"]}, ""),
        ({"allow": ["b:top"], "fallback": ["free:*"]}, "b:top"),
        ({"allow": ["b:*"], "fallback": ["b:top", "a:mid"]}, "b:cheap b:top"),
        (
            {"allow": ["free:*"], "fallback": ["paid:*"], "fallback_outside_allow": True},
            "a:free b:cheap a:cheap",
        ),
        # Escalation.
        (
            {"lift": 1, "allow": ["c:*"], "fallback": ["b:top"], "fallback_outside_allow": True},
            "b:top",
        ),
        ({"lift": 1, "defaults": ["a:cheap"]}, "a:mid"),
        ({"lift": 1, "allow": ["b:*"]}, "b:top"),
        ({"lift": 1, "compute": "free"}, "b:cheap a:cheap"),
        (
            {"lift": 1, "allow": ["a:*"], "fallback": ["b:top"], "fallback_outside_allow": True},
            "a:mid",
        ),
    ],
)
def test_candidates(given, expected):
    selection = chosen(**given)

    ids = [candidate.id for candidate in selection.candidates]
    assert ids == expected.split()
    assert sorted([*ids, *selection.excluded]) == sorted(entry["id"] for entry in MODELS)


def test_leaving_the_band_adds_a_note():
    assert chosen().note is None
    assert chosen(min_strength=50).band == "cheap"
    assert "mid tier" in chosen(min_strength=50).note


@pytest.mark.parametrize(
    ("given", "can_lift"),
    [
        ({}, True),
        ({"job": "free"}, False),
        ({"job": "frontier"}, False),
        ({"allow": ["a:cheap", "b:cheap"]}, False),
        ({"allow": ["free:*"], "fallback": ["paid:*"], "fallback_outside_allow": True}, False),
    ],
)
def test_escalation_never_leaves_allow_or_spends_in_a_free_job(given, can_lift):
    assert chosen(**given).can_lift == can_lift


@pytest.mark.parametrize("key", [None, *sorted(BUNDLED.key_variables)])
def test_with_one_key_or_none_every_role_resolves_or_names_a_variable(key):
    env = {"CEREBRUM_EMBEDDED_OLLAMA": "http://127.0.0.1:1"} | ({key: "sk-x"} if key else {})
    level, offer = LlmLevel(id="l"), BUNDLED.offer(env)

    for compute in COMPUTES:
        for role in ROLES:
            selection = select(level, ModelRequirements(compute, role), offer)
            tiers = [candidate.tier for candidate in selection.candidates]
            if not tiers:
                assert (compute, "set OLLAMA_HOST" in no_model_message(level, selection)) == (
                    "free",
                    True,
                )
            elif compute == "free" or key is None:
                assert set(tiers) == {"free"}
            elif compute == "cheap":
                assert tiers[0] == "cheap" and "frontier" not in tiers
