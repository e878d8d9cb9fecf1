"""Plan format 1's rule for a reply with several JSON values: take the likeliest.

Only jobs and fixtures of that format use this, so that they replay unchanged.
"""

import json
import re
from typing import Any

from cerebrum.spec.replies.scanner import JsonSpan, NoJson, candidates, parse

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
        return _parse_likeliest(text)


def _parse_likeliest(text: str) -> Any:
    """Parse the best candidate. It may correct an earlier broken one, but not a later one."""
    ordered = sorted(candidates(text), key=lambda candidate: candidate.introduced)
    ranked = sorted({_group(each): each for each in ordered}.values(), key=_rank, reverse=True)
    reason, broken_at = "The reply holds no JSON.", -1
    for candidate in ranked:
        if candidate.placement < ranked[0].placement or candidate.start < broken_at:
            continue
        try:
            return parse(candidate.body)
        except json.JSONDecodeError as error:
            if broken_at < 0:
                reason = f"The reply's JSON is not valid: {error}."
            broken_at = candidate.start
    raise NoJson(reason)


def _rank(each: JsonSpan) -> tuple[int, bool, bool, int, int]:
    return each.placement, each.own_lines, "{" in each.body, len(each.body), each.start


def _group(each: JsonSpan) -> tuple[int, bool, str | int]:
    """Return a key shared by two attempts at one answer, such as an example and the real one."""
    key = _FIRST_KEY.match(each.body)
    return each.placement, each.own_lines, key[1] if key else each.start
