import pytest

from cerebrum.errors import InputError
from cerebrum.jobs.loader import check_id, load_bundle, load_bundle_file
from cerebrum.spec.problems import InvalidFile


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def scenario(path, name, level=""):
    return write(path, f"id: {name}\nversion: 1.0.0\nlevels: [{{id: a, {level}}}]\n")


def calls(name):
    return f"kind: scenario, scenario: {name}"


def root(bundle):
    return bundle.scenarios[bundle.root]


def test_an_id_is_found_in_any_file_and_hides_a_bundled_one(tmp_path):
    scenario(tmp_path / "anything.yml", "quick_qa")
    scenario(tmp_path / "._anything.yml", "quick_qa")
    bundle = load_bundle("quick_qa", tmp_path)
    assert (root(bundle).scenario.levels[0].id, bundle.folders) == ("a", [str(tmp_path)])
    assert root(load_bundle("quick_qa", None)).scenario.levels[0].id == "answer"


@pytest.mark.parametrize("name", ["nope", "../outside", "../outside.yaml", "a\0", "x" * 9000])
def test_an_unknown_id_lists_the_known_ones_and_is_never_a_path(tmp_path, name):
    scenario(tmp_path / "outside.yaml", "outside")
    scenario(tmp_path / "mine" / "s.yaml", "mine")
    with pytest.raises(InputError, match=r"Known scenarios: .*mine, .*quick_qa") as caught:
        load_bundle(name, tmp_path / "mine")
    assert caught.value.code == "unknown_scenario"


def test_two_files_with_one_id_are_both_named(tmp_path):
    scenario(tmp_path / "one.yaml", "s")
    scenario(tmp_path / "two.yaml", "s")
    with pytest.raises(InvalidFile, match=r"two\.yaml:1: .*one\.yaml"):
        load_bundle("s", tmp_path)


def test_a_broken_file_stops_only_itself(tmp_path):
    scenario(tmp_path / "good.yaml", "good")
    write(tmp_path / "x.yaml", "id: broken\nlevels: [")
    write(tmp_path / "nameless.yaml", "- 1")
    (tmp_path / "folder.yaml").mkdir()
    assert load_bundle("good", tmp_path).root == "good"
    for name, place in (("broken", "x.yaml:2"), ("nameless", "nameless.yaml:1")):
        with pytest.raises(InvalidFile, match=place) as caught:
            load_bundle(name, tmp_path)
        assert caught.value.code == "invalid_scenario"


def test_edits_to_the_scenario_its_prompt_and_its_plugins_are_seen_at_once(tmp_path):
    scenario(tmp_path / "s.yaml", "s", "prompt_ref: p")
    for text in ("one\n", "two\n"):
        write(tmp_path / "prompts" / "p.md", text)
        assert root(load_bundle("s", tmp_path)).prompts == {"p": text}
    assert root(load_bundle("s", tmp_path)) is root(load_bundle("s", tmp_path))
    scenario(tmp_path / "s.yaml", "s", "prompt_ref: q")
    write(tmp_path / "plugins" / "mine.py", "raise ValueError('oops')")
    with pytest.raises(InvalidFile, match=r"unknown prompt_ref 'q'.*oops"):
        load_bundle("s", tmp_path)
    assert [p.severity for p in check_id("quick_qa", tmp_path).problems] == ["warning"]
    write(
        tmp_path / "plugins" / "mine.py",
        "from cerebrum import register_prompt_builder\n"
        "@register_prompt_builder('q')\ndef build(names): return 'hi'\n",
    )
    assert root(load_bundle("s", tmp_path)).prompts == {}


def test_the_checksum_follows_meaning_and_not_layout(tmp_path):
    def checksum(text):
        return root(load_bundle_file(write(tmp_path / "s.yaml", text), None)).checksum

    plain = checksum("id: s\nversion: 1.0.0\nlevels: [{id: s}]")
    assert plain == checksum("---\r\nlevels: # why\r\n- id: &n s\r\nversion: '1.0.0'\r\nid: *n")
    assert plain != checksum("id: s\nversion: 1.0.0\nlevels: [{id: s, max_retries: 3}]")


@pytest.mark.parametrize("name", ["../../private", "link", "{tmp}/private"])
def test_a_prompt_cannot_come_from_outside_the_folder(tmp_path, name):
    private = write(tmp_path / "private.md", "private")
    path = scenario(tmp_path / "s" / "s.yaml", "s", f"prompt_ref: '{name.format(tmp=tmp_path)}'")
    (tmp_path / "s" / "prompts").mkdir()
    (tmp_path / "s" / "prompts" / "link.md").symlink_to(private)
    with pytest.raises(InvalidFile, match=r"s\.yaml:3: (unknown prompt_ref|.* outside)"):
        load_bundle_file(path, None)


def test_a_prompt_file_is_checked_in_any_encoding(tmp_path):
    path = scenario(tmp_path / "s.yaml", "s", "prompt_ref: p, prompt: x")
    write(tmp_path / "prompts" / "p.md", "").write_bytes("é\r\n{{ promt }}".encode("utf-16"))
    with pytest.raises(InvalidFile, match=r"p\.md:2: unknown name 'promt'.*\n.*both prompt and"):
        load_bundle_file(path, None)


def test_sub_scenarios_come_from_beside_the_file_first_and_nest_two_deep(tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    top = scenario(near / "top.yaml", "top", calls("mid"))
    scenario(near / "mid.yaml", "mid", calls("low"))
    scenario(far / "mid.yaml", "mid")
    scenario(far / "low.yaml", "low")
    bundle = load_bundle_file(top, far)
    assert (list(bundle.scenarios), bundle.folders) == (
        ["top", "mid", "low"],
        [str(near), str(far)],
    )
    for name, words in (
        ("quick_qa", "more than 2 deep"),
        ("top", "cycle: top -> mid -> low -> top"),
    ):
        scenario(far / "low.yaml", "low", calls(name))
        with pytest.raises(InvalidFile, match=words):
            load_bundle_file(top, far)


def test_an_empty_prompt_file_is_refused(tmp_path):
    scenario(tmp_path / "s.yaml", "s", "prompt_ref: p")
    write(tmp_path / "prompts" / "p.md", " \n")
    with pytest.raises(InvalidFile, match=r"s\.yaml:3: .*p\.md is empty"):
        load_bundle("s", tmp_path)


def test_with_no_folder_an_unknown_id_names_the_variable_to_set():
    with pytest.raises(InputError, match="CEREBRUM_SCENARIOS_DIR"):
        load_bundle("hello", None)
