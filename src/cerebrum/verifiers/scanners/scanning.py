"""The code shared by the scanners: selecting files, running the program, and reporting."""

import asyncio
import os
import signal
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path
from typing import Literal, get_args

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import Subject, VerifierResult
from cerebrum.util.text import clip, printable

RULES = Path(str(resources.files("cerebrum.verifiers") / "rules"))
Severity = Literal["critical", "high", "medium", "low"]

_SEVERITIES = get_args(Severity)
_DEPENDENCY_FOLDERS = frozenset(["node_modules", ".venv", "venv"])
_MAX_FINDINGS = 40
_MAX_GAPS = 5


@dataclass(frozen=True)
class ScanFinding:
    severity: Severity
    rule: str
    path: str
    line: int
    message: str
    excerpt: str = ""


def project_files(subject: Subject) -> dict[str, Path]:
    """Return the files to scan, by workspace path. No ignore file in the tree can exclude one."""
    if subject.workspace is None:
        raise scan_error("The job has no files to scan. Give it a repository, as with --repo.")
    root = subject.workspace.resolve()
    files = {}
    walk = os.walk(root, onerror=_reraise)  # By default it skips a folder that it cannot read.
    for path in (Path(folder, name) for folder, _, names in walk for name in names):
        name = path.relative_to(root).as_posix()
        if _is_installed(name, subject.tracked):
            continue
        # A symlink is scanned under its own name too, or `app.py -> notes.txt` would hide code.
        real = Path(os.path.realpath(path))
        if real.is_relative_to(root) and real.is_file() and real.stat().st_size:
            files[name] = real
    if not files:
        raise scan_error("The job's workspace is empty. Give it a repository, as with --repo.")
    return dict(sorted(files.items()))


def _is_installed(path: str, tracked: frozenset[str] | None) -> bool:
    """Whether it is an untracked file in a dependency folder. Committed files are scanned."""
    untracked = tracked is not None and path not in tracked
    return untracked and not _DEPENDENCY_FOLDERS.isdisjoint(path.split("/")[:-1])


def _reraise(error: OSError) -> None:
    raise error


async def run(command: Sequence[str | Path], scratch: Path) -> tuple[int, bytes]:
    """Run a scanner without our environment, and return its exit status and output.

    Its stderr is discarded, as it may quote the files.
    """
    search = os.pathsep.join([os.defpath, "/usr/local/bin"])
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=scratch,
        env={"HOME": str(scratch), "TMPDIR": str(scratch), "PATH": search, "LANG": "C.UTF-8"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
        raise
    return await process.wait(), output


def scan_error(message: str) -> CerebrumError:
    return CerebrumError(ErrorCode.SCAN_FAILED, message)


def summarize(
    scanner: str, files: int, hits: Iterable[ScanFinding], gaps: Mapping[str, str]
) -> VerifierResult:
    """Build the result. `gaps` maps what was not fully scanned to why; any gap prevents a pass."""
    unique = {(f.path, f.line, f.rule): f for f in sorted(hits, key=_sort_key)}
    findings = list(unique.values())
    missed = [f"{printable(what)} ({reason})" for what, reason in sorted(gaps.items())]
    more = f" and {len(missed) - _MAX_GAPS:,} more" if missed[_MAX_GAPS:] else ""
    incomplete = f"did not finish with {clip(', '.join(missed[:_MAX_GAPS]), 600)}{more}."
    if gaps and not findings:
        raise scan_error(f"{scanner} {incomplete} It found nothing elsewhere.")
    summary = f"{scanner} scanned {_plural(files, 'file')} and "
    if not findings:
        return VerifierResult(passed=True, message=f"{summary}found nothing.")

    counts = ", ".join(f"{n} {word}" for word, n in Counter(f.severity for f in findings).items())
    lines = [f"{summary}made {_plural(len(findings), 'finding')}: {counts}."]
    # An error carries no findings, so raising here would let one broken file hide them all.
    if gaps:
        lines[0] += f" INCOMPLETE: it {incomplete}"
    lines += [f"{printable(f.path)}:{f.line}: {f.rule}" for f in findings[:_MAX_FINDINGS]]
    if rest := Counter(finding.rule for finding in findings[_MAX_FINDINGS:]):
        lines.append("Not listed: " + ", ".join(f"{n} {rule}" for rule, n in rest.items()))
    shown = [{key: value for key, value in asdict(f).items() if value != ""} for f in findings]
    return VerifierResult(passed=False, message="\n".join(lines), findings=shown)


def _sort_key(finding: ScanFinding) -> tuple[int, str, int, str, str]:
    rest = finding.message + finding.excerpt
    return _SEVERITIES.index(finding.severity), finding.path, finding.line, finding.rule, rest


def _plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
