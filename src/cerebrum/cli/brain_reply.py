"""Printing a `brain` job's output: what it understood, and its reply."""

import sys
from typing import Any

from cerebrum.cli import output
from cerebrum.util.text import clip
from cerebrum.util.values import as_text, pretty

_CELL_CHARS = 100


def print_brain_reply(brain_output: dict[str, Any]) -> None:
    reply, decision = brain_output["reply"], brain_output["decision"]
    if understood := brain_output.get("understood"):
        output.note(f"Understood: {understood}")
    if sys.stdout.isatty() and isinstance(reply, dict) and reply.get("understood") == understood:
        _print_for_a_person(reply)
    else:
        output.echo(pretty(reply))
    errors = [decision["error"]["message"]] if decision["error"] else []
    for warning in (*decision["warnings"], *errors):
        output.warn(warning)
    if decision["decision_id"]:
        output.note(f"decision: {decision['decision_id']}")


def _print_for_a_person(result: dict[str, Any]) -> None:
    """Print the result of one of Cerebrum's own operations."""
    if rows := result.get("rows"):
        output.table([name.upper() for name in rows[0]], ([*map(_cell, r.values())] for r in rows))
    elif rows is not None:
        output.echo("There are none.")
    for name, value in result.items():
        if name not in ("understood", "rows") and not (name == "truncated" and not value):
            output.echo(f"{name}: {pretty(value)}")


def _cell(value: object) -> str:
    return "" if value is None else clip(" ".join(as_text(value).split()), _CELL_CHARS)
