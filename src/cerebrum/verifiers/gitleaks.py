"""The `gitleaks` verifier, which runs Kingfisher where gitleaks is not installed."""

import asyncio
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from cerebrum import limits, settings
from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.programs import conda, pypi
from cerebrum.util.text import decode, detect_encoding
from cerebrum.verifiers.scanners import scanning
from cerebrum.verifiers.scanners.scanning import RULES, ScanFinding, run, scan_error

_Scan = tuple[str, list[ScanFinding], dict[str, str]]
"""The scanner's name, its findings, and the gaps in the scan."""

_FILES, _REPORT = "files", "report.json"
_LEAKS_STATUS = 3  # by default gitleaks exits with 1 both for leaks and for errors
_MAX_DECODED_BYTES = 64 * limits.MIB
# Staged files keep these endings, as some rules need them and no built-in exclusion matches them.
_KEPT_ENDING = re.compile(
    r"(nuget\.config|\.(tf|hcl|ya?ml|php|p12|pfx|env|zip|jar|tgz|(tar\.)?(gz|bz2|xz)|tar))$", re.I
)
_WIDE_ASCII = re.compile(rb"(?:[\t-~]\0{1,3}){8,}+")  # ASCII as UTF-16 or UTF-32 stores it


class GitleaksVerifier(Verifier):
    """Passes if no file of the workspace holds a secret."""

    name = "gitleaks"

    def check_params(self, params: dict[str, Any]) -> list[str]:
        return param_problems(params)

    async def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        files = scanning.project_files(subject)
        program = shutil.which("gitleaks", path=settings.environment().get("PATH"))
        with TemporaryDirectory(prefix="cerebrum-scan-") as folder:
            scratch = Path(folder)
            origins = _stage(files, scratch / _FILES)
            scan = _run_gitleaks(program, scratch) if program else _run_kingfisher(scratch)
            scanner, staged, gaps = await scan
        findings = [replace(f, path=_original_path(f.path, origins)) for f in staged]
        return scanning.summarize(scanner, len(files), findings, gaps)


def _stage(files: Mapping[str, Path], folder: Path) -> dict[str, str]:
    """Copy the files under numeric names, as both scanners obey or skip some files by name."""
    folder.mkdir()
    origins: dict[str, str] = {}
    for path, file in files.items():
        ending = _KEPT_ENDING.search(path)
        for form in _scannable_forms(file):
            name = f"{len(origins)}{ending[0] if ending else '.txt'}"
            origins[name] = path
            if isinstance(form, Path):
                shutil.copyfile(form, folder / name)
            else:
                (folder / name).write_text(form, encoding="utf-8")
    return origins


def _scannable_forms(file: Path) -> Iterator[Path | str]:
    """Yield every form of the file to scan, so that no encoding can hide a secret."""
    if file.stat().st_size > _MAX_DECODED_BYTES:
        yield file
        return
    content = file.read_bytes()
    if b"\0" in content:  # It may be binary, such as an archive.
        yield file
    if "\0" not in (text := decode(content)):
        yield f" {text}"  # The space keeps a first word such as %PDF from marking it as binary.
    # A false byte order mark, or a mix of encodings, garbles part of the decoded text.
    narrowed = _WIDE_ASCII.sub(lambda match: match[0].replace(b"\0", b""), content)
    if narrowed != content or detect_encoding(content).startswith(("utf-16", "utf-32")):
        yield f" {narrowed.decode('latin-1')}"


def _original_path(reported: str, origins: Mapping[str, str]) -> str:
    staged = reported.partition("!")[0]  # the rest names a member of an archive
    return origins.get(PurePosixPath(staged).name, staged)


async def _run_gitleaks(program: str, scratch: Path) -> _Scan:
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
        raise scan_error(
            f"gitleaks ({program}) ended with status {status} and no readable report. "
            "Version 8.19 or later is needed: update it, or take it off the PATH."
        ) from None
    complete = status == 0 or (status == _LEAKS_STATUS and findings)
    return "gitleaks", findings, {} if complete else {"some files": f"exit status {status}"}


async def _run_kingfisher(scratch: Path) -> _Scan:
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
        raise scan_error(f"{scanner} ended with status {status} and no readable report.") from None
    # Drop our catch-all rule's finding where a more specific rule matched the same line.
    exact = {(each.path, each.line) for each in findings if each.severity == "high"}
    findings = [f for f in findings if f.severity == "high" or (f.path, f.line) not in exact]
    complete = finished and status in (0, 200)
    gaps = {} if complete else {"some files": f"a partial scan, exit status {status}"}
    return scanner, findings, gaps


def _kingfisher_finding(rule: dict[str, Any], finding: dict[str, Any], **_: Any) -> ScanFinding:
    name = rule["id"].rpartition(".")[2]
    return _finding(name, finding["path"], finding["line"], rule.get("description", ""))


def _finding(rule: str, path: str, line: int, description: str) -> ScanFinding:
    """Keep only the rule and the location: no match, fingerprint or entropy."""
    is_generic = rule in ("generic-api-key", "assigned-secret")
    return ScanFinding("medium" if is_generic else "high", rule, path, int(line), description)
