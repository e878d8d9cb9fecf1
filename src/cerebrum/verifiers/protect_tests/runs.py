"""The `protect_tests` param, which detects a change that passes by altering the tests.

Up to three trees are tested: the job's commit, its base, and the commit with the base's test files.
The runs show which tests were lost. The edits show which were weakened but still pass.
"""

import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from cerebrum.payloads.state.levels import SuiteChanges
from cerebrum.sandbox.shell import Shell
from cerebrum.util.text import clip, storable
from cerebrum.verifiers.project.outcomes import CheckOutcome, lacks_dependency
from cerebrum.verifiers.project.results import SuiteResults
from cerebrum.verifiers.project.tree import CodeProject, project_in
from cerebrum.verifiers.protect_tests import other_languages
from cerebrum.verifiers.protect_tests.edits import BaseSuite, SuiteEdit, files_with_tests
from cerebrum.workspace.change import ProjectChange
from cerebrum.workspace.git import Tree

RunTests = Callable[[CodeProject], Awaitable[list[CheckOutcome]]]

MAX_RUNS = 4
# The bug may be an endless loop, so the base gets a multiple of the time that the commit took.
_BASE_TIME_FACTOR = 5
_BASE_MIN_S = 30
_MAX_LISTED = 30
_SUMMARY_CHARS = 6_000
_DIFF_CHARS = 20_000


@dataclass(frozen=True)
class _SuiteRun:
    outcomes: list[CheckOutcome]
    results: SuiteResults
    seconds: float

    def has_outcome(self, *kinds: str) -> bool:
        return any(outcome.kind in kinds for outcome in self.outcomes)

    def lost_since(self, base: Self) -> list[str]:
        if lost := self.results.lost_since(base.results):
            return lost
        if not self.has_outcome("pass", "fail", "error"):
            return ["no test runs any more"] if base.results.started else []
        # Without its new tests, new code may miss a coverage threshold. No test is lost.
        failures = [each.message for each in self.outcomes if each.kind in ("fail", "error")]
        if self.results.failed or (self.results.passed and self.results.misses_coverage):
            return []
        return [clip(message, 500) for message in failures]


async def run_protected(
    change: ProjectChange, shell: Shell, run_tests: RunTests, command: str = ""
) -> tuple[list[CheckOutcome], SuiteChanges | None]:
    """Return the commit's outcomes and, if none failed, the changes that a person must accept.

    `command` is what runs the tests, if it was given and not detected.
    """
    commit, installed, _ = await change.split_state()
    # The job could have edited the installed runner, so install afresh where that is possible.
    dependencies = {} if shell.network else installed

    async def run(files: Tree, timeout_s: float = shell.timeout_s) -> _SuiteRun:
        await change.check_out(dependencies | files)
        results, start = SuiteResults(), time.monotonic()
        project = replace(project_in(replace(shell, timeout_s=timeout_s)), results=results)
        outcomes = await run_tests(replace(project, only_committed=True))
        return _SuiteRun(outcomes, results, time.monotonic() - start)

    current = await run(commit)
    if installed and not dependencies and any(map(lacks_dependency, current.outcomes)):
        dependencies = installed
        current = await run(commit)
    base = await change.git.entries(change.base)
    if current.has_outcome("fail", "error") or base == commit:
        return current.outcomes, None

    base_s = min(shell.timeout_s, max(_BASE_MIN_S, _BASE_TIME_FACTOR * current.seconds))
    before = await run(base, base_s)
    test_files = before.results.files | await files_with_tests(change, base)
    if command:
        test_files |= await other_languages.suite_files(change, base, command)
    suite = BaseSuite(change, base, commit, test_files, command)
    if not (suite.has_tests or before.has_outcome("pass") or before.results.failed):
        return current.outcomes, None
    edits = await suite.edits()
    lost = [f"With this change, {line}" for line in current.lost_since(before)]
    reverted = {edit.path for edit in edits if edit.revert}
    if reverted:
        kept = {path: entry for path, entry in commit.items() if path not in reverted}
        original = await run(kept | {path: base[path] for path in reverted & base.keys()})
        lost += [
            f"With the original tests on the new code, {line}"
            for line in original.lost_since(before)
        ]
    return current.outcomes, await _describe(change, commit, edits, lost)


async def _describe(
    change: ProjectChange, commit: Tree, edits: Sequence[SuiteEdit], lost: Sequence[str]
) -> SuiteChanges | None:
    flagged = [edit for edit in edits if edit.concerns]
    if not flagged and not lost:
        return None
    # If no edit explains the lost tests, the cause may be in any test file, or in the code.
    shown = flagged or edits
    lines = [f"{edit.path}: {'; '.join(edit.concerns[:5])}" for edit in flagged]
    summary = "\n".join(filter(None, (_bullets(lines), _bullets(lost))))
    diff = await change.patch(*(edit.path for edit in shown[:_MAX_LISTED]))
    files = [[edit.path, commit.get(edit.path) if edit.revert else edit.concerns] for edit in shown]
    parts = [files] if len(files) > _MAX_LISTED else files
    return SuiteChanges(
        summary=storable(clip(summary, _SUMMARY_CHARS)),
        diff=storable(clip(diff, _DIFF_CHARS)),
        digests=[*map(_digest, parts), *map(_digest, lost if len(lost) <= _MAX_LISTED else [lost])],
    )


def _bullets(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MAX_LISTED:,} more"] if len(lines) > _MAX_LISTED else []
    return "\n".join(f"- {line}" for line in (*lines[:_MAX_LISTED], *more))


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]
