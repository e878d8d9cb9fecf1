"""How plan format 1 reads a reply with several JSON values: it takes the likeliest.

Only jobs and fixtures of that format use this, so that they go the way that they went.
"""

from __future__ import annotations

import json
import re
from typing import Any

from cerebrum.spec.json_scan import Candidate, NoJson, candidates, parse

_FIRST_KEY = re.compile(r'\s*+\{\s*+"([^"]*+)"')


def guess_json(text: str) -> Any:
    if text.startswith("<think>"):
        _, closed, answer = text.partition("</think>")
        if not closed:
            raise NoJson("The reply ends inside <think>, before any JSON.")
        text = answer.strip()
    try:
        return parse(text)
    except json.JSONDecodeError:
        return _likeliest(text)


def _likeliest(text: str) -> Any:
    """A valid value may correct an earlier broken one, but never stands in for a later one."""
    tries = sorted(candidates(text), key=lambda candidate: candidate.introduced)
    ranked = sorted({_shape(each): each for each in tries}.values(), key=_rank, reverse=True)
    reason, broken_at = "The reply holds no JSON.", -1
    for candidate in ranked:
        if candidate.position < ranked[0].position or candidate.start < broken_at:
            continue
        try:
            return parse(candidate.body)
        except json.JSONDecodeError as error:
            if broken_at < 0:
                reason = f"The reply's JSON is not valid: {error}."
            broken_at = candidate.start
    raise NoJson(reason)


def _rank(found: Candidate) -> tuple[int, bool, bool, int, int]:
    return found.position, found.own_lines, "{" in found.body, len(found.body), found.start


def _shape(found: Candidate) -> tuple[int, bool, str | int]:
    """Equal for two tries at one answer, such as an example and then the real thing."""
    key = _FIRST_KEY.match(found.body)
    return found.position, found.own_lines, key[1] if key else found.start
