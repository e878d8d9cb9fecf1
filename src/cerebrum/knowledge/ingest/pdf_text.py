"""The text of a PDF, with its tables as Markdown, and the pages that gave none."""

import io
import logging
import re
from contextlib import suppress
from dataclasses import dataclass

import pdfplumber
import pypdf
from pdfplumber.page import Page

from cerebrum.knowledge.ingest.pdf_tables import PageLayout, PdfTable, read_layout
from cerebrum.knowledge.ingest.tables import from_rows

# A scanner may stamp a page number or its own name on the image.
_MAX_STAMP_CHARS = 50


@dataclass(frozen=True)
class PdfText:
    text: str
    page_count: int
    pages_without_text: list[int]


def read(content: bytes) -> PdfText | None:
    """Return None if the file needs a password."""
    for library in ("pypdf", "pdfminer"):
        logging.getLogger(library).setLevel(logging.ERROR)
    reader = pypdf.PdfReader(io.BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):
        return None
    blocks: list[str | PdfTable] = []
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
        if is_empty:
            empty.append(number)
        for block in layout.blocks() if layout.tables else [text]:
            _append(blocks, block)
        blocks.append("")
    return PdfText("\n".join(map(_block_text, blocks)), len(reader.pages), empty)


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
