"""Printing a `brain` job's output: what it understood, and its reply."""

import sys
from datetime import UTC, datetime
from typing import Any

from cerebrum.cli import formats, output
from cerebrum.util.text import clip
from cerebrum.util.values import as_text, pretty

_CELL_CHARS = 100
_TABLES = ("rows", "caps")
_EMPTY: tuple[object, ...] = (None, "", [], {})


def print_brain_reply(brain_output: dict[str, Any]) -> None:
    reply, decision = brain_output["reply"], brain_output["decision"]
    if understood := brain_output.get("understood"):
        output.note(f"Understood: {understood}")
    if (
        sys.stdout.isatty()
        and isinstance(reply, dict)
        and understood
        and reply.get("understood") == understood
    ):
        _print_for_a_person(reply)
    else:
        output.echo(pretty(reply))
    errors = [decision["error"]["message"]] if decision["error"] else []
    for warning in (*decision["warnings"], *errors):
        output.warn(warning)
    if decision["decision_id"]:
        output.note(f"decision: {decision['decision_id']}")


def _print_for_a_person(result: dict[str, Any]) -> None:
    """Print the result of one of Cerebrum's own operations, leaving out what is empty."""
    if "explanation" in result:  # It says all that the other fields do.
        output.echo(result["explanation"])
        return
    for name, value in result.items():
        if name in _TABLES and value:
            columns = [key for key in value[0] if any(row[key] not in _EMPTY for row in value)]
            rows = ([_cell(key, row[key]) for key in columns] for row in value)
            output.table([key.upper() for key in columns], rows)
        elif name in _TABLES:
            output.echo(
                result.get("note") or f"There are {'none' if name == 'rows' else 'no caps'}."
            )
        elif name == "truncated" and value:
            output.echo("There is more than is shown.")
        elif name not in ("understood", "note", "truncated") and value not in _EMPTY:
            output.echo(f"{name}: {_text(name, value)}")


def _cell(name: str, value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(map(as_text, value))
    return "" if value is None else clip(" ".join(_text(name, value).split()), _CELL_CHARS)


def _text(name: str, value: object) -> str:
    if name.endswith("_usd") and isinstance(value, int | float):
        return formats.dollars(value)
    if name.endswith(("_at", "_run")) and isinstance(value, str):
        return f"{datetime.fromisoformat(value).astimezone(UTC):%F %T} UTC"
    if name == "error" and isinstance(value, dict):
        return f"{value['message']} ({value['code']})"
    return pretty(value)
