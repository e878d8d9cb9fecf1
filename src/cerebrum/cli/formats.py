"""Text for the terminal that describes events, gates and job results."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cerebrum.util.text import clip

if TYPE_CHECKING:
    from cerebrum.payloads.event import Event
    from cerebrum.payloads.files import JobFile
    from cerebrum.payloads.job import Gate, JobResult

_MAX_LINE_CHARS = 300


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if amount >= 0.001 or not amount else f"${amount:.6f}"


def branch_hint(result: JobResult) -> str | None:
    """Return which branch has the job's work and how to export it, if it has a workspace."""
    if (workspace := result.workspace) is None:
        return None
    if workspace.pull_request_url:
        return f"Pull request: {workspace.pull_request_url} (branch {workspace.branch})"
    if workspace.commit == workspace.base:
        return f"Branch {workspace.branch} has no new commits."
    job = f"{'-- ' * result.job_id.startswith('-')}{shlex.quote(result.job_id)}"
    return f"The work is on branch {workspace.branch}. Get it with: cerebrum export {job} DIR"


def file_line(file: JobFile) -> str:
    return f"{file.name} ({file.media_type}, {file.bytes:,} bytes)"


def labels_text(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def status_label(name: str, warnings: Sequence[object]) -> str:
    return f"{name}, with warnings" if warnings and name == "succeeded" else name


def warning_lines(result: JobResult) -> list[str]:
    """Return a line for each of the job's warnings, and for each outage or wait that delays it."""
    warnings = [f"warning ({warning.code}): {warning.message}" for warning in result.warnings]
    return warnings + [f"waiting: {outage}" for outage in result.waiting_for]


def progress_line(event: Event) -> str | None:
    """Return one line of progress, or None for a minor event."""
    text = _progress_text(event.type, event.data)
    return None if text is None else _one_line(event, text)


def _one_line(event: Event, text: str) -> str:
    """Join the text into one line, prefixed with the event's level."""
    indexes = "".join(f"[{index}]" for index in event.indexes)
    prefix = f"{event.level_id}{indexes}: " if event.level_id else ""
    parts = (" ".join(part.split()) for part in text.splitlines())
    return prefix + clip(" | ".join(filter(None, parts)), _MAX_LINE_CHARS)


def _progress_text(kind: str, data: dict[str, Any]) -> str | None:
    match kind:
        case "node_finished" if data["sources"] or data["retrieval_degraded"]:
            failed = ", ".join(data["retrieval_failures"])
            degraded = f"retrieval degraded ({failed}). " if failed else ""
            return f"context: {degraded}{', '.join(data['sources'])}"
        case "level_finished" if why := data.get("skipped"):
            return "skipped" if why == "when" else "skipped, as a level that it depends on failed"
        case "level_finished" if data.get("reused"):
            return "reused"
        case "level_started":
            repeats = [f"{key} {data[key]}" for key in ("visit", "attempt") if data[key] > 1]
            return ", ".join(["started", *repeats])
        case "routing_decision" if data["note"]:
            return str(data["note"])
        case "budget_consumed":
            cost = dollars(data["cost_usd"]) + (" (estimated)" if data["estimated"] else "")
            total = dollars(data["total_cost_usd"])
            model = data["model"] or "sub-job"
            return f"{model}, {data['tokens']:,} tokens, {cost} ({total} so far)"
        case "verifier_finished" if data["rubric"] and data["status"] == "pass":
            return f"verifier {data['verifier']}: pass, score {data['score']:g}"
        case "verifier_finished" if data["status"] != "pass":
            return f"verifier {data['verifier']}: {data['status']}. {data['message']}"
        case "level_finished":
            error = data["error"]
            by_verifier = not error or error["code"].startswith("verifier_")
            failures = (data.get("children") or {}).get("failed")
            if failures and not error:
                return (
                    f"{data['verdict']}, and {failures:,} of {data['children']['total']:,} failed"
                )
            return str(data["verdict"]) + ("" if by_verifier else f": {error['message']}")
        case "level_retried":
            model = f", on {data['next_model']}" if "next_model" in data else ""
            return f"retry {data['retry']}, from {data['retry_from']}{model}"
        case "level_escalated" if lifted := data.get("lifted"):
            tiers = ", ".join(f"{name} to {tier}" for name, tier in lifted.items())
            return f"escalated to {data['to']}, lifting {tiers}"
        case "level_escalated":
            stronger = ", on a stronger tier" if data["stronger_tier"] else ""
            return f"escalated to {data['to']}{stronger}"
        case "model_fallback":
            return f"using {data['to']} instead of {data['from']}: {data['message']}"
        case "outage_wait":
            outages = "; ".join(data["waiting_for"])
            return f"waiting: {outages}" if outages else "going on"
        case "wait_started":
            return str(data["description"])
        case "wait_finished" if data["timed_out"]:
            return "timed out"
        case "event_received":
            return f"received the event {data['name']}"
        case "event_refused":
            return f"an event was refused: {data['message']}"
        case "turn_waiting":
            return f"waiting: {data['waiting_for'][0]}"
        case "turn_started":
            is_ignored = data["history_turns"] and not data["reads_history"]
            note = ". No level has `history: true`, so no model sees the earlier ones"
            return f"turn {data['number']} of the session{note if is_ignored else ''}"
        case "cap_warning":
            return f"warning: {data['message']}"
        case "history_cut":
            return f"left out the oldest {data['left_out']:,} turns to fit the {data['reason']}"
        case "file_created":
            return f"{data['change']} {data['path']}"
        case "pull_request_opened":
            return f"pushed {data['branch']}: {data['url']}"
        case "vercel_deployed":
            return f"deployment {data['state']}" + (f": {data['url']}" if data["url"] else "")
        case "approval_decided":
            by = " at the timeout" if data["timed_out"] else f" by {data['by']}" * bool(data["by"])
            by += " in the earlier job" * bool(data.get("reused"))
            return f"{data['decision']}{by}" + f": {data['comment']}" * bool(data["comment"])
        case "effect_simulated":
            return str(data["message"])
        case "decision_refused":
            return f"a decision was refused: {data['message']}"
    return None


def gate_text(gate: Gate) -> str:
    from cerebrum.policy.gate_text import readable_question

    role = f", for {gate.approver_role}" if gate.approver_role else ""
    options = f"\nOptions: {', '.join(gate.options)}" if gate.options else ""
    quoted = "\n".join(f"  | {line}".rstrip() for line in readable_question(gate).splitlines())
    if gate.form is not None:
        from cerebrum.cli.gate_forms import form_text

        quoted += f"\n{form_text(gate.form, gate.values or {})}"
    return f"Gate {gate.gate_id}{role}:\n{quoted}{options}"


def how_to_decide(job_id: str, gate: Gate) -> str:
    target = f"--gate {shlex.quote(gate.gate_id)} {'-- ' * job_id.startswith('-')}"
    target += shlex.quote(job_id)
    target = "[--value K=V] " * (gate.form is not None) + target
    if gate.kind == "question" or gate.options:
        return f"Decide with: cerebrum answer {target} TEXT (or reject)"
    return f"Decide with: cerebrum approve {target} (or reject{', or answer' * gate.takes_answers})"


def audit_line(event: Event) -> str:
    """Return a line for any event, including those that `progress_line` leaves out."""
    text = progress_line(event) or _one_line(event, _detail_text(event.type, event.data))
    return f"{event.seq:>4}  {event.ts.astimezone():%H:%M:%S}  {event.type:<18}  {text}".rstrip()


def _detail_text(kind: str, data: dict[str, Any]) -> str:
    match kind:
        case "scenario_started":
            scenario = f"{data['scenario']['id']} {data['scenario']['version']}"
            limit = dollars(data["budget"]["max_cost_usd"])
            return f"{scenario}, tenant {data['tenant']}, compute {data['compute']}, up to {limit}"
        case "node_finished":
            return "context: nothing to add"
        case "routing_decision":
            return f"{data['band']} band: {', '.join(data['candidates'])}"
        case "verifier_started":
            return f"verifier {data['verifier']}"
        case "verifier_finished":
            return f"verifier {data['verifier']}: {data['status']}"
        case "gate_decision":
            return f"on to {data['to']}" + (f", as {data['when']}" if data["when"] else "")
        case "approval_requested":
            return f"gate {data['gate_id']}: {data['prompt']}"
        case "wait_finished":
            return "withdrawn" if data["withdrawn"] else "the wait is over"
        case "ask_user":
            return str(data["question"])
        case "budget_exceeded":
            return str(data["message"])
        case "scenario_finished":
            return str(data["status"])
        case "scenario_failed":
            return f"{data['error']['code']}: {data['error']['message']}"
        case "final":
            cost = dollars(data["cost_usd"])
            return f"{data['status']}: {cost}, {data['tokens']:,} tokens"
    return ""
