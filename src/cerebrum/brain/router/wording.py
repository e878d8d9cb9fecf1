"""Fill in a decision's text: what was understood, or why no capability was chosen."""

from cerebrum.payloads.activities.routing import Decision
from cerebrum.spec.capabilities import Capability
from cerebrum.util.text import clip


def describe_decision(decision: Decision, entry: Capability | None) -> None:
    if entry is None:
        fallback = "Meaning could not be tried." if decision.error else "No capability matches."
        decision.reason = decision.reason or fallback
        return
    if decision.step == 1:
        required = (entry.arguments or {}).get("required", ())
        decision.missing = [name for name in required if name not in decision.arguments]
    given = ", ".join(f"{name}: {clip(value, 80)}" for name, value in decision.arguments.items())
    what = clip(" ".join(entry.description.split()), 200).rstrip(".")
    decision.understood = f"{what} ({given})." if given else f"{what}."
    if decision.missing:
        decision.understood += f" It still needs: {', '.join(decision.missing)}."
