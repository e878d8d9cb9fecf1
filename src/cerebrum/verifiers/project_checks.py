"""The verifiers that run code: `build`, `typecheck`, `lint`, `test` and `command`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from cerebrum.errors import CerebrumError, ErrorCode, NothingToCheck
from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.plugins.runner import UnconfirmedChanges
from cerebrum.spec.names import PROTECT_TESTS
from cerebrum.util.text import clip
from cerebrum.util.values import preview
from cerebrum.verifiers.project import node_checks, python_checks
from cerebrum.verifiers.project.findings import BrokenManifest
from cerebrum.verifiers.project.named_commands import (
    advise,
    backdate_binaries,
    commands_in,
    run_named,
    unchecked_change,
)
from cerebrum.verifiers.project.outcomes import CheckOutcome, classify, combine
from cerebrum.verifiers.project.python_manifests import MANIFESTS
from cerebrum.verifiers.project.results import record, run_tests
from cerebrum.verifiers.project.tree import Check, CodeProject, find_projects, root_project
from cerebrum.verifiers.protect_tests.runs import MAX_RUNS, run_protected
from cerebrum.workspace.ignore_rules import is_generated

_FROM_INPUTS = "from_inputs"


@dataclass(frozen=True)
class _Language:
    manifests: tuple[str, ...]
    suffixes: tuple[str, ...]
    check: Callable[[CodeProject, Check], Awaitable[CheckOutcome]]
    with_dependencies: Callable[[CodeProject], Awaitable[CodeProject]]


_LANGUAGES = (
    _Language(MANIFESTS, (".py",), python_checks.check, python_checks.with_dependencies),
    _Language(
        ("package.json",), node_checks.SOURCES, node_checks.check, node_checks.with_dependencies
    ),
)


class CommandVerifier(Verifier):
    """Passes if the param `command` ends with exit status 0."""

    name = "command"
    runs_code = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, command=str) + _command_problems(params)
        if "command" not in params:
            problems.append("the param `command` is missing; give a shell command")
        return problems

    async def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        return combine([await _run_command(root_project(subject), subject)])


class _ProjectVerifier(Verifier):
    runs_code = True
    _params: dict[str, type] = {"command": str, "if_empty": object, _FROM_INPUTS: bool}

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, **self._params) + _command_problems(params)
        if (choice := params.get("if_empty", "error")) not in ("error", "fail"):
            problems.append(f"the param `if_empty` must be error or fail, not {preview(choice)}")
        return problems

    async def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        ignored: list[str] = []
        if change := subject._change:
            committed, installed, ignored = await change.split_state()
            await change.check_out(installed | committed)
        root = replace(root_project(subject), only_committed=change is not None)
        return _result(subject, await self._run(subject, root), ignored)

    async def _run(self, subject: Subject, root: CodeProject) -> list[CheckOutcome]:
        kind, named = cast(Check, self.name), _named_commands(subject)
        # Each check starts from the commit, so tests must first have what the build makes.
        builds_first = kind == "test" and "build" in named
        if kind in named or builds_first:
            installed = await _with_dependencies(root)
            await asyncio.to_thread(backdate_binaries, root.shell.root)
            if builds_first:
                built = await run_named(replace(installed, results=None), "build", named["build"])
                if built.kind != "pass":
                    return [built]
            if kind in named:
                return [await run_named(installed, kind, named[kind])]
        if "command" in subject.params:
            return [await _run_command(await _with_dependencies(root), subject)]
        outcomes = await _check_all(root, kind)
        if not subject.params.get(_FROM_INPUTS):
            return outcomes
        # A stray script must not let a change to a C project pass as built.
        is_declared = any(find_projects(root, *language.manifests) for language in _LANGUAGES)
        may_be_other = kind == "build" and not ("test" in named or is_declared)
        if may_be_other and subject._change and (error := await unchecked_change(subject._change)):
            return [*outcomes, error]
        return advise(outcomes, root, kind)


class BuildVerifier(_ProjectVerifier):
    """Passes if the workspace's code compiles."""

    name = "build"


class TypecheckVerifier(_ProjectVerifier):
    """Passes if the type checker finds nothing."""

    name = "typecheck"


class LintVerifier(_ProjectVerifier):
    """Passes if the linter finds nothing."""

    name = "lint"


class TestVerifier(_ProjectVerifier):
    """Passes if tests ran, and none failed."""

    name = "test"
    _params = _ProjectVerifier._params | {PROTECT_TESTS: bool}

    def _time_limit(self, params: dict[str, Any], timeout_s: float) -> float:
        return timeout_s * (MAX_RUNS if params.get(PROTECT_TESTS) else 1)

    async def verify(self, subject: Subject) -> VerifierResult:
        if not subject.params.get(PROTECT_TESTS):
            return await super().verify(subject)
        raise_if_any(self.check_params(subject.params))
        change, shell = subject._change, subject.shell
        if change is None or shell is None:
            raise CerebrumError(
                ErrorCode.CANNOT_VERIFY, f"`{PROTECT_TESTS}` needs a job's workspace."
            )
        command = _named_commands(subject).get("test") or subject.params.get("command", "")
        outcomes, changes = await run_protected(change, shell, partial(self._run, subject), command)
        _, _, ignored = await change.split_state()
        try:
            result = _result(subject, outcomes, ignored)
        except NothingToCheck as error:
            raise UnconfirmedChanges(changes, error) if changes else error from None
        if changes and result.passed:
            raise UnconfirmedChanges(changes, result)
        return result


def _named_commands(subject: Subject) -> dict[Check, str]:
    return commands_in(subject.inputs) if subject.params.get(_FROM_INPUTS) else {}


def _command_problems(params: dict[str, Any]) -> list[str]:
    command = params.get("command")
    if isinstance(command, str) and not command.strip():
        return ["the param `command` is empty, so it would check nothing; give a shell command"]
    return []


async def _run_command(project: CodeProject, subject: Subject) -> CheckOutcome:
    """The output is untrusted text, so it is passed in a file and never in the command."""
    files = {"CEREBRUM_OUTPUT_FILE": subject.text}
    run = await run_tests(project, subject.params["command"], files)
    return record(project, run, classify("The command", run, project))


def _result(subject: Subject, outcomes: list[CheckOutcome], ignored: list[str]) -> VerifierResult:
    result = combine(outcomes, empty_fails=subject.params.get("if_empty") == "fail")
    written = [path for path in ignored if not is_generated(path)]
    if result.passed or not written:
        return result
    names = clip(", ".join(written), 500)
    note = f"The check ran on the commit, which lacks these files as git ignores them: {names}"
    return result.model_copy(update={"message": f"{note}\n{result.message}"})


async def _check_all(root: CodeProject, kind: Check) -> list[CheckOutcome]:
    declared = {language: find_projects(root, *language.manifests) for language in _LANGUAGES}
    outcomes = []
    for language, projects in declared.items():
        outcomes += [await _check(language, project, kind) for project in projects]
    passed = any(outcome.kind == "pass" for outcome in outcomes)
    for language, projects in declared.items():
        if not projects and root.files(*language.suffixes):  # source files with no manifest
            outcome = await _check(language, root, kind)
            # One script in another language must not make that language's tools a requirement.
            is_optional = passed and outcome.kind == "error" and kind != "test"
            outcomes.append(replace(outcome, kind="empty") if is_optional else outcome)
    nothing = CheckOutcome("empty", f"The workspace has no Python or Node source file to {kind}.")
    return outcomes or [nothing]


async def _check(language: _Language, project: CodeProject, kind: Check) -> CheckOutcome:
    try:
        outcome = await language.check(project, kind)
    except BrokenManifest as error:
        return CheckOutcome("fail", error.message, [error.finding])
    prefix = f"In {project.folder}: " if project.folder.parts else ""
    return replace(outcome, message=prefix + outcome.message)


async def _with_dependencies(root: CodeProject) -> CodeProject:
    """Install for a custom command. Failures are ignored, as only its exit status counts."""
    for language in _LANGUAGES if root.shell.network else ():
        for project in find_projects(root, *language.manifests):
            with suppress(BrokenManifest):
                root = replace(root, shell=(await language.with_dependencies(project)).shell)
    return root
