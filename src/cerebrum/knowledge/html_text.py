"""The text of a web page, as its reader sees it."""

import re
from html.parser import HTMLParser

from cerebrum.knowledge.chunking import Section

_HEADINGS = {f"h{depth}": depth for depth in range(1, 7)} | {"title": 0}
_UNSEEN = {"script", "style", "template", "noscript", "svg", "nav"}
_BREAKS = {
    **dict.fromkeys(("p", "pre", "table", "ul", "ol", "dl", "blockquote", "hr"), "\n\n"),
    **dict.fromkeys(("div", "section", "article", "main", "header", "footer", "aside"), "\n"),
    **dict.fromkeys(("br", "li", "tr", "dt", "dd", "caption", "figcaption", "summary"), "\n"),
    **dict.fromkeys(("td", "th", "option", "button"), " "),
}


def sections(html: str) -> list[Section]:
    reader = _Reader(html, _UNSEEN)
    if reader.unseen:  # One was never closed, and would hide the rest of the page.
        reader = _Reader(html, _UNSEEN - set(reader.unseen) | {"script", "style"})
    return [
        Section(depth, "".join(title).strip(), re.sub(r" *\n( *\n)+ *", "\n\n", "".join(body)))
        for depth, title, body in reader.parts
    ]


class _Reader(HTMLParser):
    def __init__(self, html: str, hidden: set[str]) -> None:
        super().__init__()
        self.parts: list[tuple[int, list[str], list[str]]] = [(0, [], [])]
        self._into = self.parts[0][2]
        self.unseen: list[str] = []
        self._hidden = hidden
        self._verbatim = False
        self.feed(html)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self._hidden:
            self.unseen.append(tag)
        elif self.unseen:
            return
        elif tag in _HEADINGS:
            self._into = []
            self.parts.append((_HEADINGS[tag], self._into, []))
        else:
            self._verbatim |= tag == "pre"
            self._into.append(_BREAKS.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        if tag in self.unseen:
            del self.unseen[self.unseen.index(tag) :]
        elif tag in _HEADINGS:
            self._into = self.parts[-1][2]
        elif tag not in ("li", "tr", "dt", "dd", "br"):
            self._verbatim &= tag != "pre"
            self._into.append(_BREAKS.get(tag, ""))

    def handle_data(self, data: str) -> None:
        if not self.unseen:
            self._into.append(data if self._verbatim else re.sub(r"\s+", " ", data))
