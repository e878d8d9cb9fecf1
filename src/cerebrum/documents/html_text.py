"""The visible text of an HTML page, split at its headings."""

import re

import chardet
from bs4.dammit import EncodingDetector
from bs4.element import PageElement, PreformattedString, Tag

from cerebrum.documents.html_tables import HtmlPage, table_text
from cerebrum.documents.sections import Section
from cerebrum.util.text import detect_encoding

_HEADINGS = {f"h{depth}": depth for depth in range(1, 7)} | {"title": 0}
_BREAKS = {
    **dict.fromkeys(("p", "pre", "table", "ul", "ol", "dl", "blockquote", "hr"), "\n\n"),
    **dict.fromkeys(("div", "section", "article", "main", "header", "footer", "aside"), "\n"),
    **dict.fromkeys(("br", "li", "tr", "dt", "dd", "caption", "figcaption", "summary"), "\n"),
    **dict.fromkeys(("td", "th", "option", "button"), " "),
}
_BREAK_BEFORE_ONLY = ("li", "tr", "dt", "dd", "br")


def transcode(content: bytes) -> bytes:
    """Convert a page that declares a legacy charset to UTF-8, unless it is in fact Unicode."""
    declared = EncodingDetector.find_declared_encoding(content, is_html=True) or "utf-8"
    is_legacy = not declared.startswith(("utf", "us-ascii", "ascii"))
    if not is_legacy or detect_encoding(content).startswith("utf"):
        return content
    # chardet reads the declaration as a browser does: Shift_JIS includes Windows's additions.
    result = chardet.detect(content, max_bytes=len(content), prefer_superset=True)
    return content.decode(result["encoding"] or "utf-8", "replace").encode()


def sections(html: str) -> list[Section]:
    hidden = {"script", "style"}
    for name in ("template", "noscript", "svg", "nav"):
        # One that is never closed would hide the rest of the page.
        opened, closed = (re.findall(f"(?i)<{slash}{name}[\\s>]", html) for slash in ("", "/"))
        if len(opened) <= len(closed):
            hidden.add(name)
    page = HtmlPage(html, "html.parser")
    for table in reversed(page.find_all("table")):  # inner ones first
        if text := table_text(table, lambda cell: _plain_text(cell, hidden)):
            table.clear()
            table.append(page.new_tag("pre", string=text))
    return _sections_of(page, hidden)


def _plain_text(element: Tag, hidden: set[str]) -> str:
    for image in [tag for tag in element.descendants if isinstance(tag, Tag) and tag.name == "img"]:
        image.replace_with(f" {image.get('alt', '')} ")  # such as a tick
    return " ".join(f"{part.title} {part.body}" for part in _sections_of(element, hidden)).strip()


def _sections_of(root: Tag, hidden: set[str]) -> list[Section]:
    parts: list[tuple[int, list[str], list[str]]] = [(0, [], [])]
    # Each node comes with the title that it is part of, if any, and whether it is inside `pre`.
    pending: list[tuple[PageElement | str, list[str] | None, bool]]
    pending = [(root, None, False)]
    while pending:
        node, title, verbatim = pending.pop()
        output = parts[-1][2] if title is None else title
        if isinstance(node, Tag) and (tag := node.name) not in hidden:
            output.append(_BREAKS.get(tag, ""))
            if tag not in _BREAK_BEFORE_ONLY:
                pending.append((_BREAKS.get(tag, ""), title, True))
            if tag in _HEADINGS:
                parts.append((_HEADINGS[tag], title := [], []))
            pending += [(child, title, verbatim or tag == "pre") for child in node.contents[::-1]]
        elif isinstance(node, str) and not isinstance(node, PreformattedString):  # not a comment
            output.append(node if verbatim else re.sub(r"\s+", " ", node))
    return [
        Section(depth, "".join(title).strip(), re.sub(r" *\n( *\n)+ *", "\n\n", "".join(body)))
        for depth, title, body in parts
    ]
