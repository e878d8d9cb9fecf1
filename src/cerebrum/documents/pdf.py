"""The text of a PDF, with its tables as Markdown, and the pages that gave none."""

import io
import logging
import re
from contextlib import closing, suppress
from dataclasses import dataclass

import pdfplumber
import pypdf
from pdfplumber.page import Page

from cerebrum import limits
from cerebrum.documents.formats import locked_error, refusing_damage
from cerebrum.documents.markdown_tables import from_rows
from cerebrum.documents.pdf_forms import filled_entries, text_with_entries
from cerebrum.documents.pdf_tables import PageLayout, PdfTable, read_layout
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.text import storable

# A scanner may stamp a page number or its own name on the image.
_MAX_STAMP_CHARS = 50
_CONTINUED = "[The rows on this page are in the table above.]"


@dataclass(frozen=True)
class PdfText:
    pages: list[str]
    """Each page's text. A table that goes on over several pages is whole on its first."""
    pages_without_text: list[int]

    @property
    def text(self) -> str:
        return "\n".join(self.pages)


def page_texts(content: bytes, name: str = "The PDF") -> list[str]:
    """Return each page's text, which is empty for a scanned or blank page and for no other."""
    pdf = _read(content, name)
    empty = set(pdf.pages_without_text)
    return [
        "" if number in empty else storable(text).strip() or _CONTINUED
        for number, text in enumerate(pdf.pages, 1)
    ]


def _read(content: bytes, name: str) -> PdfText:
    """Raises InputError if the PDF is broken, locked or too long."""
    with refusing_damage(name):
        if (reader := open_pdf(content)) is None:
            raise locked_error(name)
        if (count := len(reader.pages)) > limits.MAX_PDF_PAGES:
            message = f"{name} has {count:,} pages, over the limit of {limits.MAX_PDF_PAGES:,}."
            raise InputError(ErrorCode.LIMIT_EXCEEDED, f"{message} Split it.")
        if not count:
            raise ValueError("it has no pages")
        return read_pages(reader, content)


def open_pdf(content: bytes) -> pypdf.PdfReader | None:
    """Return None if the file needs a password."""
    for library in ("pypdf", "pdfminer"):
        logging.getLogger(library).setLevel(logging.ERROR)
    reader = pypdf.PdfReader(io.BytesIO(content))
    return None if reader.is_encrypted and not reader.decrypt("") else reader


def read_pages(reader: pypdf.PdfReader, content: bytes) -> PdfText:
    page_blocks: list[list[str | PdfTable]] = []
    empty, layout, pages = [], PageLayout(), _open_pages(content)
    for number, page in enumerate(reader.pages, 1):
        text, previous, layout = "", layout, PageLayout()
        # A parser can fail in any way, and one damaged page must not lose the others.
        with suppress(Exception):
            text = page.extract_text()
        is_empty = not text.strip()
        with suppress(Exception):
            is_short = len(text.strip()) <= _MAX_STAMP_CHARS
            if not is_empty and (is_short or previous.open_table or _has_gaps(page)):
                drawn = pages[number - 1]
                is_empty = is_short and _is_image(drawn)
                layout = read_layout(drawn, previous)
                drawn.close()
        with suppress(Exception):
            if not is_empty and (entries := filled_entries(page)):
                # They follow the text if they cannot be placed in it.
                text, layout = "\n".join([text, *entries.values()]), PageLayout()
                with closing(pages[number - 1]) as drawn:
                    text = text_with_entries(drawn, entries)
        if is_empty:
            empty.append(number)
        blocks: list[str | PdfTable] = []
        page_blocks.append(blocks)
        for block in layout.blocks() if layout.tables else [text]:
            _append(blocks, block)
        blocks.append("")
    return PdfText(["\n".join(map(_block_text, blocks)) for blocks in page_blocks], empty)


def page_list(numbers: list[int]) -> str:
    """Return a list such as `pages 2-4, 7`."""
    pages = set(numbers)
    firsts, lasts = ([n for n in numbers if n + step not in pages] for step in (-1, 1))
    ranges = (f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
    return f"page{'s' * (len(numbers) > 1)} {', '.join(ranges)}"


def _open_pages(content: bytes) -> list[Page]:
    """Return no pages for a file that only pypdf can repair. Its tables are then plain text."""
    with suppress(Exception):
        return pdfplumber.open(io.BytesIO(content)).pages
    return []


def _has_gaps(page: pypdf.PageObject) -> bool:
    """Whether the page may hold a table. Asking pypdf is many times faster than searching it."""
    with suppress(Exception):
        text = page.extract_text(extraction_mode="layout")
        return not text.strip() or bool(re.search(r"\S {2,}\S", text))
    return True


def _is_image(page: Page) -> bool:
    area = sum(image["width"] * image["height"] for image in page.images)
    return bool(area > page.width * page.height / 2)


def _append(blocks: list[str | PdfTable], block: str | PdfTable) -> None:
    """Add a block, or add its rows to the table that it continues."""
    if isinstance(block, str) or not block.continues:
        blocks.append(block)
        return
    earlier = block.continues
    header = earlier.rows[: earlier.header_rows]
    earlier.rows += [row for row in block.rows if row not in header]


def _block_text(block: str | PdfTable) -> str:
    if isinstance(block, str):
        return block
    return f"\n{from_rows(block.rows, block.header_rows).text}\n"
