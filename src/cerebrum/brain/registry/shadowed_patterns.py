"""Find patterns and anchors that are unreachable because another capability's pattern matches."""

import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from cerebrum.brain.registry.file import RegistryFile
from cerebrum.brain.registry.merging import MergedRegistry
from cerebrum.brain.registry.patterns import PatternMatcher, compile_cached, parse_tree
from cerebrum.spec.library import read_file
from cerebrum.spec.problems import Problem, quoted

_SAMPLES = 8
_TIME_LIMIT_S = 30
_ANCHORS_TIME_LIMIT_S = 2  # After this, only patterns are checked.
_CATEGORY_SAMPLES = {"CATEGORY_DIGIT": "7", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": " "}


def find_shadowed(file: RegistryFile) -> Iterator[Problem]:
    """Yield a warning for each. It tries sample texts, so it can miss a case but not invent one."""
    patterns = PatternMatcher(file.registry.enabled.values())
    started = time.process_time()
    for entry in file.registry.capabilities:
        if (index := file.positions.get(entry.id)) is None:
            continue
        texts = [(("patterns", n), _samples(source)) for n, source in enumerate(entry.patterns)]
        if time.process_time() - started < _ANCHORS_TIME_LIMIT_S:
            texts += [(("anchors", n), [anchor]) for n, anchor in enumerate(entry.anchors)]
        for place, samples in texts if entry.enabled else []:
            where = file.document.file, file.document.line(("capabilities", index, *place))
            if time.process_time() - started > _TIME_LIMIT_S:
                message = "there was no time to look for shadows from here on"
                yield Problem(*where, message, severity="warning")
                return
            for text in samples:
                if (winner := patterns.first_match(text).capability) not in (None, entry.id):
                    what = "this pattern" if place[0] == "patterns" else "this anchor"
                    message = f"a pattern of '{winner}' shadows {what} of '{entry.id}'"
                    fix = f"It takes {quoted(text)}. Narrow it, or change the order."
                    yield Problem(*where, message, fix, "warning")
                    break


def find_shadowed_flows(merged: MergedRegistry) -> Iterator[Problem]:
    """Yield a warning for each of a flow's anchors that another capability's pattern takes."""
    enabled = merged.registry.enabled
    patterns = PatternMatcher(enabled.values())
    for name, flow in merged.flows.capabilities.items():
        for index, anchor in enumerate(flow.anchors if name in enabled else ()):
            if (winner := patterns.first_match(anchor).capability) not in (None, name):
                document = read_file(merged.flows.paths[name]).document
                message = f"a pattern of '{winner}' shadows this anchor of '{name}'"
                fix = "Narrow the pattern in capabilities.yaml, or reword the anchor."
                yield Problem(
                    document.file, document.line(("anchors", index)), message, fix, "warning"
                )


def _samples(source: str) -> list[str]:
    """Return a few texts that the pattern matches."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        texts = _expand(parse_tree(source))
        return [text for text in texts if compile_cached(source).search(text.strip(), timeout=0.05)]
    return []


def _expand(nodes: Any) -> list[str]:
    options = product(*(_expand_node(kind.name, detail) for kind, detail in nodes))
    return list(dict.fromkeys(map("".join, islice(options, _SAMPLES))))


def _expand_node(kind: str, detail: Any) -> list[str]:
    if kind == "LITERAL":
        return [chr(detail)]
    if kind == "RANGE":
        return [chr(detail[0])]
    if kind == "IN":
        return _expand_node(detail[0][0].name, detail[0][1])
    if kind == "BRANCH":
        return [text for branch in detail[1] for text in _expand(branch)]
    if kind == "SUBPATTERN":
        return _expand(detail[-1])
    if kind.endswith("_REPEAT"):
        minimum, _, inner = detail
        return [text * times for times in (minimum or 1, minimum) for text in _expand(inner)]
    if kind == "CATEGORY":
        return [_CATEGORY_SAMPLES.get(detail.name, "x")]
    return ["x" if kind in ("ANY", "NEGATE", "NOT_LITERAL") else ""]
