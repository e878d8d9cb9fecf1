"""Parses the output of compilers, linters and test runners into findings with locations."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from click import unstyle

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.util.text import clip
from cerebrum.verifiers.project.tree import CodeProject

_MAX_LINE_CHARS = 500
_MAX_DETAIL_LINES = 8
# Text that differs between runs, and its replacement.
_UNSTABLE = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^ *(?:[#ℹ] )?(?:duration_ms|Duration|Start at|Time:) .*\n?", ""),  # noqa: RUF001
        (r"^.*(?:complete log of this run|full report see).*\n?", ""),
        (r" (?:in \d[\d.]* ?m?s\b(?: \([\d:]+\))?|\(\d[\d.]* ?m?s\)|\d[\d.]*ms$)", ""),
        (r"(?<= at )0x[0-9a-f]{6,}", "0x…"),
        (r"\(node:\d+\) ", ""),
        (r"(?:(?:/[\w.-]+)*/cerebrum-shell-\w+|(?<![\w.])/sandbox)(?=/)", ""),
        (r"(?<![\w.])/tmp/[\w.-]+(?:/pytest-\d+)?", "<tmp>"),
        (r"^ *(?:at )?.*\bnode:(?:internal|async_hooks).*\n?", ""),
    )
]
_COMPILER = re.compile(r"(\S.*?)(?::(\d+)(?::\d+)?|\((\d+),\d+\)):?(?: -)? +(\S.*)")
_ESLINT = re.compile(r" +(\d+):\d+ +(error +\S.*)")
_FRAME = re.compile(r'File "(.+)", line (\d+)|([^\s(\'"]+\.\w+):(\d+)')
_ERROR = re.compile(r"\W*(\w*(?:Error|Exception)\b(?: \[\w+\])?:.*|expect\(.*)")
_PYTEST_SECTION = re.compile(r"^_+ (.+?) _+$", re.MULTILINE)
_TAP_FAILURE = re.compile(r"^ *not ok \d+ - (.*)\n((?s:.*?))^ *\.\.\.$", re.MULTILINE)
_TAP_ERROR = re.compile(r"^( +)error: (?:\|-)?(.*(?:\n(?:\1 .*)?)*)", re.MULTILINE)


@dataclass(frozen=True)
class CodeFinding:
    file: str | None
    line: int | None
    message: str

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{location} {self.message}".lstrip()


class BrokenManifest(CerebrumError):
    def __init__(self, project: CodeProject, name: str, line: int | None, message: str) -> None:
        self.finding = CodeFinding(str(project.folder / name), line, message)
        super().__init__(ErrorCode.BROKEN_MANIFEST, str(self.finding))


def normalize(output: str, project: CodeProject) -> str:
    """Remove timings, addresses and temporary paths, so that every run gives the same text."""
    lines = unstyle(output).splitlines()
    root = re.escape(str(project.shell.workspace / project.folder))
    text = re.sub(rf"(?:file://|(?<![\w.])){root}/", "", "\n".join(lines))
    text = "\n".join(clip(line.rstrip(), _MAX_LINE_CHARS) for line in text.split("\n"))
    for pattern, replacement in _UNSTABLE:
        text = pattern.sub(replacement, text)
    return text.strip("\n")


def parse_report(text: str, project: CodeProject) -> list[CodeFinding]:
    """Parse output in a known format: pytest, TAP, or one finding on each line."""
    parsers = (_parse_pytest, _parse_tap, _parse_lines)
    return next(filter(None, (list(dict.fromkeys(parse(text, project))) for parse in parsers)), [])


def parse_errors(text: str, project: CodeProject) -> list[CodeFinding]:
    """Find the exceptions in any other output, each at the nearest location in the project."""
    lines, findings = text.splitlines(), []
    for index, line in enumerate(lines):
        if error := _ERROR.match(line):
            before, after = lines[max(index - 30, 0) : index], lines[index : index + 30]
            python = any(earlier.lstrip().startswith('File "') for earlier in before)
            look_back = python or "SyntaxError" in line
            nearby = before[::-1] + after if look_back else after + before[::-1]
            if locations := _locations("\n".join(nearby), project):
                findings.append(CodeFinding(*locations[0], error[1]))
    return list(dict.fromkeys(findings))


def _source_path(name: str, project: CodeProject) -> str | None:
    path = posixpath.normpath(project.folder / name)
    return path if path in project.tree else None


def _locations(text: str, project: CodeProject) -> list[tuple[str, int]]:
    named = ((m[1] or m[3], m[2] or m[4]) for m in _FRAME.finditer(text))
    return [(file, int(line)) for name, line in named if (file := _source_path(name, project))]


def _summarize(title: str, lines: list[str]) -> str:
    details = [" ".join(line.split()) for line in lines if line.strip(" ^")]
    return f"{title}: " + "\n    ".join(details[:_MAX_DETAIL_LINES])


def _parse_pytest(text: str, project: CodeProject) -> Iterator[CodeFinding]:
    parts = _PYTEST_SECTION.split(text)
    for title, section in zip(parts[1::2], parts[2::2], strict=True):
        body = re.split(r"^(?:-+ Captured|=+ )", section, flags=re.MULTILINE)[0]
        errors = [line[1:] for line in body.splitlines() if line.startswith("E ")]
        locations = _locations(body, project)
        file, line = locations[-1] if locations else (None, None)
        yield CodeFinding(file, line, _summarize(title, errors or body.splitlines()))


def _parse_tap(text: str, project: CodeProject) -> Iterator[CodeFinding]:
    failures = [match for match in _TAP_FAILURE.findall(text) if "subtestsFailed" not in match[1]]
    for title, body in failures:
        if "exitCode:" in body and (crashes := parse_errors(text, project)):
            yield from crashes
            continue
        error = _TAP_ERROR.search(body)
        locations = _locations(body.partition("stack:")[2], project) or _locations(body, project)
        file, line = locations[0] if locations else (None, None)
        yield CodeFinding(file, line, _summarize(title, error[2].splitlines() if error else []))


def _parse_lines(text: str, project: CodeProject) -> Iterator[CodeFinding]:
    heading = None
    for line in text.splitlines():
        heading = _source_path(line, project) or heading
        if (match := _COMPILER.match(line)) and (file := _source_path(match[1], project)):
            if not match[4].startswith(("note:", "in ")):
                yield CodeFinding(file, int(match[2] or match[3]), match[4])
        elif heading and (match := _ESLINT.match(line)):
            yield CodeFinding(heading, int(match[1]), " ".join(match[2].split()))
