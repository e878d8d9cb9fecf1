"""The `regex` verifier, which searches the output or a file for a pattern."""

from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import regex

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.spec.regexes import compile_pattern
from cerebrum.util.text import clip
from cerebrum.verifiers.project.tree import read_inside

_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": regex.VERBOSE}
_MAX_MATCHES = 20


class RegexVerifier(Verifier):
    """Passes if the param `pattern` is found in the output, or in the file at `path`."""

    name = "regex"

    def check_params(self, params: dict[str, Any]) -> list[str]:
        if problems := param_problems(params, pattern=str, flags=str, path=str, must_match=bool):
            return problems
        path = PurePosixPath(params.get("path", "output"))
        if path.is_absolute() or not path.parts or ".." in path.parts or "\0" in str(path):
            problems.append("the param `path` must name a file inside the workspace")
        if not params.get("pattern"):
            return [*problems, "the param `pattern` is missing or empty; give a regular expression"]
        if not set(params.get("flags", "")) <= set(_FLAGS):
            return [*problems, "the param `flags` takes only the letters i, m, s and x"]
        try:
            _compile(params)
        except ValueError as error:
            problems.append(f"the param `pattern` is not a regular expression: {error}")
        return problems

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        path, pattern = subject.params.get("path"), subject.params["pattern"]
        text = _target_text(subject)
        if text is None:
            return VerifierResult(passed=False, message=f"There is no file {path}. Write it.")
        must_match = subject.params.get("must_match", True)
        matches = _find_matches(subject.params, text, 1 if must_match else _MAX_MATCHES)
        if bool(matches) == must_match:
            return VerifierResult(passed=True)
        if must_match:
            message = f"{path or 'The output'} must match this pattern, and does not: {pattern}"
            return VerifierResult(passed=False, message=message)
        findings = [
            {
                "file": path,
                "line": text.count("\n", 0, m.start()) + 1,
                "message": clip(m[0], 200),
            }
            for m in matches
        ]
        lines = [f"{path or 'The output'} must not match this pattern, but does: {pattern}"]
        lines += [f"{path or 'output'}:{each['line']} {each['message']}" for each in findings]
        return VerifierResult(passed=False, message="\n".join(lines), findings=findings)


def _compile(params: dict[str, Any]) -> regex.Pattern[str]:
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in params.get("flags", ""))
    return compile_pattern(params["pattern"], flags)


def _target_text(subject: Subject) -> str | None:
    if "path" not in subject.params:
        return subject.text
    return read_inside(subject.workspace, subject.params["path"]) if subject.workspace else None


def _find_matches(params: dict[str, Any], text: str, limit: int) -> list[regex.Match[str]]:
    matches = _compile(params).finditer(text, timeout=limits.PATTERN_SECONDS, concurrent=True)
    try:
        return list(islice(matches, limit))
    except TimeoutError:
        message = f"The pattern took more than {limits.PATTERN_SECONDS} seconds; simplify it."
        raise CerebrumError(ErrorCode.CANNOT_VERIFY, message) from None
