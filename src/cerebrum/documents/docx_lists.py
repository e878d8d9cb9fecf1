"""The numbers of a Word document's lists and clauses, which the file does not hold as text."""

import re
from xml.etree.ElementTree import Element

_ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_ROMAN_SIGNS = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")
_MAX_SPELLED = 4_000


def property_of(element: Element, path: str, implied: str = "") -> str | None:
    """Return a property's value, `implied` if it is there without one, or None."""
    found = element.find(path)
    return None if found is None else found.get("val", implied)


class ListNumbering:
    """Counts the items of each list, as its paragraphs are read in order."""

    def __init__(self, parts: list[Element]) -> None:
        self._lists = {each.get("numId"): each for part in parts for each in part.findall("num")}
        self._levels = {
            (each.get("abstractNumId"), int(level.get("ilvl", 0))): level
            for part in parts
            for each in part.findall("abstractNum")
            for level in each.findall("lvl")
        }
        self._counts: dict[str | None, dict[int, int]] = {}

    def next_label(self, paragraph: Element, style: Element) -> str:
        """Return a label such as `2.1` or `-`, or nothing if the paragraph is not in a list."""
        list_id, depth_text = (
            property_of(paragraph, f"pPr/numPr/{key}") or property_of(style, f"pPr/numPr/{key}")
            for key in ("numId", "ilvl")
        )
        if (instance := self._lists.get(list_id)) is None:
            return ""
        definition, depth = property_of(instance, "abstractNumId"), int(depth_text or 0)
        if (level := self._levels.get((definition, depth))) is None:
            return ""
        counts = self._counts.setdefault(definition, {})
        counts[depth] = (
            counts[depth] + 1 if depth in counts else int(property_of(level, "start") or 0)
        )
        for override in instance.findall(f"lvlOverride[@ilvl='{depth}']"):
            counts[depth] = int(property_of(override, "startOverride") or counts[depth])
            instance.remove(override)  # It restarts the list only once.
        for deeper in [each for each in counts if each > depth]:
            del counts[deeper]
        if property_of(level, "numFmt") == "bullet":
            return "  " * min(depth, 8) + "-"

        def number(match: re.Match[str]) -> str:
            at = int(match[1]) - 1
            style = property_of(self._levels.get((definition, at), level), "numFmt")
            return _spell(counts.get(at, 1), style or "")

        return re.sub(r"%(\d)", number, property_of(level, "lvlText") or "")


def _spell(number: int, style: str) -> str:
    if not (0 < number < _MAX_SPELLED and style.endswith(("Letter", "Roman"))):
        return "" if style == "none" else str(number)
    text = ""
    if style.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        for value, sign in zip(_ROMAN_VALUES, _ROMAN_SIGNS, strict=True):
            count, number = divmod(number, value)
            text += sign * count
    return text.upper() if style.startswith("upper") else text
