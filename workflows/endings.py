"""The ways out of a run, other than success."""

from __future__ import annotations

from cerebrum.payloads.events import BudgetExceeded
from cerebrum.payloads.job import Fault, Status
from cerebrum.policy.ledger import NOTHING, Amount, Ledger, binding_limit

_STATUS_OF: dict[str, Status] = {
    "rejected": "rejected",
    "budget_exceeded": "budget_exceeded",
    "cancelled": "cancelled",
}


class JobEnd(Exception):
    """Ends the whole job. Unlike a `CerebrumError`, no level's `on_fail` can answer it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(code=code, message=message)
        self.status = _STATUS_OF.get(code, "failed")


class HandOver(Exception):
    """History has grown long: the job carries on as a new run."""


class OverBudget(JobEnd):
    def __init__(self, event: BudgetExceeded) -> None:
        super().__init__("budget_exceeded", event.message)
        self.event = event


def out_of_time(limit_s: float) -> OverBudget:
    message = f"max_duration_s: the job has worked for {limit_s:g} s."
    return OverBudget(BudgetExceeded(limit="max_duration_s", message=message))


def out_of_money(ledger: Ledger, need: Amount = NOTHING, level: str | None = None) -> OverBudget:
    limit = binding_limit(need, ledger.limit - ledger.spent)
    spent, whole, needed = (
        f"{amount.tokens:,} tokens" if limit == "max_tokens" else f"${amount.usd:f}"
        for amount in (ledger.spent, ledger.limit, need)
    )
    because = f", and level '{level}' may need {needed}" if level else ""
    message = f"{limit}: the job has used {spent} of {whole}{because}."
    return OverBudget(BudgetExceeded(limit=limit, message=message))
