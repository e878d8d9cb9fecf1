"""Extracts the cited sources from text or JSON."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cerebrum.util.values import as_text

FIELDS = ("sources", "citations", "references")

ARXIV_ID = r"(\d{4}\.\d{4,5}|[a-z-]{2,20}(?:\.[a-z]{2})?/\d{7})(?:v\d+)?"
_URL_CHARS = r"""(?:(?!,https?://)[^\s<>"`\[\]|“”—，。、；（）【】])+"""  # noqa: RUF001
_ADDRESS = re.compile(
    rf"(?:https?://|\bwww\.|\b(?:arxiv|doi)\.org/|\b10\.\d{{4,9}}/){_URL_CHARS}"
    rf"|\barxiv:? ?{ARXIV_ID}",
    re.IGNORECASE,
)
_FILE = r"\.(?:md|markdown|mdx|txt|text|rst|pdf|html?|docx?)\b"
_PATH = re.compile(rf"(?<![\w./~-])[\w./~-]{{1,500}}{_FILE}", re.IGNORECASE)
_WHOLE_PATH = re.compile(rf".+{_FILE}([:#].*)?|[\w.~/-]*/[\w.-]+\.[a-z]\w*|(fact|rule):\d+", re.I)
_LINK = re.compile(
    r"\[(?:[^\[\]\n]|\[[^\[\]\n]{0,300}\]){0,500}\]"
    r"""\(<?((?:[^()<>"\n]|\([^()\n]{0,300}\)){1,2000})>?(?: "[^"\n]{0,300}")?\)"""
)
_BRACKETED = re.compile(r"\[([^\[\]\n]{1,1000})\]")
_LABELLED = re.compile(r"\bsources?[*_]{0,2}:([^()\[\]\n]{1,1000})", re.IGNORECASE)
# A bare "(README.md)" is as likely to be a mention as a citation.
_IN_PARENTHESES = re.compile(rf"\(`?([\w.~-]{{0,200}}/[\w./~-]{{1,500}}{_FILE})`?\)", re.I)
_NO_SOURCES = re.compile(
    r"[*_(]{0,3}(?:none\b|n/a\b|no (?:\w+ ){0,2}(?:sources?|references?|citations?)\b)", re.I
)
_NUMBERS = re.compile(r"[1-9]\d{0,2}(?: ?[,;\u2013-] ?[1-9]\d{0,2})*")
_FENCED = re.compile(r"^ {0,8}(```+|~~~+)[^\n`]*\n(.*?)^ {0,8}\1", re.MULTILINE | re.DOTALL)
_CODE = re.compile(r"`[^`\n]{1,1000}`")
_TITLE = re.compile(
    r"[#*_ ]{0,9}(?:\d+\. )?(?:sources?|references?|citations?|bibliography|works cited)"
    r"(?: used| cited| consulted)?[*_ ]{0,4}(?::[*_ ]{0,4}(.*))?",
    re.IGNORECASE,
)
_HEADING = re.compile(r"#+ .*|\*\*[^*]+\*\*:?|\w[\w ]{0,60}:")
_ENTRY = re.compile(r"(?:[-*+•] +)?\[(\^?\d{1,3}|\^[\w-]+)\](?!\():? *|(\d{1,3})[.)] +|[-*+•] +")
_YEAR = re.compile(r"\((?:19|20)\d\d\)|[,.] (?:19|20)\d\d\.")
_LOCATORS = ("source", "url", "uri", "link", "doi", "path", "file")
_MAX_PATH_WORDS = 8


@dataclass
class CitationParser:
    """Collects the sources, markers and labels of everything passed to `parse`."""

    is_known: Callable[[str], bool]
    """A source with spaces or no file extension is recognised in prose only if it is known."""
    sources: list[str] = field(default_factory=list)
    markers: list[str] = field(default_factory=list)
    """References in the text, such as the 3 of [3]."""
    labels: set[str] = field(default_factory=set)
    """The markers that have an entry in a list of sources."""

    def parse(self, data: Any) -> None:
        if isinstance(data, str):
            self._read_text(data)
        elif isinstance(data, list):
            for item in data:
                self.parse(item)
        elif isinstance(data, dict):
            for key, value in data.items():
                if key.lower() in FIELDS:
                    self._read_field(value)
                elif key.lower() == "source" and isinstance(value, str):
                    self.sources += self._sources_in(value)
                else:
                    self.parse(value)

    def _read_field(self, value: Any) -> None:
        if isinstance(value, dict) and not value.keys() & {*_LOCATORS, "title"}:
            self.labels.update(value)
            value = list(value.values())
        for number, entry in enumerate(value if isinstance(value, list) else [value], 1):
            if isinstance(entry, dict):
                self.labels.add(str(entry.get("id", number)))
                locators = [as_text(entry[key]) for key in _LOCATORS if entry.get(key)]
                named = [source for text in locators for source in self._sources_in(text)]
                self.sources += named or self._sources_in(as_text(entry)) or [as_text(entry)]
            elif re.fullmatch(r"\[?\d+\]?", text := as_text(entry).strip()):
                self.markers.append(text.strip("[]"))
            elif entry:
                self._read_entry(text, number)

    def _read_text(self, text: str) -> None:
        whole = _FENCED.fullmatch(text.strip())
        count: int | None = None  # entries so far; None outside a list of sources
        for raw in _FENCED.sub("", whole[2] if whole else text).splitlines():
            line = raw.strip()
            start = _ENTRY.match(line)
            if title := _TITLE.fullmatch(line):
                count = None if title[1] else 0
                self._read_inline_list(title[1] or "")
            elif count is not None and _HEADING.fullmatch(line) and not self._sources_in(line):
                count = None if count or line.startswith("#") else count
            elif count and raw.startswith(("  ", "\t")) and not (start and any(start.groups())):
                self._continue_entry(line)
            elif count is not None and (start or self._sources_in(line) or _YEAR.search(line)):
                self._read_entry(line, count := count + 1)
            elif start and start[1] and ("]:" in start[0] or self._sources_in(line)):
                self._read_entry(line, 0)
            else:
                self._read_prose(line)

    def _read_entry(self, line: str, number: int) -> None:
        start = _ENTRY.match(line)
        text = line[start.end() :] if start else line
        if (named := self._sources_in(text)) or not _NO_SOURCES.match(text):
            self.labels.add(((start and (start[1] or start[2])) or str(number)).lstrip("^"))
            self.sources += named or [text]

    def _continue_entry(self, line: str) -> None:
        """Read an entry's indented second line, which may hold the URL of its title."""
        named = self._sources_in(line)
        if named and self.sources and not self._sources_in(self.sources[-1]):
            self.sources.pop()
        self.sources += named

    def _read_inline_list(self, text: str) -> None:
        """Read the text that follows "Sources:" on the same line."""
        before = len(self.sources) + len(self.markers)
        for number, part in enumerate(re.split(r"[;,] | (?=\[\d+\] )", text), 1):
            if self._sources_in(part):
                self._read_entry(part, number)
            else:
                self._read_prose(part)
        is_empty = not text.strip(" .") or _NO_SOURCES.match(text)
        if before == len(self.sources) + len(self.markers) and not is_empty:
            self.sources.append(text)

    def _read_prose(self, line: str) -> None:
        self.sources += _addresses(line)
        plain = _CODE.sub(lambda code: "" if "[" in code[0] else code[0], line)
        self.sources += _link_targets(plain)
        self.sources += self._files_in(_ADDRESS.sub(" ", _LINK.sub(" ", plain)))
        for inside in _BRACKETED.findall(_LINK.sub(" ", plain)):
            if inside.startswith("^"):
                self.markers.append(inside[1:])
            elif _NUMBERS.fullmatch(inside):
                self.markers += _expand_numbers(inside)
            elif not _ADDRESS.search(inside):
                inside = re.sub(r"(?i)^(?:sources?:|see )", "", inside)
                parts = [inside] if self.is_known(inside) else re.split(r"[;,] ", inside)
                bare = (part.strip(" `") for part in parts)
                self.sources += [p for p in bare if self.is_known(p) or _WHOLE_PATH.fullmatch(p)]

    def _files_in(self, prose: str) -> list[str]:
        """Return the retrieved files that are mentioned, and any presented as sources."""
        known = filter(self.is_known, self._paths_in(prose))
        labelled = (path for text in _LABELLED.findall(prose) for path in self._paths_in(text)[:1])
        return [*known, *labelled, *_IN_PARENTHESES.findall(prose)]

    def _sources_in(self, entry: str) -> list[str]:
        if self.is_known(bare := entry.strip(" `*<>[].")):
            return [bare]
        return [*_addresses(entry), *_link_targets(entry)] or self._paths_in(entry)

    def _paths_in(self, text: str) -> list[str]:
        paths = [self._extend_path(text, path) for path in _PATH.finditer(text)]
        return paths + re.findall(r"\b(?:fact|rule):\d+", text)

    def _extend_path(self, entry: str, path: re.Match[str]) -> str:
        """Extend a path to the words before it, if that gives a known path with spaces."""
        words = entry[max(0, path.start() - 500) : path.end()].split(" ")
        wider = (" ".join(words[-n:]) for n in range(_MAX_PATH_WORDS, 0, -1))
        return next(filter(self.is_known, (text.lstrip("`*[(\"'") for text in wider)), path[0])


def trim_address(address: str) -> str:
    """Remove the sentence's punctuation from the end of an address."""
    extra = address.count(")") - address.count("(")  # closing parentheses that are not its own
    end = len(address)
    while end and (address[end - 1] in ".,;:!?'*_}\\" or (address[end - 1] == ")" and extra > 0)):
        extra -= address[end - 1] == ")"
        end -= 1
    return address[:end]


def _addresses(text: str) -> list[str]:
    return [trim_address(match[0]) for match in _ADDRESS.finditer(text)]


def _link_targets(text: str) -> list[str]:
    """Return the targets of Markdown links, except URLs, anchors and email addresses."""
    targets = (target.strip() for target in _LINK.findall(text))
    return [t for t in targets if not _ADDRESS.search(t) and not t.startswith(("#", "mailto:"))]


def _expand_numbers(inside: str) -> list[str]:
    """Expand "1, 3-5". A long range is cut short, as its ends show whether it dangles."""
    spans = (re.findall(r"\d+", part) for part in re.split("[,;]", inside))
    ranges = (range(int(span[0]), int(span[-1]) + 1) for span in spans)
    return [str(number) for each in ranges for number in (*each[:20], *each[-1:])]
