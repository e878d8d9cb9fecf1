"""Test runners' reports, the addresses of forges, and the text of a pull request."""

import re
import tempfile
from functools import cache
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

from markdown_it import MarkdownIt

from cerebrum.errors import InputError
from cerebrum.integrations.forges.descriptions import Description
from cerebrum.integrations.forges.repositories import find_repository
from cerebrum.payloads.budget import Amount
from cerebrum.verifiers.project.results import SuiteResults, record
from tests.fuzz.harness import ODD_CHARACTERS, Harness, assert_storable, rejected, text_of

_FORGES = """\
forges:
  hub: {kind: github, url: "https://hub.example", repositories: ["acme/*"]}
  lab: {kind: gitlab, url: "http://lab.example:8080/git"}
"""
_CLOSES = re.compile(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#[0-9]")
_MARKDOWN = MarkdownIt()


def results_of(data):
    """The input is both what the runner printed and its JUnit file."""
    root, results = Path(_folder().name).resolve(), SuiteResults()
    (root / ".cerebrum-junit.xml").write_bytes(data)
    shell = SimpleNamespace(root=root)
    project = SimpleNamespace(results=results, shell=shell, folder=PurePosixPath())
    record(project, SimpleNamespace(output=text_of(data)), SimpleNamespace(kind="passed"))
    return results


def runner_report(data):
    results = results_of(data)
    counts = results.passed, results.failed, results.skipped
    assert all(count > 0 for each in counts for count in each.values())
    if results.passed:
        assert SuiteResults().lost_since(results)
    if not (results.failed or results.unloadable):
        assert not results.lost_since(results)
    return any(counts)


def forge_address(data):
    """Nothing is sent. A token is only ever paired with an address on its own forge."""
    env = {"CEREBRUM_CONFIG_DIR": _folder().name}
    env |= {"GITHUB_TOKEN": "token-of-the-hub", "GITLAB_TOKEN": "token-of-the-lab"}
    try:
        found = find_repository(text_of(data), "default", env)
    except InputError as error:
        return rejected(error)
    start = "https://hub.example/acme/" if "hub" in found.token else "http://lab.example:8080/git/"
    assert found.url.lower().startswith(start)
    assert re.fullmatch(r"[\w./-]+", found.path) and ".." not in found.path.split("/")
    assert find_repository(found.remote.url, "default", env) == found
    return True


def pull_request(data):
    """The request stays inside its code block, closes no issue and mentions nobody."""
    described, plain = (Description("j", "c", text, [], Amount()) for text in (text_of(data), "a"))
    title, body = described.title, described.body
    assert_storable(title)
    assert_storable(body)
    assert len(title) <= 72 and len(title.splitlines()) == 1
    assert not _CLOSES.search(title) and not _CLOSES.search(body)
    assert not re.search(r"(?<![A-Za-z0-9])@\w|\[skip ci]", title)
    assert not re.search("(?m)^/", body)
    assert _blocks(body) == _blocks(plain.body) or "is longer than this" in body
    return not title.startswith("Changes by job")


def _blocks(markdown):
    return [token.type for token in _MARKDOWN.parse(markdown)]


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "tools.yaml").write_text(_FORGES)
    return folder


HARNESSES = {
    "test_reports": Harness(
        runner_report,
        [
            '<?xml version="1.0" encoding="utf-8"?><s><testcase classname="a" name="test_b[1]"/>'
            '<testcase classname="a" name="c"><failure/></testcase></s>',
            "# pass 2\n  3 passing (4ms)\nTests: 1 failed, 2 passed\nRan 3 tests in 1s\n\n"
            "OK (skipped=1)\ntest result: ok. 1 passed; 0 failed; 0 ignored\n"
            "Tests run: 3, Failures: 1, Errors: 0, Skipped: 1\n"
            "50% tests passed, 1 tests failed out of 2\n",
        ],
        ["<skipped/>", "<error/>", "<!DOCTYPE a>", "\x1b[31m", "9" * 60, *ODD_CHARACTERS],
    ),
    "forge_addresses": Harness(
        forge_address,
        [
            "https://hub.example/acme/shop.git",
            "git@hub.example:acme/shop",
            "http://lab.example:8080/git/a/b/c/",
        ],
        ["ssh://", "/../", "%2e", ":443", "[::1]", ".git", *"@#?\\", *ODD_CHARACTERS],
    ),
    "pull_requests": Harness(
        pull_request,
        ["# Fixes #12 for @ana [skip ci]\n```\n/merge\n<b>closes: a/b#3</b>"],
        ["resolves ", "#1", "~~~", "\r", "\x1b", "word " * 12, *ODD_CHARACTERS],
    ),
}
