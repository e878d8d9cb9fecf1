"""What the scanners share: choosing the files, running the program, and reporting."""

from __future__ import annotations

import asyncio
import os
import signal
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, get_args

from cerebrum.errors import CerebrumError
from cerebrum.plugins.api import Subject, VerifierResult
from cerebrum.text import clip, printable

RULES = Path(__file__).with_name("rules")
Severity = Literal["critical", "high", "medium", "low"]

_SEVERITIES = get_args(Severity)
_DEPENDENCY_FOLDERS = frozenset(["node_modules", ".venv", "venv"])
_LISTED_FINDINGS = 40
_LISTED_GAPS = 5


@dataclass(frozen=True)
class Finding:
    severity: Severity
    rule: str
    path: str
    line: int
    message: str
    excerpt: str = ""


def project_files(subject: Subject) -> dict[str, Path]:
    """Each file to scan, by its path in the workspace. Nothing in the tree can exclude one."""
    if subject.workspace is None:
        raise unable("The job has no files to scan. Give it a repository, as with --repo.")
    root = subject.workspace.resolve()
    found = {}
    for path in _walk(root):
        name = path.relative_to(root).as_posix()
        if _is_installed(name, subject.tracked):
            continue
        # A link counts under its own name too, or `app.py -> notes.txt` would hide code.
        real = Path(os.path.realpath(path))
        if real.is_relative_to(root) and real.is_file() and real.stat().st_size:
            found[name] = real
    if not found:
        raise unable("The job's workspace is empty. Give it a repository, as with --repo.")
    return dict(sorted(found.items()))


def _is_installed(path: str, tracked: frozenset[str] | None) -> bool:
    """A folder's name alone proves nothing: the project may have committed files in it."""
    untracked = tracked is not None and path not in tracked
    return untracked and not _DEPENDENCY_FOLDERS.isdisjoint(path.split("/")[:-1])


def _walk(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, _, names in os.walk(root, onerror=refuse):
        yield from (Path(folder, name) for name in names)


async def run(command: Sequence[str | Path], scratch: Path) -> tuple[int, bytes]:
    """Run a scanner with none of our environment, and return its exit status and output.

    Its log is dropped unread, as it may quote the files.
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


def unable(message: str) -> CerebrumError:
    return CerebrumError("scan_failed", message)


def conclude(
    scanner: str, files: int, found: Iterable[Finding], gaps: Mapping[str, str]
) -> VerifierResult:
    """`gaps` says why each thing was not scanned in full. With any, the scan cannot pass."""
    by_place = {(one.path, one.line, one.rule): one for one in sorted(found, key=_rank)}
    findings = list(by_place.values())
    missed = [f"{printable(what)} ({why})" for what, why in sorted(gaps.items())]
    more = f" and {len(missed) - _LISTED_GAPS:,} more" if missed[_LISTED_GAPS:] else ""
    lacking = f"did not finish with {clip(', '.join(missed[:_LISTED_GAPS]), 600)}{more}."
    if gaps and not findings:
        raise unable(f"{scanner} {lacking} It found nothing elsewhere.")
    summary = f"{scanner} scanned {_count(files, 'file')} and "
    if not findings:
        return VerifierResult(passed=True, message=f"{summary}found nothing.")

    tally = ", ".join(f"{n} {word}" for word, n in Counter(f.severity for f in findings).items())
    lines = [f"{summary}made {_count(len(findings), 'finding')}: {tally}."]
    # An error carries no findings, so raising here would let one broken file hide them all.
    if gaps:
        lines[0] += f" INCOMPLETE: it {lacking}"
    lines += [f"{printable(f.path)}:{f.line}: {f.rule}" for f in findings[:_LISTED_FINDINGS]]
    if rest := Counter(finding.rule for finding in findings[_LISTED_FINDINGS:]):
        lines.append("Not listed: " + ", ".join(f"{n} {rule}" for rule, n in rest.items()))
    shown = [{key: value for key, value in asdict(f).items() if value != ""} for f in findings]
    return VerifierResult(passed=False, message="\n".join(lines), findings=shown)


def _rank(found: Finding) -> tuple[int, str, int, str, str]:
    rest = found.message + found.excerpt
    return _SEVERITIES.index(found.severity), found.path, found.line, found.rule, rest


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
