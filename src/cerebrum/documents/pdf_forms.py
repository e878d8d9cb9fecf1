"""Reads a PDF page's form fields and text annotations, which are stored apart from its text."""

from collections.abc import Iterator
from typing import Any

import pypdf
from pdfplumber.page import Page
from pdfplumber.utils.text import extract_text
from pypdf.generic import DictionaryObject, StreamObject

_HIDDEN = 1 << 1  # of an annotation's flags
_RADIO, _PUSH_BUTTON = 1 << 15, 1 << 16  # of a field's flags
_LINE_TOLERANCE = 6  # A field is seldom level with its label, to the point.


def filled_entries(page: pypdf.PageObject) -> dict[int, str]:
    """Return the text of each filled field and typed note, by its index among the annotations."""
    return {
        index: f"[{' '.join(text.split())}]"
        for index, each in enumerate(page.annotations or ())
        if isinstance(annotation := each.get_object(), DictionaryObject)
        and (text := _entry(annotation))
    }


def text_with_entries(page: Page, entries: dict[int, str]) -> str:
    """Return the page's text with each entry in its place, since a field's name may say nothing."""
    return extract_text([*page.chars, *_as_characters(page, entries)], y_tolerance=_LINE_TOLERANCE)


def _entry(annotation: DictionaryObject) -> str:
    if int(annotation.get("/F", 0)) & _HIDDEN:
        return ""
    if annotation.get("/Subtype") == "/FreeText":
        return _text(annotation.get("/Contents"))
    kind, flags = annotation.get_inherited("/FT"), int(annotation.get_inherited("/Ff", 0))
    value = annotation.get_inherited("/V")
    if kind == "/Btn" and not flags & _PUSH_BUTTON:
        state = _text(annotation.get("/AS", value)).removeprefix("/")
        shown = "☐" if state in ("", "Off") else f"☒ {state}" if flags & _RADIO else "☒"
    elif kind in ("/Tx", "/Ch"):
        # A choice is stored as its code, which the options pair with the text that is shown.
        options = (each.get_object() for each in annotation.get_inherited("/Opt", ()))
        labels = {_text(pair[0]): _text(pair[-1]) for pair in options if isinstance(pair, list)}
        values = map(_text, value if isinstance(value, list) else [value])
        shown = ", ".join(labels.get(each, each) for each in values).strip()
    else:
        return ""
    name = _text(annotation.get_inherited("/TU") or annotation.get_inherited("/T"))
    return f"{name}: {shown}" if name and shown else shown


def _text(value: Any) -> str:
    value = value.get_object() if isinstance(value, pypdf.generic.PdfObject) else value
    if isinstance(value, StreamObject):
        value = pypdf.generic.create_string_object(value.get_data())
    return value if isinstance(value, str) else ""


def _as_characters(page: Page, entries: dict[int, str]) -> Iterator[dict[str, Any]]:
    """Yield each entry as one character that fills its box, at the height of a line of text."""
    boxes = page.annots
    for index, text in entries.items():
        box = boxes[index]
        top = max(box["top"], min(box["top"] + 10, (box["top"] + box["bottom"]) / 2 - 5))
        place = {"x0": box["x0"], "x1": box["x1"], "top": top, "bottom": top + 10}
        yield place | {"text": text, "doctop": page.initial_doctop + top, "upright": True}
