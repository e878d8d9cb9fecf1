"""Reading YAML 1.2 as JSON data, with the line of every key and all the problems found."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from cerebrum import limits
from cerebrum.spec import files
from cerebrum.spec.problems import Problem
from cerebrum.spec.yaml.composer import (
    MASK_LINE_ENDS,
    QUOTE_IT,
    TOO_DEEP,
    Composer,
    FatalYamlError,
    YamlNode,
)

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_TAB_INDENT = re.compile(r"^ *\t[ \t]*", re.MULTILINE)
_HARMLESS_TABS = re.compile(r"^ *\t[ \t]*$|^\t[ \t]*(?=#)", re.MULTILINE)
_NBSP = re.compile(r"^[ -]*(\w+:)?\xa0", re.MULTILINE)
_NEEDS_QUOTES = re.compile(r"\{\{|\{%|[:\[,-] *[*!&@`%]|: .*: ")


@dataclass(frozen=True, eq=False)
class Document:
    file: str
    root: YamlNode | None
    """None when the file could not be read at all."""
    problems: Sequence[Problem] = ()

    @property
    def data(self) -> Any:
        return self.root.value if self.root else None

    def line(self, loc: Sequence[str | int], within: int = 0) -> int:
        """Return the line of a key or its nearest ancestor, or of line `within` of its text."""
        node = self.root or YamlNode(None, 1)
        line = node.line
        for step in loc:
            if step not in node.children:
                return line
            line, node = node.children[step]
        return node.line + within if within and node.style == "|" else line


def read_yaml(content: bytes, file: str) -> Document:
    """Parse a file. This never raises: errors are in the document's `problems`."""
    if len(content) > limits.MAX_FILE_BYTES:
        return Document(file, None, [Problem(file, 1, files.TOO_LARGE, "Split it.")])
    text = files.decode_spec_file(content).translate(MASK_LINE_ENDS)
    if match := _CONTROL.search(text):
        line = text.count("\n", 0, match.start()) + 1
        message = f"YAML does not allow the control character U+{ord(match[0]):04X}"
        return Document(file, None, [Problem(file, line, message, "Remove it.")])
    try:
        return _read(text, file)
    except FatalYamlError as error:
        return Document(file, None, [error.problem])


def _read(text: str, file: str) -> Document:
    # YAML 1.2 allows a tab on a blank line or before a comment, but PyYAML does not.
    for attempt in dict.fromkeys((text, _HARMLESS_TABS.sub("", text))):
        try:
            root, composer = _compose(attempt, file)
            return Document(file, root, composer.problems)
        except yaml.MarkedYAMLError as error:
            failure = _syntax_problem(error, attempt, file)
    return _read_past_tabs(attempt.split("\n"), failure)


def _compose(text: str, file: str, parser: Any = _PARSER) -> tuple[YamlNode, Composer]:
    composer = Composer(file, yaml.parse(text, parser))
    try:
        return composer.compose(), composer
    except yaml.MarkedYAMLError as error:
        # Only the Python parser reads the surrogate pairs that JSON writers escape emoji with.
        if parser is not yaml.BaseLoader and "Unicode character escape" in str(error.problem):
            with suppress(ValueError, OverflowError):
                return _compose(text, file, yaml.BaseLoader)
        raise


def _read_past_tabs(lines: list[str], failure: Problem) -> Document:
    """Guess the width of indenting tabs, so that the rest of the file can be checked too."""
    file = failure.file
    tabs = {
        number: Problem(file, number, "a tab is used for indentation", "Indent with spaces.")
        for number, line in enumerate(lines, 1)
        if _TAB_INDENT.match(line)
    }
    if failure.line not in tabs:
        return Document(file, None, [failure])
    for guess in _without_tabs(lines):
        with suppress(yaml.MarkedYAMLError):
            root, composer = _compose(guess, file)
            in_text = {n for n in composer.text_lines if lines[n - 1][:1] == " "} - {failure.line}
            problems = [problem for number, problem in tabs.items() if number not in in_text]
            return Document(file, root, [*problems, *composer.problems])
    return Document(file, None, list(tabs.values()))


def _without_tabs(lines: list[str]) -> Iterator[str]:
    tabs = [(line, line.count("\t", 0, len(line) - len(line.lstrip(" \t")))) for line in lines]
    for width in (2, 4, 8, 0):
        yield "\n".join(line.replace("\t", " " * width, leading) for line, leading in tabs)
    aligned, column = [], 0
    for line in lines:
        aligned.append(line := _TAB_INDENT.sub(" " * column, line))
        if line.strip()[:1] not in ("", "#"):
            opens = line.rstrip().endswith((":", "|", ">"))
            column = min(len(line) - len(line.lstrip(" -")) + 2 * opens, 4 * limits.MAX_NESTING)
    yield "\n".join(aligned)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    lines = text.rstrip("\n").split("\n")
    mark = error.problem_mark
    fix = "Check the indentation, and any brackets or quotes left open."
    # These errors surface lines after their cause.
    if re.search("quoted scalar|simple key|flow", error.context or ""):
        mark = error.context_mark
    number = min(mark.line + 1, len(lines)) if mark else 1
    if "nesting depth" in str(error.problem):  # libyaml's scanner runs ahead of our own count
        return Problem(file, number, *TOO_DEEP)
    if "escape" in str(error.problem):
        fix = "Inside double quotes write a backslash twice, or use single quotes."
    elif lines[number - 1].startswith("```"):
        fix = "Remove the Markdown code fence."
    elif match := _NBSP.search("\n".join(lines[:number])):
        number = text.count("\n", 0, match.start()) + 1
        fix = "Replace the non-breaking spaces on this line with plain ones."
    elif _NEEDS_QUOTES.search(lines[number - 1][:500]) and "quoted" not in str(error.context):
        fix = f"If the value holds ': ' or starts with a symbol: {QUOTE_IT} Otherwise: {fix}"
    reason = " ".join(filter(None, (error.problem, error.context)))
    return Problem(file, number, f"this is not valid YAML: {reason}", fix)
