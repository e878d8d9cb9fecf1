"""The text of a Word document as a reader sees it, with tracked changes accepted."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from cerebrum import limits
from cerebrum.documents.docx_lists import ListNumbering, property_of
from cerebrum.documents.markdown_tables import Row, from_rows
from cerebrum.errors import ErrorCode, InputError

MAX_XML_BYTES = 128 * limits.MIB
_MAX_COLUMNS = 63  # Word's own limit

# `Fallback` repeats a text box for older programs, and `rt` is a reading aid above a word.
_HIDDEN = {"del", "moveFrom", "Fallback", "rt", "pPr", "rPr", "sdtPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnote": "", "endnote": "e"}
"""Each kind of note, and what comes before its number."""


def docx_text(content: bytes) -> str:
    """Return the headers, the body, the notes and the footers, in that order."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def parts(name: str) -> list[Element]:
            paths = (p for p in archive.namelist() if re.fullmatch(rf"word/{name}\d*\.xml", p))
            return [_parse(archive, path) for path in sorted(paths)]

        styles = {s.get("styleId"): s for root in parts("styles") for s in root.iter("style")}
        reader = _DocxReader(styles, ListNumbering(parts("numbering")))
        # A first page's header often repeats that of the other pages.
        headers, body, footers = (
            dict.fromkeys(map(reader.text, parts(name)))
            for name in ("header", "document", "footer")
        )
        notes = [
            f"[^{prefix}{note.get('id')}]: {reader.text(note).strip()}"
            for kind, prefix in _NOTES.items()
            for root in parts(f"{kind}s")
            for note in root
            if note.get("type", "normal") == "normal"
        ]
    return "\n\n".join(filter(None, [*headers, *body, *notes, *footers]))


def _parse(archive: zipfile.ZipFile, path: str) -> Element:
    """Parse a part and drop its namespaces, which differ between Word's two variants."""
    if archive.getinfo(path).file_size > MAX_XML_BYTES:
        message = f"The document's text and layout are over {MAX_XML_BYTES // limits.MIB} MiB."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, f"{message} Split it.")
    with archive.open(path) as part:
        element: Element
        for _, element in ElementTree.iterparse(part):
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
    return element  # The root ends last.


class _DocxReader:
    def __init__(self, styles: dict[str | None, Element], numbering: ListNumbering) -> None:
        self._styles = styles
        self._numbering = numbering

    def text(self, parent: Element) -> str:
        blocks: list[str] = []
        carried = ""
        for block in _find(parent, "p", "tbl"):
            if block.tag == "tbl":
                blocks += [carried, self._table(block)]
                carried = ""
                continue
            carried += "".join(self._inline(block))
            # A paragraph whose end was deleted runs on into the next.
            if all(block.find(f"pPr/rPr/{change}") is None for change in ("del", "moveFrom")):
                prefix = self._prefix(block)
                blocks.append(prefix + carried.strip() if carried.strip() else "")
                carried = ""
        return "\n\n".join(filter(None, [*blocks, carried]))

    def _prefix(self, paragraph: Element) -> str:
        """Return a heading's `#` marks and a list item's number."""
        style = self._styles.get(property_of(paragraph, "pPr/pStyle"), Element("style"))
        heading = re.fullmatch(r"(?i)heading ([1-9])", property_of(style, "name") or "")
        marks = "#" * int(heading[1]) if heading else ""
        return "".join(f"{s} " for s in (marks, self._numbering.next_label(paragraph, style)) if s)

    def _inline(self, parent: Element) -> Iterator[str]:
        for child in parent:
            if child.tag in _HIDDEN or property_of(child, "rPr/vanish", "1") in ("1", "true", "on"):
                continue
            if child.tag == "t":
                yield child.text or ""
            elif child.tag == "txbxContent":
                yield f"\n{self.text(child)}\n"
            elif child.tag == "checkBox":
                state = property_of(child, "checked", "1") or property_of(child, "default", "1")
                yield "☒" if state in ("1", "true", "on") else "☐"
            elif (kind := child.tag.removesuffix("Reference")) in _NOTES:
                yield f"[^{_NOTES[kind]}{child.get('id')}]"
            else:
                yield _CHARACTERS.get(child.tag, "")
                yield from self._inline(child)

    def _table(self, table: Element) -> str:
        rows: list[Row] = []
        for element in _find(table, "tr"):
            if element.find("trPr/del") is not None:
                continue
            row = [""] * _column_count(element, "trPr/gridBefore", 0)
            for cell in _find(element, "tc"):
                text = self.text(cell)
                if property_of(cell, "tcPr/vMerge", "continue") == "continue" and rows:
                    text = "".join(rows[-1][len(row) : len(row) + 1])
                row += [text] + [""] * (_column_count(cell, "tcPr/gridSpan", 1) - 1)
            rows.append(row)
        if max(map(len, rows), default=0) < 2:  # a frame round some paragraphs
            return "\n\n".join(cell for row in rows for cell in row if cell)
        return from_rows(rows).text if any(map(any, rows)) else ""


def _column_count(element: Element, path: str, default: int) -> int:
    return min(int(property_of(element, path) or default), _MAX_COLUMNS)


def _find(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost visible elements of these tags, also from inside content controls."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _HIDDEN:
            yield from _find(child, *tags)
