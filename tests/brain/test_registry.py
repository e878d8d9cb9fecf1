import json

import pytest
import regex
from click.testing import CliRunner

from cerebrum import settings
from cerebrum.brain.registry.file import read_registry
from cerebrum.brain.registry.loader import CurrentRegistry, load_registry
from cerebrum.brain.registry.patterns import PatternMatcher
from cerebrum.brain.registry.shadowed_patterns import find_shadowed
from cerebrum.cli.main import main
from cerebrum.errors import InputError
from tests.brain.small_registries import entry, write_registry

_GOOD = """\
capabilities:
  - id: yes
    description: Agree to café plans.
    patterns: ['^ok$']
    target: {kind: scenario, scenario: quick_qa}"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CEREBRUM_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("CEREBRUM_HOME", str(tmp_path / "home"))
    return tmp_path


def patterns_of(folder, **patterns):
    entries = [entry(name, patterns=own) for name, own in patterns.items()]
    return PatternMatcher(read_registry(write_registry(folder, entries)).registry.capabilities)


def test_a_folder_without_a_registry_gets_the_bundled_one(folder):
    assert "quick_qa" in load_registry(settings.environment()).enabled


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_alike_however_it_was_saved(folder, encoding):
    (folder / "capabilities.yaml").write_bytes(_GOOD.replace("\n", "\r\n").encode(encoding))

    (only,) = load_registry(settings.environment()).capabilities

    assert (only.id, only.description) == ("yes", "Agree to café plans.")
    assert only.target.fields == {"scenario": "quick_qa"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("anchros: [a]", "Did you mean 'anchors'?"),
        ("anchors: ['  ']", "is empty"),
        ("enabled: maybe", "true or false"),
        ("arguments: {type: objec}", "the schema cannot be used"),
        ("validator: {name: shema}", "Did you mean 'schema'?"),
        ("validator: {name: regex, params: {patern: a}}", "'regex' cannot be used"),
        ("patterns: ['(a']", "missing )"),
        ("patterns: ['((a{999}){999}){999}']", "counted repeats"),
        ("patterns: ['(?x)(a{999} ) {9 9 9}']", "counted repeats"),
    ],
)
def test_a_mistake_is_located(folder, line, message):
    text = _GOOD.replace("patterns: ['^ok$']", line)
    (folder / "capabilities.yaml").write_text(text)

    with pytest.raises(InputError) as raised:
        load_registry(settings.environment())

    assert "capabilities.yaml:4: " in raised.value.message
    assert message in raised.value.message


def test_an_id_cannot_be_used_twice(folder):
    with pytest.raises(InputError, match="'a' is listed twice"):
        read_registry(write_registry(folder, [entry("a"), entry("a", enabled=False)]))


def test_a_registry_is_accepted_once_the_plugin_that_it_needs_is_there(folder, monkeypatch):
    monkeypatch.setenv("CEREBRUM_SCENARIOS_DIR", str(folder))
    path = write_registry(folder, [entry("a") | {"target": {"kind": "late"}}])
    with pytest.raises(InputError, match="unknown target kind"):
        read_registry(path)

    (folder / "plugins").mkdir()
    (folder / "plugins" / "late.py").write_text(
        "from cerebrum import register_target\n@register_target('late')\ndef run(call): pass\n"
    )

    assert list(read_registry(path).registry.enabled) == ["a"]


async def test_a_bad_edit_leaves_the_last_good_registry_until_it_is_fixed(folder, monkeypatch):
    monkeypatch.setattr(
        "cerebrum.brain.registry.file_stamps._COARSEST_CLOCK_S", -1
    )  # Trust the file's time.
    current = CurrentRegistry()
    path = write_registry(folder, [entry("a")])
    good = await current.read()

    path.write_text("capabilities: [")
    assert await current.read() is good
    assert "not valid YAML" in current.error.message

    write_registry(folder, [entry("bb")])
    assert (list((await current.read()).enabled), current.error) == (["bb"], None)


async def test_the_last_good_registry_of_one_folder_is_not_anothers(folder, monkeypatch):
    current = CurrentRegistry()
    write_registry(folder, [entry("a")])
    await current.read()
    (other := folder / "other").mkdir()
    (other / "capabilities.yaml").write_text("capabilities: [")
    monkeypatch.setenv("CEREBRUM_CONFIG_DIR", str(other))

    with pytest.raises(InputError, match="not valid YAML"):
        await current.read()


def test_the_first_match_wins_and_its_named_groups_are_the_arguments(folder):
    patterns = patterns_of(folder, show=[r"^show (?P<job>\w+)(?P<all> fully)?$"], other=["show"])

    match = patterns.first_match("  Show zoë\n")

    assert (match.capability, match.arguments) == ("show", {"job": "zoë"})
    assert patterns.first_match("please show it").capability == "other"
    assert patterns.first_match("hide it").capability is None


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("^List (my )?JOBS?$", "lIST job"),
        ("yes|no", "no"),
        ("(?:colour){e<=1}", "color"),
        ("^[[:digit:]x] up", "7 up"),
        (r"(?x) a{ 2 } \  b  # comment", "aa b"),
        (r"^\p{L}+ kg$", "two kg"),
        ("^kiss$", "\u212ai\u017fs"),
        ("^\u212a$", "k"),
    ],
)
def test_no_pattern_that_could_match_is_left_untried(folder, pattern, text):
    assert patterns_of(folder, it=[pattern]).first_match(text).capability == "it"


@pytest.mark.parametrize("later", ["^deploy --force$", r"(?x) ^deploy \s now", r"^deploy \{x\}"])
def test_a_shadowed_pattern_is_found_whatever_its_syntax(folder, later):
    entries = [entry("a", patterns=["^deploy"]), entry("b", patterns=[later])]

    assert len(list(find_shadowed(read_registry(write_registry(folder, entries))))) == 1


def test_a_pattern_that_backtracks_is_skipped_and_named(folder):
    match = patterns_of(folder, slow=["^(a|aa)+$"], next=["!$"]).first_match("a" * 200 + "!")

    assert match.capability == "next"
    assert "'slow' took too long" in match.warnings[0]


def test_time_that_other_threads_used_does_not_skip_a_pattern(folder, monkeypatch):
    class InterruptedOnce:
        pattern, searches = "^ok$", 0

        def search(self, text, **options):
            self.searches += 1
            if self.searches == 1:
                raise TimeoutError
            return regex.search(self.pattern, text, **options)

    matcher = patterns_of(folder, agree=["^ok$"])
    monkeypatch.setattr(matcher, "_all", [("agree", InterruptedOnce(), "")])

    match = matcher.first_match("ok")

    assert (match.capability, match.warnings) == ("agree", [])


def test_many_such_patterns_share_one_time_limit(folder):
    patterns = patterns_of(folder, slow=[f"^(a|aa)+{n}$" for n in range(1_500)])

    match = patterns.first_match("a" * 200 + "!" + " ".join(map(str, range(1_500))))

    assert match.capability is None
    assert "no time to try the last" in match.warnings[-1]


@pytest.mark.parametrize(
    ("first", "second", "shadowed"),
    [
        ("^list", r"^list (my )?jobs (?P<n>\d+)$", True),
        ("^show jobs", "^(list|show) jobs", True),
        (".*", "[^a]b+", True),
        ("^same$", "^same$", True),
        ("^list jobs$", "^list", False),
        ("^jobs", "^costs", False),
    ],
)
def test_a_pattern_that_shadows_a_later_one_is_found(folder, first, second, shadowed):
    path = write_registry(folder, [entry("a", patterns=[first]), entry("b", patterns=[second])])

    found = [problem.message for problem in find_shadowed(read_registry(path))]

    assert found == ["a pattern of 'a' shadows this pattern of 'b'"] * shadowed


def test_the_bundled_registry_has_no_shadows():
    assert not list(
        find_shadowed(read_registry(settings.bundled_dir("config") / "capabilities.yaml"))
    )


def test_the_command_lists_counts_and_warns(folder):
    entries = [entry("a", patterns=["x"]), entry("b", anchors=["tax"]), entry("c", enabled=False)]
    path = write_registry(folder, entries)

    listed = json.loads(CliRunner().invoke(main, ["capabilities", "--json"]).stdout)

    assert (listed["count"], listed["enabled"]) == (3, 2)
    assert "shadows this anchor of 'b'" in listed["warnings"][0]
    path.write_text("capabilities: 3")
    assert CliRunner().invoke(main, ["capabilities"]).exit_code == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "x", "label": "alpah"}', "Did you mean 'alpha'?"),
        ('{"text": "x"}', "there is no label"),
        ('{"text": " ", "label": null}', "the text is empty"),
        ("label,text", "not JSON"),
    ],
)
def test_a_bad_line_of_a_labelled_file_is_refused_before_anything_starts(folder, line, message):
    write_registry(folder, [entry("alpha")])
    (folder / "f").write_text(f'{{"text": "x", "label": "alpha"}}\r\n\r\n{line}', "utf-16")

    done = CliRunner().invoke(main, ["learn", "--file", str(folder / "f")])

    assert done.exit_code == 2
    assert "f:3: " in done.stderr
    assert message in done.stderr
