"""The editor with which `tune --write` changes a scenario's file."""

import re

from cerebrum.experiments.tuning.scenario_file import edited
from cerebrum.spec.yaml.reader import read_yaml
from tests.fuzz.harness import YAML_WORDS, Harness

_KEY = "model_constraint"
_CHANGES = {"allow": ["free:a #1"], "tier": None}
_COMMENT = re.compile(rb"# note\d")


def edit(data):
    """The first level's constraint changes. No other value does, and no comment is lost."""
    before = read_yaml(data, "file")
    if before.problems or not isinstance(before.data, dict):
        return False
    if not (_are_levels(levels := before.data.get("levels")) and levels):
        return False
    if (result := edited(data, levels[0]["id"], _CHANGES)) is None:
        return False
    after = read_yaml(result, "file").data
    kept = {key: value for key, value in levels[0].get(_KEY, {}).items() if key not in _CHANGES}
    assert after["levels"][0][_KEY] == {
        key: value for key, value in (kept | _CHANGES).items() if value is not None
    }
    assert _other_values(after) == _other_values(before.data)
    if not _COMMENT.search(repr(before.data).encode()):
        assert sorted(_COMMENT.findall(result)) == sorted(_COMMENT.findall(data))
    assert edited(result, levels[0]["id"], _CHANGES) == result
    return True


def _are_levels(levels):
    """Only a valid scenario is edited, and this is as much of that as the editor relies on."""
    return isinstance(levels, list) and all(
        isinstance(level, dict)
        and isinstance(level.get("id"), str)
        and isinstance(level.get(_KEY, {}), dict)
        and _are_levels(level.get("fan_out", []))
        for level in levels
    )


def _other_values(scenario):
    first, *others = scenario["levels"]
    return scenario | {"levels": [first | {_KEY: None}, *(_constrained(each) for each in others)]}


def _constrained(level):
    """A level that merged the edited one gets an empty constraint, which is the same as none."""
    return {_KEY: {}} | level


HARNESSES = {
    "yaml_editor": Harness(
        edit,
        [
            "levels:  # note1\n  - id: a\n    model_constraint:\n      tier: x  # note2\n"
            "      allow:\n        - b  # note3\n    prompt: |\n      café\n  - id: b\n",
            "levels:\r\n- &l {id: a, model_constraint: &m {tier: x}}  # note1\r\n"
            "- {<<: *l, id: b}\r\n- {id: c, model_constraint: *m}\r\n",
            '{"levels": [{"id": "a"}]}',
        ],
        [f"{_KEY}: ", "allow: ", "tier: ", "fan_out: ", " # note4\n", "\r\n", *YAML_WORDS],
    ),
}
