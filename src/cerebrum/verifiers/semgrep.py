"""The `semgrep` verifier, which runs static analysis on the workspace's code."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.programs import pypi
from cerebrum.util.text import clip, decode, storable
from cerebrum.verifiers.scanners import scanning
from cerebrum.verifiers.scanners.excerpts import excerpt, masked_lines
from cerebrum.verifiers.scanners.scanning import ScanFinding, Severity, run, scan_error
from cerebrum.verifiers.scanners.semgrep_rules import stage_rules

_FILES, _RULES = "files", "rules"
_BAD_TARGET_STATUS = 3
_RULE_SECONDS = 60
_HEAD_BYTES = 8_192
_OPTIONS = (
    # Selects the native program, which needs none of semgrep's Python dependencies.
    "--experimental",
    *("--metrics=off", "--disable-version-check", "--oss-only", "--no-rewrite-rule-ids"),
    *("--disable-nosem", "--no-git-ignore", "--x-ignore-semgrepignore-files"),
    *("--max-target-bytes=0", "--no-exclude-minified-files", "--no-exclude-binary-files"),
    *(f"--timeout={_RULE_SECONDS}", "--json", f"--config={_RULES}"),
    f"--project-root={_FILES}",
)
_COVERED = (".py", ".js", ".jsx", ".ts", ".tsx")
# File endings that semgrep would skip, and the ending to append so that it scans them.
_ENDINGS = {
    **dict.fromkeys([".pyw", ".wsgi"], ".py"),
    **dict.fromkeys([".min.js", ".mjs", ".cjs"], ".js"),
    **dict.fromkeys([".d.ts", ".mts", ".cts"], ".ts"),
    **{ending: ending for ending in _COVERED},
}
_SHEBANG = re.compile(r"#!.*\b(?:(python)|node)")
_SEVERITIES: dict[str, Severity] = {
    "CRITICAL": "critical",
    "ERROR": "high",
    "HIGH": "high",
    "WARNING": "medium",
    "MEDIUM": "medium",
}


class SemgrepVerifier(Verifier):
    """Passes if neither our rules nor those of the param `rules` match the workspace's code."""

    name = "semgrep"

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, rules=object)
        rules = params.get("rules", [])
        paths = rules if isinstance(rules, list) else [rules]
        if not all(isinstance(path, str) and path.strip() for path in paths):
            problems.append("the param `rules` must be the path of a file or folder, or a list")
        return problems

    async def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        files = scanning.project_files(subject)
        with TemporaryDirectory(prefix="cerebrum-scan-") as folder:
            scratch = Path(folder).resolve()
            messages = stage_rules(subject.params.get("rules"), scratch / _RULES)
            origins = _stage(files, scratch)
            report = await _scan(scratch)
            scanned = set(report["paths"]["scanned"])
            if not scanned:
                raise scan_error(
                    "semgrep checked nothing: no file is in a language that its rules cover. "
                    "The bundled ones cover Python, JavaScript and TypeScript. Add others with "
                    "the param `rules`, or SEMGREP_RULES."
                )
            findings = list(_findings(report["results"], scratch, origins, messages))
        gaps = {origins[n]: "skipped" for n in origins.keys() - scanned if n.endswith(_COVERED)}
        gaps |= {origins.get(e.get("path"), "some files"): _error_type(e) for e in report["errors"]}
        return scanning.summarize(f"semgrep {pypi.SEMGREP.version}", len(scanned), findings, gaps)


def _stage(files: Mapping[str, Path], scratch: Path) -> dict[str, str]:
    """Copy the text files as UTF-8. Folders are kept, as a user's rule may refer to them."""
    origins: dict[str, str] = {}
    (scratch / _FILES).mkdir()
    for path, file in files.items():
        with file.open("rb") as opened:
            head = decode(opened.read(_HEAD_BYTES))
        name = _staged_name(path, head)
        if "\0" in head and not name.endswith(_COVERED):
            continue
        while name in origins or (name != f"{_FILES}/{path}" and name[len(_FILES) + 1 :] in files):
            name += f"_{PurePosixPath(name).suffix}"
        origins[name] = path
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_text(decode(file.read_bytes()), encoding="utf-8")
    return origins


def _staged_name(path: str, head: str) -> str:
    name = f"{_FILES}/{storable(path)}"
    for ending, usual in _ENDINGS.items():
        if name.lower().endswith(ending):
            return name if ending == usual and name.endswith(usual) else name + usual
    if script := _SHEBANG.match(head):
        return name + (".py" if script[1] else ".js")
    return name


async def _scan(scratch: Path) -> dict[str, Any]:
    program = await asyncio.to_thread(pypi.install, pypi.SEMGREP)
    status, output = await run([program, "scan", *_OPTIONS, _FILES], scratch)
    try:
        report: dict[str, Any] = json.loads(output.decode(errors="replace"))
    except ValueError:
        raise scan_error(f"semgrep ended with status {status} and no readable report.") from None
    if status not in (0, _BAD_TARGET_STATUS):
        causes = [f"{_error_type(e)} {e.get('rule_id', '')}".strip() for e in report["errors"]]
        raise scan_error(
            f"semgrep ended with status {status}: {clip('; '.join(causes), 500)}. "
            f"If you gave it rules, check them: {program} scan --experimental --config RULES"
        )
    return report


def _error_type(error: Mapping[str, Any]) -> str:
    """Return an error's type. Its message is not used, as it may quote the file."""
    kind = error["type"]
    if isinstance(kind, list) and kind[0] == "PartialParsing":
        return f"cannot parse line {kind[1][0]['start']['line']}"
    return str(kind[0] if isinstance(kind, list) else kind)


def _findings(
    results: list[Any], scratch: Path, origins: Mapping[str, str], messages: Mapping[str, str]
) -> Iterator[ScanFinding]:
    @cache
    def lines(name: str) -> list[str]:
        return masked_lines(name, (scratch / name).read_text("utf-8"))

    for result in results:
        name, rule, line = result["path"], result["check_id"], result["start"]["line"]
        yield ScanFinding(
            severity=_SEVERITIES.get(result["extra"]["severity"], "low"),
            rule=rule,
            path=origins[name],
            line=line,
            message=messages.get(rule, ""),
            excerpt=excerpt(lines(name), line, result["end"]["line"]),
        )
