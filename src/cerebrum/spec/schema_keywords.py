"""Schema keywords for which the library's own code could stall a worker on an ordinary reply."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from cerebrum import limits
from cerebrum.spec.regexes import compile_pattern
from cerebrum.values import fingerprint

_Errors = Iterator[ValidationError]


def search(pattern: str, text: str) -> bool:
    """Python's `re` can backtrack for hours, and no other thread runs meanwhile."""
    compiled = compile_pattern(pattern)
    try:
        return bool(compiled.search(text, timeout=limits.PATTERN_SECONDS, concurrent=True))
    except TimeoutError:
        raise TimeoutError(f"the pattern {pattern} takes too long; simplify it") from None


def _unique_items(_: Any, wanted: Any, value: Any, __: Any) -> _Errors:
    """The library compares every pair of objects, which takes minutes on a long list."""
    if wanted and isinstance(value, list) and len(set(map(fingerprint, value))) < len(value):
        yield ValidationError(f"{value!r} has repeated items")


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> _Errors:
    if isinstance(value, str) and not search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: dict[str, Any], value: Any, _: Any) -> _Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, schema in schemas.items():
            if search(pattern, key):
                yield from validator.descend(value[key], schema, path=key, schema_path=pattern)


def _additional_properties(validator: Any, wanted: Any, value: Any, schema: Any) -> _Errors:
    if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
        matched = {key: True for key in value if any(search(p, key) for p in patterns)}
        schema = {"properties": schema.get("properties", {}) | matched}
    usual = Draft202012Validator.VALIDATORS["additionalProperties"]
    yield from usual(validator, wanted, value, schema)


KEYWORDS = {
    "uniqueItems": _unique_items,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
}
