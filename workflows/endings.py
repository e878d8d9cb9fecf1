"""The ways out of a run, other than success."""

from __future__ import annotations

import re

from cerebrum.payloads.events import BudgetExceeded
from cerebrum.payloads.job import Fault, Status
from cerebrum.policy.ledger import NOTHING, Amount, Ledger, binding_limit

_LIMIT = re.compile(r"(max_cost_usd|max_tokens|max_duration_s): the job has")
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

    def budget_event(self) -> BudgetExceeded | None:
        """The limit is read from the message, which is all that a sub-job passes up."""
        named = _LIMIT.findall(self.fault.message) if self.status == "budget_exceeded" else None
        return BudgetExceeded(limit=named[-1], message=self.fault.message) if named else None


class HandOver(Exception):
    """History has grown long: the job carries on as a new run."""


def out_of_time(limit_s: float, detail: str) -> JobEnd:
    message = f"max_duration_s: the job has worked for {limit_s:g} s.{detail}"
    return JobEnd("budget_exceeded", message)


def out_of_money(ledger: Ledger, need: Amount = NOTHING, level: str | None = None) -> JobEnd:
    limit = binding_limit(need, ledger.limit - ledger.spent)
    spent, whole, needed = (
        f"{amount.tokens:,} tokens" if limit == "max_tokens" else f"${amount.usd:f}"
        for amount in (ledger.spent, ledger.limit, need)
    )
    because = f", and level '{level}' may need {needed}" if level else ""
    message = f"{limit}: the job has used {spent} of {whole}{because}."
    return JobEnd("budget_exceeded", message)
