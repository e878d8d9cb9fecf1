"""`cerebrum tune --write` changes one level's `model_constraint`, and nothing else."""

import pytest

from cerebrum.errors import InputError
from cerebrum.experiments.tuning.scenario_file import EditableScenario, edited
from cerebrum.settings import bundled_dir

CHANGES = {"cascade": ["p:a", "p:b"], "fallback": None}
NEW = '["p:a", "p:b"]'
CASES = {
    "block": (
        "- id: x  # é\n  # why\n  prompt: |\n    # text\n",
        f"- id: x  # é\n  model_constraint: {{cascade: {NEW}}}\n  # why\n  prompt: |\n    # text\n",
    ),
    "no last line end": ("- id: x", f"- id: x\n  model_constraint: {{cascade: {NEW}}}"),
    "flow child": (
        "- {id: all, fan_out: [{id: y}, {id: x, prompt: hi}]}\n",
        f"- {{id: all, fan_out: [{{id: y}}, {{id: x, model_constraint: {{cascade: {NEW}}}, "
        "prompt: hi}]}\n",
    ),
    "other keys": (
        "- id: x\n  model_constraint:\n    fallback:\n      - q:z  # old\n"
        "    min_strength: 5 # k\n",
        f"- id: x\n  model_constraint:\n    # old\n    min_strength: 5 # k\n    cascade: {NEW}\n",
    ),
    "flow keys": (
        "- {id: x, model_constraint: {fallback: [q:z], cascade: [q:y]}}  # c\n",
        f"- {{id: x, model_constraint: {{cascade: {NEW}}}}}  # c\n",
    ),
    "block list": (
        "- id: x\n  model_constraint:\n    cascade:\n    - q:y  # one\n    - q:z\n  # n\n",
        '- id: x\n  model_constraint:\n    # one\n    cascade:\n    - "p:a"\n    - "p:b"\n  # n\n',
    ),
    "alias": (
        "- {id: y, model_constraint: &m {min_strength: 5}}\n- {id: x, model_constraint: *m}\n",
        "- {id: y, model_constraint: &m {min_strength: 5}}\n"
        f"- {{id: x, model_constraint: {{min_strength: 5, cascade: {NEW}}}}}\n",
    ),
    "anchor": (
        "- id: x\n  model_constraint: &m\n    min_strength: 5\n"
        "- {id: y, model_constraint: *m}\n- {id: z, model_constraint: *m}\n",
        f"- id: x\n  model_constraint:\n    min_strength: 5\n    cascade: {NEW}\n"
        "- {id: y, model_constraint: &m {min_strength: 5}}\n- {id: z, model_constraint: *m}\n",
    ),
    "merged level": (
        "- &base {id: x}\n- {<<: *base, id: y}\n",
        f"- &base {{id: x, model_constraint: {{cascade: {NEW}}}}}\n"
        "- {<<: *base, id: y, model_constraint: {}}\n",
    ),
}


@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
@pytest.mark.parametrize(
    ("newline", "encoding"),
    [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16"), ("\n", "cp1252")],
)
def test_comments_layout_and_other_levels_are_kept(before, after, newline, encoding):
    def content(levels):
        return f"# Ünïcode\nlevels:\n{levels}".replace("\n", newline).encode(encoding)

    assert edited(content(before), "x", CHANGES) == content(after)


def test_each_line_keeps_its_own_ending():
    start, end = b"levels:\n- id: x\r\n", b"  prompt: hi\n"
    new = b"  model_constraint: {cascade: %s}\r\n" % NEW.encode()
    assert edited(start + end, "x", CHANGES) == start + new + end
    start += b"  model_constraint:\n    cascade: %s\n" % NEW.encode()
    assert edited(start + b"    fallback: [q:z]\r\n" + end, "x", CHANGES) == start + end


def test_a_bundled_file_and_one_that_changed_meanwhile_are_refused(tmp_path):
    with pytest.raises(InputError, match="bundled"):
        EditableScenario(bundled_dir("scenarios") / "quick_qa.yaml", "answer")
    path = tmp_path / "s.yaml"
    path.write_text("levels: [{id: x}]\n")
    file = EditableScenario(path, "x")
    path.write_text("levels: [{id: x, prompt: new}]\n")

    with pytest.raises(InputError, match="has changed"):
        file.write(CHANGES)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["levels: [{id: x, prompt: new}]\n"]
