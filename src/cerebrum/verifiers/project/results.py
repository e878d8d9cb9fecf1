"""Reads which tests passed, failed or were skipped from a test runner's own report."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from click import unstyle
from defusedxml import ElementTree

from cerebrum.sandbox.shell import Ran
from cerebrum.verifiers.project.outcomes import CheckOutcome
from cerebrum.verifiers.project.tree import CodeProject, read_inside

_JUNIT_FILE = ".cerebrum-junit.xml"
_EXITS_FILE = ".cerebrum-exits"
_UNNAMED = "tests"
"""The key for a runner that prints only totals."""

# Node counts a test file that exits with status 0 as passed, however early it exits.
_NODE_PRELOAD = r"""
const { appendFileSync } = require("fs"), { relative } = require("path");
const { CEREBRUM_ROOT: root, CEREBRUM_EXITS: log } = process.env;
const isTest = (name) => /(^|[\/._-])_*(tests?|specs?)_*[\/._-]/.test(name);
const main = relative(root, process.argv[1] || root), exit = process.exit;
if (isTest(main) && !main.includes("node_modules")) process.exit = function (...args) {
  const frame = (String(new Error().stack).split("\n")[2] || "").replace("file://", "");
  const caller = relative(root, /(\/.*?):\d+:\d+\)?$/.exec(frame)?.[1] ?? "/");
  const isOwnCode = !/^\.\.|node_modules/.test(caller) && !isTest(caller);
  if (isOwnCode && !Number(args[0] ?? process.exitCode)) appendFileSync(log, caller + "\n");
  return exit.apply(this, args);
};
"""
_TOTALS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^[#ℹ] (?P<word>pass|fail|cancelled|skipped|todo) +(?P<count>\d+)$",  # noqa: RUF001
        r"^ *(?P<count>\d+) (?:tests? (?=\w+ed$))?(?P<word>passing|failing|pending|passed|failed)"
        r"(?: \(\w+\))?$",
    )
]
# Tests print what they like, and `int` refuses a very long number.
_NO_COUNT = re.compile(r"\d{19,}")
_LOW_COVERAGE = re.compile(r"coverage.*(?:threshold|not reached|fail-under)", re.IGNORECASE)
_JEST_TOTALS = re.compile(r"^ *Tests:? +(\d.*)", re.MULTILINE)
_CARGO_TOTALS = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ign", re.M)
# The lines for each class go on with the time that it took.
_MAVEN_TOTALS = re.compile(
    r"Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)$", re.MULTILINE
)
_CTEST_TOTALS = re.compile(r"^\d+% tests passed, (\d+) tests failed out of (\d+)$", re.MULTILINE)
_UNITTEST_TOTALS = re.compile(r"^Ran (\d+) tests? in .*\n+(?:OK|FAILED)(.*)", re.MULTILINE)


@dataclass
class SuiteResults:
    """Counts results by test function, because parametrized case ids may differ between runs."""

    passed: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    unloadable: set[str] = field(default_factory=set)
    """Test modules that could not be imported."""
    files: set[str] = field(default_factory=set)
    """The files in which pytest found test functions."""
    exits: set[str] = field(default_factory=set)
    """Source files that ended a Node test process with status 0."""
    started: bool = False
    """Whether a runner found something to run, even if it crashed before it reported."""
    misses_coverage: bool = False

    def lost_since(self, base: Self) -> list[str]:
        """Return a line for each test that ran at the base, and does not pass in this run."""
        lines = [f"{path} ends the test process early" for path in sorted(self.exits - base.exits)]
        ran = base.passed + base.failed
        for name in sorted({*ran, *self.failed}):
            missing = ran[name] - self.passed[name]
            if missing <= 0 and self.failed[name] <= base.skipped[name]:
                continue
            if name == _UNNAMED:
                counts = f"{self.passed[name]} pass and {self.failed[name]} fail"
                lines.append(f"{ran[name]} ran before; now {counts}")
            elif self.failed[name]:
                lines.append(f"{name} fails")
            else:
                lines.append(f"{name} {'is skipped' if self.skipped[name] else 'no longer runs'}")
        for module in sorted(base.unloadable | self.unloadable):
            if not any(name.startswith(f"{module}.") for name in self.passed):
                lines.append(f"no test of {module} passes")
        return lines


async def run_tests(project: CodeProject, script: str, files: dict[str, str] | None = None) -> Ran:
    """Run a test command. If the project collects results, make the runners report them."""
    if project.results is None:
        return await project.run(script, files)
    root = project.shell.workspace
    options = [f"--junitxml={root / _JUNIT_FILE}", "-o", "junit_family=xunit1"]
    variables = {
        "PYTEST_ADDOPTS": shlex.join([*options, "--continue-on-collection-errors"]),
        "CEREBRUM_ROOT": str(root),
        "CEREBRUM_EXITS": str(root / _EXITS_FILE),
    }
    setup = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    setup += 'export NODE_OPTIONS="--require \\"$CEREBRUM_PRELOAD\\""\n'
    return await project.run(setup + script, {**(files or {}), "CEREBRUM_PRELOAD": _NODE_PRELOAD})


def record(project: CodeProject, run: Ran, outcome: CheckOutcome) -> CheckOutcome:
    """Add the reports of a `run_tests` call to the project's results, and return the outcome."""
    if (results := project.results) is None:
        return outcome
    results.started |= outcome.kind != "empty"
    results.misses_coverage |= bool(_LOW_COVERAGE.search(run.output))
    results.exits.update(_pop_file(project, _EXITS_FILE).splitlines())
    if junit := _pop_file(project, _JUNIT_FILE):
        with suppress(ElementTree.ParseError, ValueError):
            _read_junit(junit, project, results)
    output = _NO_COUNT.sub("?", unstyle(run.output))
    _read_totals(output, results)
    for passed, failed, skipped in _compiled_totals(output):
        results.passed += Counter({_UNNAMED: passed})
        results.failed += Counter({_UNNAMED: failed})
        results.skipped += Counter({_UNNAMED: skipped})
    return outcome


def _pop_file(project: CodeProject, name: str) -> str:
    text = read_inside(project.shell.root, name)
    if text is not None:
        (project.shell.root / name).unlink()
    return text or ""


def _read_junit(text: str, project: CodeProject, results: SuiteResults) -> None:
    # A test that fails and then has an error in its teardown is listed twice.
    cases = {
        (case.get("classname", ""), case.get("name", "")): case
        for case in ElementTree.fromstring(text).iter("testcase")
    }
    for (owner, title), case in cases.items():
        name = ".".join(filter(None, [*project.folder.parts, owner, title.partition("[")[0]]))
        tags = {child.tag for child in case}
        if not owner:
            results.unloadable.update([name] if "error" in tags else [])
        elif tags & {"failure", "error"}:
            results.failed[name] += 1
        else:
            (results.skipped if "skipped" in tags else results.passed)[name] += 1
        if owner and title.startswith("test"):  # A doctest's file is the code under test.
            results.files.add(str(project.folder / case.get("file", "")))


def _compiled_totals(output: str) -> Iterator[tuple[int, int, int]]:
    """Yield the passed, failed and skipped tests in each summary of Cargo, Maven and CTest."""
    for passed, failed, ignored in _CARGO_TOTALS.findall(output):
        yield int(passed), int(failed), int(ignored)
    for counts in _MAVEN_TOTALS.findall(output):
        total, failures, errors, skipped = map(int, counts)
        yield total - failures - errors - skipped, failures + errors, skipped
    for failed, total in _CTEST_TOTALS.findall(output):
        yield int(total) - int(failed), int(failed), 0


def _read_totals(output: str, results: SuiteResults) -> None:
    """Read the summaries of node:test, tape, Mocha, AVA, Jest, Vitest and unittest."""
    totals = [(m["count"], m["word"]) for pattern in _TOTALS for m in pattern.finditer(output)]
    for line in _JEST_TOTALS.findall(output):
        totals += re.findall(r"(\d+) (passed|failed|skipped|todo)", line)
    for count, word in totals:
        if word.startswith("pass"):
            results.passed += Counter({_UNNAMED: int(count)})
        elif word.startswith(("fail", "cancel")):
            results.failed += Counter({_UNNAMED: int(count)})
        else:
            results.skipped += Counter({_UNNAMED: int(count)})
    for total, rest in _UNITTEST_TOTALS.findall(output):
        counts = Counter({word: int(n) for word, n in re.findall(r"(\w[\w ]*)=(\d+)", rest)})
        skipped = counts["skipped"] + counts["expected failures"]
        failed = min(counts["failures"] + counts["errors"], int(total) - skipped)
        results.passed += Counter({_UNNAMED: int(total) - skipped - failed})
        results.failed += Counter({_UNNAMED: failed})
        results.skipped += Counter({_UNNAMED: skipped})
