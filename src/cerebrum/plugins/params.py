"""Validation of a plugin's `params`."""

from collections.abc import Mapping
from typing import Any

from cerebrum.util.values import preview

_TYPES: dict[type, str] = {str: "a string", list: "a list", bool: "true or false"}


def param_problems(params: Mapping[str, Any], **known: type) -> list[str]:
    """Return one message for each param that is unknown or has the wrong type."""
    problems = []
    for key, value in params.items():
        if key not in known:
            fix = f"use only `{'`, `'.join(known)}`" if known else "there are none"
            problems.append(f"unknown param {preview(key)}; {fix}")
        elif not isinstance(value, known[key]):
            problems.append(f"the param `{key}` must be {_TYPES[known[key]]}, not {preview(value)}")
    return problems


def raise_if_any(problems: list[str]) -> None:
    if problems:
        raise ValueError("; ".join(problems))
