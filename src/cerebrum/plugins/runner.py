"""Runs a plugin in its own thread, on a copy of its arguments, and validates the result."""

import asyncio
import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.payloads.state.levels import SuiteChanges
from cerebrum.plugins.api import Child, PromptNames, Subject, VerifierResult
from cerebrum.plugins.loader import Plugins
from cerebrum.plugins.registry import PluginKind, describe_error
from cerebrum.plugins.threads import DaemonThreads, resolve
from cerebrum.util.secrets import redact_error, redact_error_data
from cerebrum.util.text import clip, storable
from cerebrum.util.values import as_text, clean

_Result = TypeVar("_Result")

_MAX_MESSAGE_CHARS = 8_000
_MAX_FINDINGS = 200
_MAX_FINDING_CHARS = 4_000
_THREADS = DaemonThreads()


class _InvalidResult(CerebrumError):
    """The plugin returned an invalid result."""


class UnconfirmedChanges(CerebrumError):
    """A verifier's outcome that is valid only if a person accepts these changes to the tests.

    It is an exception so that a caller that cannot ask a person never treats it as a pass.
    """

    def __init__(self, changes: SuiteChanges, outcome: VerifierResult | CerebrumError) -> None:
        super().__init__(
            ErrorCode.CANNOT_VERIFY, f"The existing tests were changed:\n{changes.summary}"
        )
        self.changes, self.outcome = changes, outcome


async def run_verifier(
    plugins: Plugins, name: str, subject: Subject, timeout_s: float
) -> VerifierResult:
    """Run a verifier, and return its result with the score filled in."""
    verify = _find(plugins, "verifier", name)
    # A built-in one quotes the project's code and tests, which a model must see as they are.
    is_built_in = str(getattr(verify, "__module__", "")).startswith("cerebrum.verifiers.")
    check = _check_result if is_built_in else partial(_check_result, mask=redact_error_data)
    try:
        return await _call(plugins, "verifier", name, (subject,), check, timeout_s)
    except UnconfirmedChanges as error:
        if isinstance(error.outcome, VerifierResult):
            error.outcome = _check_result(error.outcome)
        raise


async def run_aggregator(
    plugins: Plugins,
    name: str,
    children: Sequence[Child],
    params: Mapping[str, Any],
    timeout_s: float,
) -> Any:
    arguments = (list(children), dict(params))
    return await _call(plugins, "aggregator", name, arguments, _check_output, timeout_s)


async def run_prompt_builder(
    plugins: Plugins, name: str, names: Mapping[str, Any], timeout_s: float
) -> str:
    arguments = (PromptNames(names),)
    return await _call(plugins, "prompt_builder", name, arguments, _check_prompt, timeout_s)


async def run_tool(
    plugins: Plugins, name: str, keywords: Mapping[str, Any], timeout_s: float
) -> Any:
    return await _call(plugins, "tool", name, (), _check_output, timeout_s, keywords)


async def _call(
    plugins: Plugins,
    kind: PluginKind,
    name: str,
    arguments: tuple[Any, ...],
    validate: Callable[[Any], _Result],
    timeout_s: float,
    keywords: Mapping[str, Any] | None = None,
) -> _Result:
    function = _find(plugins, kind, name)
    abandoned: Future[None] = Future()

    def failure(
        text: str, at: str | None = None, code: str = ErrorCode.PLUGIN_ERROR
    ) -> CerebrumError:
        location = at or _location_of(function)
        return CerebrumError(code, f"The {kind.replace('_', ' ')} {name!r} ({location}) {text}")

    def work() -> _Result:
        try:
            result = function(*deepcopy(arguments), **deepcopy(keywords or {}))
            return validate(resolve(result, abandoned))
        except _InvalidResult as error:
            raise failure(error.message, code=error.code) from None
        except BaseException as error:
            if kind == "verifier" and isinstance(error, CerebrumError):
                error.message = redact_error(error.message)
                raise  # Its message is already meant for users.
            location, cause = describe_error(error)
            raise failure(f"raised {cause}", location) from error

    try:
        async with asyncio.timeout(timeout_s):
            return await asyncio.wrap_future(_THREADS.submit(work))
    except TimeoutError:
        raise failure(f"timed out after {timeout_s:g} seconds.") from None
    finally:
        abandoned.set_result(None)


def _find(plugins: Plugins, kind: PluginKind, name: str) -> Any:
    known = plugins.of_kind(kind)
    if name in known:
        return known[name].verify if kind == "verifier" else known[name]
    message = f"There is no {kind.replace('_', ' ')} named {name!r}."
    if known:
        message += f" These are loaded: {clip(', '.join(sorted(known)), 500)}."
    raise CerebrumError(ErrorCode.PLUGIN_ERROR, message + plugins.errors_note)


def _location_of(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else type(function).__name__


def _check_result(result: Any, mask: Callable[[Any], Any] = lambda data: data) -> VerifierResult:
    if isinstance(result, bool):
        result = VerifierResult(passed=result)
    if not isinstance(result, VerifierResult):
        raise _wrong_type(result, "True, False or a VerifierResult")
    findings = list(map(_clip_finding, mask(_to_json_data(result.findings[:_MAX_FINDINGS]))))
    if omitted := len(result.findings) - len(findings):
        findings.append(f"and {omitted:,} more")
    return VerifierResult(
        passed=result.passed,
        score=float(result.passed) if result.score is None else result.score,
        message=storable(clip(mask(result.message), _MAX_MESSAGE_CHARS)),
        findings=findings,
    )


def _clip_finding(finding: Any) -> Any:
    text = as_text(finding)
    return finding if len(text) <= _MAX_FINDING_CHARS else clip(text, _MAX_FINDING_CHARS)


def _check_output(result: Any, max_bytes: int | None = None) -> Any:
    data, limit = _to_json_data(result), max_bytes or limits.MAX_VALUE_BYTES
    if len(as_text(data).encode()) > limit:
        raise _InvalidResult(
            ErrorCode.LIMIT_EXCEEDED, f"returned more than {limit / limits.MIB:g} MiB."
        )
    return data


def _check_prompt(result: Any) -> str:
    if not isinstance(result, str):
        raise _wrong_type(result, "a string")
    return str(_check_output(result, limits.MAX_PROMPT_BYTES))


def _to_json_data(result: Any) -> Any:
    try:
        return clean(result)
    except InputError as error:
        raise _InvalidResult(
            ErrorCode.PLUGIN_ERROR, f"returned what cannot be stored. {error}"
        ) from None


def _wrong_type(result: Any, expected: str) -> _InvalidResult:
    message = f"returned {reprlib.repr(result)}; it must return {expected}."
    return _InvalidResult(ErrorCode.PLUGIN_ERROR, message)
