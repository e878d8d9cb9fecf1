"""The outcome of one check on one project, and how several outcomes combine."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from cerebrum.errors import CerebrumError, ErrorCode, NothingToCheck
from cerebrum.plugins.api import VerifierResult
from cerebrum.sandbox.shell import Ran
from cerebrum.util.text import clip
from cerebrum.verifiers.project.findings import CodeFinding, normalize, parse_errors, parse_report
from cerebrum.verifiers.project.tree import CodeProject

_MAX_FINDINGS = 20
_MAX_CHARS = 2_000
_UNREACHABLE = re.compile(
    r"Retrying \(Retry|ConnectionError|ProxyError|SSLError|TimeoutError|EOFError|No space left"
    r"|ENOTFOUND|EAI_AGAIN|ECONN|ETIMEDOUT|ENETUNREACH|ENOSPC|_CERT|CERT_|UNABLE_TO_VERIFY"
    r"|(?:code E|FETCH_|HTTP error )(?:40[137]|429|5\d\d)|Could not resolve host"
)
_NOT_FOUND = re.compile(
    r"No module named|Cannot find (?:module|package|name|type definition|implementation)"
    r"|not found|(?:not|Failed to) resolve|unrecognized arguments|not natively supported"
)
_NO_DEPENDENCY = re.compile(
    r"No module named|Cannot find (?:module|package) '[^./]|needs a program|cannot be installed"
    r"|could not download|unrecognized arguments|not natively supported|fixture '\w+' not found"
)


@dataclass(frozen=True)
class CheckOutcome:
    kind: Literal["pass", "fail", "empty", "error"]
    message: str
    findings: Sequence[CodeFinding] = ()


def classify(
    label: str, run: Ran, project: CodeProject, *, keep_tail: bool = False
) -> CheckOutcome:
    """Classify a finished command. One that was stopped or could not start is an error.

    `keep_tail` is for an unknown tool, whose parsed lines may be warnings and not the cause.
    """
    if run.status == 0:
        return CheckOutcome("pass", f"{label} passed.")
    text = normalize(run.output, project)
    if run.status is None:
        return CheckOutcome("error", f"{label} did not finish: {_tail(text, 500)}")
    if run.status in (126, 127):
        detail = _tail(text, 500) or f"exit status {run.status}"
        message = f"{label} needs a program that is missing or cannot run: {detail}"
        return CheckOutcome("error", message)
    parsed = parse_report(text, project)
    findings = parsed or parse_errors(text, project)
    lines = [f"{label} failed with exit status {run.status}."]
    lines += map(str, findings[:_MAX_FINDINGS])
    if len(findings) > _MAX_FINDINGS:
        lines.append(f"and {len(findings) - _MAX_FINDINGS:,} more")
    if text and (keep_tail or not parsed):
        lines.append(_tail(text, _MAX_CHARS))
    return CheckOutcome("fail", "\n".join(lines), findings)


def failed_install(run: Ran, project: CodeProject, manifest: str) -> CheckOutcome:
    """Classify a failed install: a failure, or an error if no registry could be reached."""
    outcome = classify("Installing the dependencies", run, project)
    if outcome.kind == "error":
        return outcome
    detail = _tail(normalize(run.output, project), _MAX_CHARS)
    if _UNREACHABLE.search(run.output):
        return CheckOutcome("error", f"The worker could not download the dependencies: {detail}")
    finding = CodeFinding(str(project.folder / manifest), None, f"cannot be installed: {detail}")
    return CheckOutcome("fail", str(finding), [finding])


def note_missing(outcome: CheckOutcome, missing: Sequence[str]) -> CheckOutcome:
    """Note the missing dependencies. A failure they cause is an error, as no retry can fix it."""
    if not missing:
        return outcome
    note = (
        f"These dependencies are not installed: {clip(', '.join(missing), 300)}. "
        "Set `network: true` on the level to have them installed."
    )
    if outcome.kind == "fail" and _NOT_FOUND.search(outcome.message):
        return CheckOutcome("error", f"{note}\n{outcome.message}")
    lines = (note, outcome.message) if outcome.kind == "error" else (outcome.message, note)
    return replace(outcome, message="\n".join(lines))


def lacks_dependency(outcome: CheckOutcome) -> bool:
    """Whether the check failed because a package or a program is missing."""
    return outcome.kind in ("fail", "error") and bool(_NO_DEPENDENCY.search(outcome.message))


def combine(outcomes: Sequence[CheckOutcome], empty_fails: bool = False) -> VerifierResult:
    """Combine outcomes: a failure outranks an error, and an error a pass. Empty never passes."""
    kinds = {outcome.kind for outcome in outcomes}

    def messages(*selected: str) -> str:
        return "\n".join(dict.fromkeys(each.message for each in outcomes if each.kind in selected))

    if "fail" in kinds:
        findings = dict.fromkeys(finding for outcome in outcomes for finding in outcome.findings)
        data = [asdict(finding) for finding in findings]
        return VerifierResult(passed=False, message=messages("fail"), findings=data)
    if "error" in kinds:
        raise CerebrumError(ErrorCode.CANNOT_VERIFY, messages("error"))
    if "pass" in kinds:
        return VerifierResult(passed=True, message=messages("pass", "empty"))
    if empty_fails:
        return VerifierResult(passed=False, message=messages("empty"))
    raise NothingToCheck(f"Nothing was checked. {messages('empty')}")


def _tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"…{text[-limit:]}"
