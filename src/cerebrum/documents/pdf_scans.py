"""Finds the scanned pages of a PDF, and renders them as pictures."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pypdfium2
from pypdfium2 import raw

from cerebrum.documents.formats import refusing_damage
from cerebrum.documents.pictures import MAX_EDGE, EncodedPicture, Size, to_jpeg

# Scanners, courts and signing services stamp a few lines of text on a scan.
_MAX_STAMP_CHARS = 400
_MAX_CAPTION_CHARS = 100
_MANY_PATHS = 200  # Some printer drivers draw each letter as an outline.
_PIXELS_PER_POINT = 300 / 72
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents.


@dataclass(frozen=True)
class PdfScans:
    sizes: dict[int, Size]
    """The size that each scanned page is drawn at, by its index."""
    is_encrypted: bool


def find_scans(name: str, content: bytes, texts: Sequence[str]) -> PdfScans:
    """Return the scanned pages, given each page's text. With no text at all, that is every page."""
    sizes, has_text = {}, any(texts)
    with _opened(name, content) as pdf:
        for index, text in enumerate(texts):
            if len(text) <= _MAX_STAMP_CHARS:
                with closing(pdf[index]) as page:
                    if not has_text or _is_scan(page, len(text)):
                        width, height = (side * _scale(page) for side in page.get_size())
                        sizes[index] = math.ceil(width), math.ceil(height)
        return PdfScans(sizes, raw.FPDF_GetSecurityHandlerRevision(pdf) != -1)


def draw_pages(
    name: str, content: bytes, indexes: Iterable[int], max_bytes: int
) -> Iterator[EncodedPicture]:
    for index in indexes:
        # Opened for each page, so that a long scan does not hold up other jobs' PDFs.
        with _opened(name, content) as pdf:
            pdf.init_forms()
            with closing(pdf[index]) as page, closing(page.render(scale=_scale(page))) as bitmap:
                image = bitmap.to_pil().convert("RGB")
        yield to_jpeg(image, max_bytes)


@contextmanager
def _opened(name: str, content: bytes) -> Iterator[pypdfium2.PdfDocument]:
    with _pdfium_lock, refusing_damage(name), closing(pypdfium2.PdfDocument(content)) as pdf:
        yield pdf


def _scale(page: pypdfium2.PdfPage) -> float:
    return float(min(_PIXELS_PER_POINT, (MAX_EDGE - 1) / max(page.get_size())))


def _is_scan(page: pypdfium2.PdfPage, chars: int) -> bool:
    objects = list(page.get_objects())
    images = (each for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE)
    covered = float(sum(map(_area, images)) / math.prod(page.get_size()))
    if chars > _MAX_CAPTION_CHARS:
        return covered >= 0.5
    paths = sum(each.type == raw.FPDF_PAGEOBJ_PATH for each in objects)
    return covered >= 0.1 or paths >= _MANY_PATHS or not (chars or _is_blank(page))


def _is_blank(page: pypdfium2.PdfPage) -> bool:
    """Whether it is of one colour. A blank page often holds a space, or a background."""
    with closing(page.render(scale=_scale(page) / 4, grayscale=True)) as bitmap:
        darkest, lightest = bitmap.to_pil().convert("L").getextrema()
    return bool(darkest == lightest)


def _area(image: pypdfium2.PdfObject) -> float:
    """Return the area on the page. Inside a form object, bounds are in the form's own units."""
    bounds, form = image.get_bounds(), image.container
    while form is not None:
        bounds, form = form.get_matrix().on_rect(*bounds), form.container
    left, bottom, right, top = bounds
    return float((right - left) * (top - bottom))
