import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.spec.problems import InvalidFile
from cerebrum.spec.scenario import Budget
from cerebrum.spec.yaml.models import load_model
from cerebrum.spec.yaml.reader import read_yaml


def read(text):
    return read_yaml(text.encode(), "f.yaml")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("on", "on"),
        ("no", "no"),
        ("2024-01-02", "2024-01-02"),
        ("12:30", "12:30"),
        ("1e-3", 0.001),
        ("1e6", 1_000_000),
        ("010", 10),
        ("0x1F", 31),
        ("~", None),
        ("True", True),
        ("'1'", "1"),
        ("!!str 1.0", "1.0"),
        (r'"a\0b"', "a\ufffdb"),
        (r'"\ud83d\ude00 \ud83d"', "😀 \ufffd"),
        ("a\u2028b", "a\u2028b"),
        ("{200: ok, true: x}", {"200": "ok", "true": "x"}),
        ("|\n  all:\n  \tcc main.c\n", "all:\n\tcc main.c\n"),
    ],
)
def test_scalars_follow_yaml_1_2(written, value):
    document = read(f"key: {written}")
    assert not document.problems
    assert json.dumps(document.data) == json.dumps({"key": value})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(encoding):
    content = "---\r\na: café €\r\n\t\r\n\t# note\r\nb: |\r\n  x\r\n  y\r\n".encode(encoding)
    document = read_yaml(content, "f")
    assert (document.data, document.problems) == ({"a": "café €", "b": "x\ny\n"}, [])
    assert document.line(["b"]) == 5


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    document = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert document.data["c"] == {"x": 3, "y": 1, "z": 2}
    assert document.line(["c", "z"]) == 2


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
DEEP_ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))
REFUSED = {
    "aliases expanded": BOMB,
    "characters": f"a: &a {'x' * limits.MIB}\nb: [{'*a, ' * 100}]",
    "contain itself": "a: &a [*a]",
    "nesting is deeper": "[" * 100_000,
    "Flatten": DEEP_ALIASES,
    "larger than": "#" * (limits.MAX_FILE_BYTES + 1),
    "not a finite": "a: .inf",
    "as a tag": "a: !!python/object/apply:os.getcwd []",
    "in quotes": "prompt: {{ prompt }}",
    "starts with a symbol": "prompt: Answer this: now",
    "second YAML document": "a: 1\n---\nb: 2",
    "U+001B": "a: \x1b",
    "code fence": "```yaml\na: 1\n```",
    ":1: this is not valid YAML: mapping values": "a:\xa0x\nb: 1",
    "reads 'approver_role:lead' as one word": "metadata: {approver_role:lead}",
    r"reads 'b:\xa01' as one word": "a:\n  b:\xa01",
    "merges only": "<<: 1",
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(words):
    (problem,) = read(REFUSED[words]).problems
    assert words in str(problem)


@pytest.mark.parametrize("indent", ["\t", "\t\t", "  \t", "\t  ", "    \t"])
def test_reading_goes_on_past_a_tab(indent):
    document = read(f"levels:\n  - id: a\n{indent}prompt: |\n      x\n      \ty\n")
    assert [problem.line for problem in document.problems] == [3]
    assert list(document.data["levels"][0]) == ["id", "prompt"]


PIECES = [*"[]{}:,-?|>'\"\\#\t\n ", "&a ", "*a", "<<", "k: ", "\n  ", "---", "!", "1e999", "%"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode) | st.binary())
def test_any_bytes_give_json_or_a_problem(content):
    document = read_yaml(content, "f")
    assert document.root or document.problems
    assert json.loads(json.dumps(document.data, allow_nan=False)) == document.data


def test_any_model_loads_with_lines_and_fixes(tmp_path):
    path = tmp_path / "budget.yaml"
    with pytest.raises(InputError, match=r"budget\.yaml: there is no such file"):
        load_model(path, Budget, "bad")
    path.write_text("# nothing\n")
    assert load_model(path, Budget, "bad") == Budget()
    path.write_text("max_cost: 1\nmax_tokens: 1_000\n")
    with pytest.raises(InvalidFile) as caught:
        load_model(path, Budget, "bad")
    first, second = map(str, caught.value.problems)
    assert first == f"{path}:1: unknown key 'max_cost'. Did you mean 'max_cost_usd'?"
    assert second.startswith(f"{path}:2: max_tokens must be a whole number")
    assert caught.value.code == "bad"
