"""Events and results in words."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cerebrum.text import clip

if TYPE_CHECKING:
    from cerebrum.payloads.events import Event
    from cerebrum.payloads.job import Fault, JobResult

_LINE_CHARS = 300


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if amount >= 0.001 or not amount else f"${amount:.6f}"


def as_shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def branch(result: JobResult) -> str | None:
    """Where a job's work is, and how to get it."""
    if (workspace := result.workspace) is None:
        return None
    if workspace.commit == workspace.base:
        return f"Branch {workspace.branch} has no new commits."
    job = f"{'-- ' * result.job_id.startswith('-')}{shlex.quote(result.job_id)}"
    return f"The work is on branch {workspace.branch}. Get it with: cerebrum export {job} DIR"


def status(word: str, warnings: Sequence[Fault]) -> str:
    return f"{word}, with warnings" if warnings and word == "succeeded" else word


def cautions(result: JobResult) -> list[str]:
    """A line for each of the job's warnings, and for each outage that it waits out."""
    warnings = [f"warning ({warning.code}): {warning.message}" for warning in result.warnings]
    return warnings + [f"waiting: {outage}" for outage in result.waiting_for]


def line(event: Event) -> str | None:
    """One line of progress, or None for an event that is only detail."""
    words = _words(event.type, event.data)
    return None if words is None else placed(event, words)


def placed(event: Event, words: str) -> str:
    """The words on one line, after the event's level."""
    item = event.data.get("item")
    where = f"{event.level_id}{'' if item is None else f'[{item}]'}: " if event.level_id else ""
    parts = (" ".join(part.split()) for part in words.splitlines())
    return where + clip(" | ".join(filter(None, parts)), _LINE_CHARS)


def _words(kind: str, data: dict[str, Any]) -> str | None:
    match kind:
        case "node_finished" if data["sources"] or data["retrieval_degraded"]:
            failed = ", ".join(data["retrieval_failures"])
            degraded = f"retrieval degraded ({failed}). " if failed else ""
            return f"context: {degraded}{', '.join(data['sources'])}"
        case "level_finished" if data.get("reused"):
            return "reused"
        case "level_started":
            again = (
                f", {count} {data[count]}" for count in ("visit", "attempt") if data[count] > 1
            )
            return "started" + "".join(again)
        case "routing_decision" if data["note"]:
            return str(data["note"])
        case "budget_consumed":
            cost = dollars(data["cost_usd"]) + (" (estimated)" if data["estimated"] else "")
            total = dollars(data["total_cost_usd"])
            return (
                f"{data['model'] or 'sub-job'}, {data['tokens']:,} tokens, {cost} ({total} so far)"
            )
        case "verifier_finished" if data["rubric"] and data["status"] == "pass":
            return f"verifier {data['verifier']}: pass, score {data['score']:g}"
        case "verifier_finished" if data["status"] != "pass":
            return f"verifier {data['verifier']}: {data['status']}. {data['message']}"
        case "level_finished":
            error = data["error"]
            by_verifier = not error or error["code"].startswith("verifier_")
            lost = (data.get("children") or {}).get("failed")
            if lost and not error:
                return f"{data['verdict']}, and {lost:,} of {data['children']['total']:,} failed"
            return str(data["verdict"]) + ("" if by_verifier else f": {error['message']}")
        case "level_retried":
            return f"retry {data['retry']}, from {data['retry_from']}"
        case "level_escalated":
            return f"escalated to {data['to']}" + ", on a stronger tier" * bool(
                data["stronger_tier"]
            )
        case "model_fallback":
            return f"using {data['to']} instead of {data['from']}: {data['message']}"
        case "outage_wait":
            return (
                f"waiting: {'; '.join(data['waiting_for'])}" if data["waiting_for"] else "going on"
            )
        case "file_created":
            return f"{data['change']} {data['path']}"
        case "vercel_deployed":
            return f"deployment {data['state']}" + (f": {data['url']}" if data["url"] else "")
        case "approval_decided":
            by = " at the timeout" if data["timed_out"] else f" by {data['by']}" * bool(data["by"])
            by += " in the earlier job" * bool(data.get("reused"))
            return f"{data['decision']}{by}" + f": {data['comment']}" * bool(data["comment"])
        case "decision_refused":
            return f"a decision was refused: {data['message']}"
    return None
