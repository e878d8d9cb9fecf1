"""How a check of one project ended, and what several such outcomes come to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Literal

from cerebrum.errors import CerebrumError, NothingToCheck
from cerebrum.plugins.api import VerifierResult
from cerebrum.text import clip
from cerebrum.verifiers.project_findings import Finding, reported, stable, thrown
from cerebrum.verifiers.project_tree import Project

if TYPE_CHECKING:
    from cerebrum.sandbox.shell import Ran

Check = Literal["build", "typecheck", "lint", "test"]

_SHOWN_FINDINGS = 20
_SHOWN_CHARS = 2_000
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
class Outcome:
    kind: Literal["pass", "fail", "empty", "error"]
    message: str
    findings: Sequence[Finding] = ()


class BrokenManifest(CerebrumError):
    def __init__(self, project: Project, name: str, line: int | None, message: str) -> None:
        self.finding = Finding(str(project.folder / name), line, message)
        super().__init__("broken_manifest", str(self.finding))


def judge(label: str, ran: Ran, project: Project) -> Outcome:
    """Status 0 passes. A command that was stopped, or could not start, has judged nothing."""
    if ran.status == 0:
        return Outcome("pass", f"{label} passed.")
    text = stable(ran.output, project)
    if ran.status is None:
        return Outcome("error", f"{label} did not finish: {_end(text, 500)}")
    if ran.status in (126, 127):
        said = _end(text, 500) or f"exit status {ran.status}"
        return Outcome("error", f"{label} needs a program that is missing or cannot run: {said}")
    known = reported(text, project)
    findings = known or thrown(text, project)
    lines = [f"{label} failed with exit status {ran.status}."]
    lines += map(str, findings[:_SHOWN_FINDINGS])
    if len(findings) > _SHOWN_FINDINGS:
        lines.append(f"and {len(findings) - _SHOWN_FINDINGS:,} more")
    if text and not known:
        lines.append(_end(text, _SHOWN_CHARS))
    return Outcome("fail", "\n".join(lines), findings)


def failed_install(ran: Ran, project: Project, manifest: str) -> Outcome:
    """A dependency that cannot be had is the project's fault, unless no registry answers."""
    outcome = judge("Installing the dependencies", ran, project)
    if outcome.kind == "error":
        return outcome
    said = _end(stable(ran.output, project), _SHOWN_CHARS)
    if _UNREACHABLE.search(ran.output):
        return Outcome("error", f"The worker could not download the dependencies: {said}")
    finding = Finding(str(project.folder / manifest), None, f"cannot be installed: {said}")
    return Outcome("fail", str(finding), [finding])


def lacking(outcome: Outcome, missing: Sequence[str]) -> Outcome:
    """No retry can mend a failure that comes from dependencies that nobody installed."""
    if not missing:
        return outcome
    note = (
        f"These dependencies are not installed: {clip(', '.join(missing), 300)}. "
        "Set `network: true` on the level to have them installed."
    )
    if outcome.kind == "fail" and _NOT_FOUND.search(outcome.message):
        return Outcome("error", f"{note}\n{outcome.message}")
    lines = (note, outcome.message) if outcome.kind == "error" else (outcome.message, note)
    return replace(outcome, message="\n".join(lines))


def lacks_dependency(outcome: Outcome) -> bool:
    """Whether the check failed because a package or a program is missing."""
    return outcome.kind in ("fail", "error") and bool(_NO_DEPENDENCY.search(outcome.message))


def conclude(outcomes: Sequence[Outcome], empty_fails: bool = False) -> VerifierResult:
    """A failure outranks an error, and an error a pass. A pass needs something to have passed."""
    kinds = {outcome.kind for outcome in outcomes}

    def said(*wanted: str) -> str:
        return "\n".join(dict.fromkeys(each.message for each in outcomes if each.kind in wanted))

    if "fail" in kinds:
        findings = dict.fromkeys(finding for outcome in outcomes for finding in outcome.findings)
        data = [asdict(finding) for finding in findings]
        return VerifierResult(passed=False, message=said("fail"), findings=data)
    if "error" in kinds:
        raise CerebrumError("cannot_verify", said("error"))
    if "pass" in kinds:
        return VerifierResult(passed=True, message=said("pass", "empty"))
    if empty_fails:
        return VerifierResult(passed=False, message=said("empty"))
    raise NothingToCheck(f"Nothing was checked. {said('empty')}")


def _end(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"…{text[-limit:]}"
