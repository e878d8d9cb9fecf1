"""Turning what compilers, linters and test runners print into located findings."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cerebrum.text import clip
from cerebrum.verifiers.project_tree import Project

_MAX_LINE_CHARS = 500
_MAX_DETAIL_LINES = 8
# What differs from one run to the next, and what stands in for it.
_UNSTABLE = [
    (re.compile(pattern, re.MULTILINE), stand_in)
    for pattern, stand_in in (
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
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_COMPILER = re.compile(r"(\S.*?)(?::(\d+)(?::\d+)?|\((\d+),\d+\)):?(?: -)? +(\S.*)")
_ESLINT = re.compile(r" +(\d+):\d+ +(error +\S.*)")
_FRAME = re.compile(r'File "(.+)", line (\d+)|([^\s(\'"]+\.\w+):(\d+)')
_ERROR = re.compile(r"\W*(\w*(?:Error|Exception)\b(?: \[\w+\])?:.*|expect\(.*)")
_PYTEST_SECTION = re.compile(r"^_+ (.+?) _+$", re.MULTILINE)
_TAP_FAILURE = re.compile(r"^ *not ok \d+ - (.*)\n((?s:.*?))^ *\.\.\.$", re.MULTILINE)
_TAP_ERROR = re.compile(r"^( +)error: (?:\|-)?(.*(?:\n(?:\1 .*)?)*)", re.MULTILINE)


@dataclass(frozen=True)
class Finding:
    file: str | None
    line: int | None
    message: str

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place} {self.message}".lstrip()


def without_colour(output: str) -> str:
    return _COLOUR.sub("", output)


def stable(output: str, project: Project) -> str:
    """The same text on every run: no timings, addresses or temporary paths."""
    lines = without_colour(output).splitlines()
    root = re.escape(str(project.shell.workspace / project.folder))
    text = re.sub(rf"(?:file://|(?<![\w.])){root}/", "", "\n".join(lines))
    text = "\n".join(clip(line.rstrip(), _MAX_LINE_CHARS) for line in text.split("\n"))
    for pattern, stand_in in _UNSTABLE:
        text = pattern.sub(stand_in, text)
    return text.strip("\n")


def reported(text: str, project: Project) -> list[Finding]:
    """What a tool whose format we know has reported."""
    readers = (_pytest, _tap, _one_a_line)
    return next(filter(None, (list(dict.fromkeys(read(text, project))) for read in readers)), [])


def thrown(text: str, project: Project) -> list[Finding]:
    """For any other output: each error, at the nearest place in the project that is named."""
    lines, found = text.splitlines(), []
    for index, line in enumerate(lines):
        if error := _ERROR.match(line):
            before, after = lines[max(index - 30, 0) : index], lines[index : index + 30]
            python = any(earlier.lstrip().startswith('File "') for earlier in before)
            nearby = (
                before[::-1] + after if python or "SyntaxError" in line else after + before[::-1]
            )
            if places := _places("\n".join(nearby), project):
                found.append(Finding(*places[0], error[1]))
    return list(dict.fromkeys(found))


def _source(name: str, project: Project) -> str | None:
    path = posixpath.normpath(project.folder / name)
    return path if path in project.tree else None


def _places(text: str, project: Project) -> list[tuple[str, int]]:
    named = ((found[1] or found[3], found[2] or found[4]) for found in _FRAME.finditer(text))
    return [(file, int(line)) for name, line in named if (file := _source(name, project))]


def _brief(title: str, lines: list[str]) -> str:
    said = [" ".join(line.split()) for line in lines if line.strip(" ^")]
    return f"{title}: " + "\n    ".join(said[:_MAX_DETAIL_LINES])


def _pytest(text: str, project: Project) -> Iterator[Finding]:
    parts = _PYTEST_SECTION.split(text)
    for title, section in zip(parts[1::2], parts[2::2], strict=True):
        body = re.split(r"^(?:-+ Captured|=+ )", section, flags=re.MULTILINE)[0]
        errors = [line[1:] for line in body.splitlines() if line.startswith("E ")]
        places = _places(body, project)
        file, line = places[-1] if places else (None, None)
        yield Finding(file, line, _brief(title, errors or body.splitlines()))


def _tap(text: str, project: Project) -> Iterator[Finding]:
    failures = [found for found in _TAP_FAILURE.findall(text) if "subtestsFailed" not in found[1]]
    for title, body in failures:
        if "exitCode:" in body and (crashes := thrown(text, project)):
            yield from crashes
            continue
        error = _TAP_ERROR.search(body)
        places = _places(body.partition("stack:")[2], project) or _places(body, project)
        file, line = places[0] if places else (None, None)
        yield Finding(file, line, _brief(title, error[2].splitlines() if error else []))


def _one_a_line(text: str, project: Project) -> Iterator[Finding]:
    heading = None
    for line in text.splitlines():
        heading = _source(line, project) or heading
        if (found := _COMPILER.match(line)) and (file := _source(found[1], project)):
            if not found[4].startswith(("note:", "in ")):
                yield Finding(file, int(found[2] or found[3]), found[4])
        elif heading and (found := _ESLINT.match(line)):
            yield Finding(heading, int(found[1]), " ".join(found[2].split()))
