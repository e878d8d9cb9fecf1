"""Finding patterns that an earlier capability's pattern keeps from ever being reached."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from cerebrum.brain.patterns import Patterns, compiled, parts_of
from cerebrum.brain.registry import RegistryFile
from cerebrum.spec.problems import Problem, quoted

_SAMPLES = 8
_MOST_S = 30
_WITH_ANCHORS_S = 2  # after which the time goes to patterns alone
_OF_CATEGORY = {"CATEGORY_DIGIT": "7", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": " "}


def shadows(file: RegistryFile) -> Iterator[Problem]:
    """By trying texts that a pattern matches, so it can miss a case but never invents one."""
    patterns = Patterns(file.registry.enabled.values())
    began = time.process_time()
    for index, entry in enumerate(file.registry.capabilities):
        texts = [(("patterns", n), _samples(source)) for n, source in enumerate(entry.patterns)]
        if time.process_time() - began < _WITH_ANCHORS_S:
            texts += [(("anchors", n), [anchor]) for n, anchor in enumerate(entry.anchors)]
        for place, samples in texts if entry.enabled else []:
            where = file.document.file, file.document.line(("capabilities", index, *place))
            if time.process_time() - began > _MOST_S:
                message = "there was no time to look for shadows from here on"
                yield Problem(*where, message, severity="warning")
                return
            for text in samples:
                if (taker := patterns.first_hit(text).capability) not in (None, entry.id):
                    what = "this pattern" if place[0] == "patterns" else "this anchor"
                    message = f"a pattern of '{taker}' shadows {what} of '{entry.id}'"
                    fix = f"It takes {quoted(text)}. Narrow it, or change the order."
                    yield Problem(*where, message, fix, "warning")
                    break


def _samples(source: str) -> list[str]:
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        written = _written(parts_of(source))
        return [text for text in written if compiled(source).search(text.strip(), timeout=0.05)]
    return []


def _written(parts: Any) -> list[str]:
    ways = product(*(_ways(kind.name, detail) for kind, detail in parts))
    return list(dict.fromkeys(map("".join, islice(ways, _SAMPLES))))


def _ways(kind: str, detail: Any) -> list[str]:
    if kind == "LITERAL":
        return [chr(detail)]
    if kind == "RANGE":
        return [chr(detail[0])]
    if kind == "IN":
        return _ways(detail[0][0].name, detail[0][1])
    if kind == "BRANCH":
        return [text for branch in detail[1] for text in _written(branch)]
    if kind == "SUBPATTERN":
        return _written(detail[-1])
    if kind.endswith("_REPEAT"):
        least, _, inner = detail
        return [text * times for times in (least or 1, least) for text in _written(inner)]
    if kind == "CATEGORY":
        return [_OF_CATEGORY.get(detail.name, "x")]
    return ["x" if kind in ("ANY", "NEGATE", "NOT_LITERAL") else ""]
