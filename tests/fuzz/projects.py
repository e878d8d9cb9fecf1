"""What the checks read in a project: its manifests, its tools' output, and edits to its tests."""

import tempfile
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

from cerebrum.sandbox.shell import Ran, Shell
from cerebrum.verifiers.project import python_manifests
from cerebrum.verifiers.project.findings import BrokenManifest
from cerebrum.verifiers.project.outcomes import classify
from cerebrum.verifiers.project.tree import CodeProject
from cerebrum.verifiers.protect_tests import javascript_diff, python_diff, runner_config
from tests.fuzz.harness import ODD_CHARACTERS, Harness, rejected, text_of

_SETTINGS_FILES = ("pyproject.toml", "tox.ini", "package.json", ".npmrc", "vite.config.ts")


def manifest(data):
    """The first line names the file. Nothing is run or installed."""
    name, _, content = data.partition(b"\n")
    if (name := text_of(name)) not in (*python_manifests.MANIFESTS, *_SETTINGS_FILES):
        return False
    settings = runner_config.read(name, text_of(content))
    assert (
        not runner_config.differences(settings, settings, ["test_a.py"]) or b"nan" in data.lower()
    )
    assert set(runner_config.differences({}, settings, ["test_a.py"])) <= settings.keys()
    project, path = _project(), Path(_folder().name, name)
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            assert all(python_manifests.requirements(project))
        python_manifests.name_and_version(project)
    except BrokenManifest as error:
        assert error.finding.file == name
        return False
    finally:
        path.unlink()
    return True


def tool_output(data):
    """A command that failed never passes, and a finding is only ever in a file of the project."""
    outcome = classify("It", Ran(1, text_of(data)), _project())
    assert outcome.kind == "fail"
    assert {finding.file for finding in outcome.findings} <= {None, *_project().tree}
    rejected(outcome.message)
    return bool(outcome.findings)


def edited_tests(data):
    """Two versions of a test file, with `===` between them. No file differs from itself."""
    before, _, after = text_of(data).partition("\n===\n")
    is_flagged = False
    for language in (python_diff, javascript_diff):
        # The caller compares a file that cannot be parsed as data.
        with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, RecursionError):
            language.holds_only_tests(before)
            language.side_effects(after)
            assert not language.changes(before, before)
            is_flagged |= bool(language.changes(before, after))
    return is_flagged and bool(after)


def _project():
    return CodeProject(Shell(Path(_folder().name)), frozenset({"a.py", "src/b.js"}))


@cache
def _folder():
    return tempfile.TemporaryDirectory()


_PYTHON_TEST = """\
import pytest
from app import f
@pytest.mark.parametrize("n", [1, 2])
def test_a(n):
    for x in (1,):
        assert f(n) == {x: 1}
"""
_JAVASCRIPT_TEST = """\
const { f } = require("./app");
describe("a", () => { it("b", () => { expect(f([1, `${2}`])).toBe(1) }) });
module.exports = { a, b }
"""

HARNESSES = {
    "manifests": Harness(
        manifest,
        [
            'pyproject.toml\n[project]\nname = "a"\ndependencies = ["b>=1"]\n'
            '[tool.poetry.dependencies]\nc = {version = "^0.2", extras = ["d"]}\n'
            '[tool.pytest.ini_options]\naddopts = "-q"',
            "requirements.txt\na==1 --hash=x # b\n-e .\n-r requirements.txt",
            "setup.cfg\n[options]\ninstall_requires =\n  a\n[tool:pytest]\naddopts = -q",
            'setup.py\nsetup(install_requires=["a"])',
            'package.json\n{"scripts": {"test": "npm run t:*", "t:a": "jest"}, "jest": {}}',
            "vite.config.ts\nexport default {\n  test: {\n    include: []\n  }\n}",
        ],
        ["[[[[[[[[", "9" * 60, "a" * 60, "../", "[dependency-groups]\n", *ODD_CHARACTERS],
    ),
    "tool_output": Harness(
        tool_output,
        [
            "___ test_a ___\na.py:3: in test_a\nE   assert 1 == 2\n=== 1 failed in 0.1s ===",
            "not ok 1 - b\n  error: |-\n    no\n  stack: src/b.js:2:1\n  ...",
            "a.py:1:2: error: bad\nsrc/b.js\n  3:1  error  no-undef",
            'File "/workspace/a.py", line 2\nValueError: x',
        ],
        ["exitCode:", "SyntaxError:", "\x1b[31m", "/tmp/a", "9" * 60, *ODD_CHARACTERS],
    ),
    "edited_tests": Harness(
        edited_tests,
        [
            f"{_PYTHON_TEST}\n===\n{_PYTHON_TEST.replace('==', '!=')}",
            f"{_JAVASCRIPT_TEST}\n===\n{_JAVASCRIPT_TEST.replace('it(', 'it.only(')}",
        ],
        ["class T(TestCase):\n", "pytest.skip()", "return", ".skip", "import ", "export ", "try"],
    ),
}
