"""Every event in words, those that are too slight for a line of progress included."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cerebrum.cli import describing

if TYPE_CHECKING:
    from cerebrum.payloads.events import Event


def entry(event: Event) -> str:
    words = describing.line(event) or describing.placed(event, _detail(event.type, event.data))
    return f"{event.seq:>4}  {event.ts.astimezone():%H:%M:%S}  {event.type:<18}  {words}".rstrip()


def _detail(kind: str, data: dict[str, Any]) -> str:
    match kind:
        case "scenario_started":
            scenario = f"{data['scenario']['id']} {data['scenario']['version']}"
            limit = describing.dollars(data["budget"]["max_cost_usd"])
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
        case "ask_user":
            return str(data["question"])
        case "budget_exceeded":
            return str(data["message"])
        case "scenario_finished":
            return str(data["status"])
        case "scenario_failed":
            return f"{data['error']['code']}: {data['error']['message']}"
        case "final":
            cost = describing.dollars(data["cost_usd"])
            return f"{data['status']}: {cost}, {data['tokens']:,} tokens"
    return ""
