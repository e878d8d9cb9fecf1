"""The `gitleaks` verifier, which runs Kingfisher where gitleaks is not installed."""

from __future__ import annotations

import asyncio
import codecs
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from cerebrum import limits, settings
from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, require_none
from cerebrum.programs import conda, pypi
from cerebrum.spec.files import decode
from cerebrum.verifiers.scanning import RULES, Finding, conclude, project_files, run, unable

_FILES, _REPORT = "files", "report.json"
_LEAKS_STATUS = 3  # by default gitleaks gives 1 both for leaks and for errors
_MAX_DECODED_BYTES = 64 * limits.MIB
# Some rules apply only to such names, and no built-in exclusion does.
_TELLING_NAME = re.compile(
    r"(nuget\.config|\.(tf|hcl|ya?ml|php|p12|pfx|env|zip|jar|tgz|(tar\.)?(gz|bz2|xz)|tar))$", re.I
)


@dataclass(frozen=True)
class _Scan:
    scanner: str
    findings: list[Finding]
    trouble: str | None


class GitleaksVerifier(Verifier):
    """Passes if no file of the workspace holds a secret."""

    name = "gitleaks"

    def check_params(self, params: dict[str, Any]) -> list[str]:
        return param_problems(params)

    async def verify(self, subject: Subject) -> VerifierResult:
        require_none(self.check_params(subject.params))
        files = project_files(subject)
        program = shutil.which("gitleaks", path=settings.environment().get("PATH"))
        with TemporaryDirectory(prefix="cerebrum-scan-") as folder:
            scratch = Path(folder)
            origins = _stage(files, scratch / _FILES)
            scan = await (_gitleaks(program, scratch) if program else _kingfisher(scratch))
        found = [replace(one, path=_origin(one.path, origins)) for one in scan.findings]
        gaps = {"some files": scan.trouble} if scan.trouble else {}
        return conclude(scan.scanner, len(files), found, gaps)


def _stage(files: Mapping[str, Path], folder: Path) -> dict[str, str]:
    """Copy the files under numbers, as both scanners obey or skip some by name."""
    folder.mkdir()
    origins: dict[str, str] = {}
    for path, file in files.items():
        telling = _TELLING_NAME.search(path)
        for reading in _readings(file):
            name = f"{len(origins)}{telling[0] if telling else '.txt'}"
            origins[name] = path
            if isinstance(reading, Path):
                shutil.copyfile(reading, folder / name)
            else:
                (folder / name).write_text(reading, encoding="utf-8")
    return origins


def _readings(file: Path) -> Iterator[Path | str]:
    """The file as text, as it is, or both where it could be either."""
    if file.stat().st_size > _MAX_DECODED_BYTES:
        yield file
        return
    content = file.read_bytes()
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if wide:  # A false mark must not hide plain text.
        yield content.decode("latin-1")
    elif b"\0" in content:
        yield file
    if "\0" not in (text := decode(content)) or wide:
        yield f" {text}"  # The space keeps a first word such as %PDF from marking it as binary.


def _origin(reported: str, origins: Mapping[str, str]) -> str:
    staged = reported.partition("!")[0]  # the rest names a member of an archive
    return origins.get(PurePosixPath(staged).name, staged)


async def _gitleaks(program: str, scratch: Path) -> _Scan:
    options = ["--ignore-gitleaks-allow", "--redact", "--no-banner"]
    options += ["--report-format", "json", "--report-path", str(scratch / _REPORT)]
    options += ["--exit-code", str(_LEAKS_STATUS)]
    status, _ = await run([Path(program).absolute(), "dir", scratch / _FILES, *options], scratch)
    try:
        findings = [
            _finding(leak["RuleID"], leak["File"], leak["StartLine"], leak.get("Description", ""))
            for leak in json.loads((scratch / _REPORT).read_bytes())
        ]
    except (OSError, ValueError, LookupError, TypeError):
        raise unable(
            f"gitleaks ({program}) ended with status {status} and no readable report. "
            "Version 8.19 or later is needed: update it, or take it off the PATH."
        ) from None
    whole = status == 0 or (status == _LEAKS_STATUS and findings)
    return _Scan("gitleaks", findings, None if whole else f"exit status {status}")


async def _kingfisher(scratch: Path) -> _Scan:
    program = await asyncio.to_thread(pypi.install, pypi.KINGFISHER)
    # Validation would send each secret to its provider.
    options = ["--no-validate", "--no-update-check", "--redact", "--no-ignore", "--no-dedup"]
    options += ["--git-history=none", "--max-file-size=0", f"--rules-path={RULES / 'secrets.toml'}"]
    options += [f"--rule-cache-dir={conda.cache_dir() / 'kingfisher-rules'}"]
    status, output = await run([program, "scan", _FILES, "--format=json", *options], scratch)
    scanner = f"Kingfisher {pypi.KINGFISHER.version} (in place of gitleaks, without validation)"
    try:
        report = json.loads(output.partition(b"\n")[0])
        findings = [_kingfisher_finding(**leak) for leak in report["findings"]]
        finished = report["audit"]["summary"]["scan_succeeded"] == 1
        finished &= report["metadata"]["summary"]["bytes_scanned"] > 0
    except (ValueError, LookupError, TypeError):
        raise unable(f"{scanner} ended with status {status} and no readable report.") from None
    # Our catch-all rule repeats what a more exact one says.
    exact = {(one.path, one.line) for one in findings if one.severity == "high"}
    findings = [f for f in findings if f.severity == "high" or (f.path, f.line) not in exact]
    whole = finished and status in (0, 200)
    return _Scan(scanner, findings, None if whole else f"a partial scan, exit status {status}")


def _kingfisher_finding(rule: dict[str, Any], finding: dict[str, Any], **_: Any) -> Finding:
    name = rule["id"].rpartition(".")[2]
    return _finding(name, finding["path"], finding["line"], rule.get("description", ""))


def _finding(rule: str, path: str, line: int, description: str) -> Finding:
    """Only what describes the rule and the place: no match, fingerprint or entropy."""
    guess = rule in ("generic-api-key", "assigned-secret")
    return Finding("medium" if guess else "high", rule, path, int(line), description)
