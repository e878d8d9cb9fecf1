"""The exceptions that end a job's run."""

from __future__ import annotations

import re

from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum.errors import CerebrumError
from cerebrum.payloads.budget import NOTHING, Amount, Ledger
from cerebrum.payloads.events import BudgetExceeded
from cerebrum.payloads.job import Fault, Status
from cerebrum.policy.ledger import binding_limit

_LIMIT = re.compile(r"(max_cost_usd|max_tokens|max_duration_s): the job has")
_STATUS_CODES: tuple[Status, ...] = ("rejected", "budget_exceeded", "cancelled")


class FatalJobError(Exception):
    """Ends the whole job. Unlike a `CerebrumError`, no level's `on_fail` can handle it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(code=code, message=message)
        self.status: Status = code if code in _STATUS_CODES else "failed"

    @classmethod
    def of(cls, error: Fault | CerebrumError) -> FatalJobError:
        return cls(error.code, error.message)

    def budget_event(self) -> BudgetExceeded | None:
        """Return the event for an exceeded limit. A sub-job passes up only the message naming it."""
        named = _LIMIT.findall(self.fault.message) if self.status == "budget_exceeded" else None
        return BudgetExceeded(limit=named[-1], message=self.fault.message) if named else None


class ContinueAsNew(Exception):
    """Raised when the history is long, so that the job continues as a new run."""


def to_cerebrum_error(error: ActivityError | ApplicationError) -> CerebrumError:
    cause = error.cause if isinstance(error, ActivityError) else error
    if isinstance(cause, ApplicationError):
        return CerebrumError(cause.type or "internal_error", cause.message)
    return CerebrumError("internal_error", str(cause))


def budget_exceeded(
    ledger: Ledger, need: Amount = NOTHING, level: str | None = None
) -> FatalJobError:
    limit = binding_limit(need, ledger.limit - ledger.spent)
    spent, whole, needed = (
        f"{amount.tokens:,} tokens" if limit == "max_tokens" else f"${amount.usd:f}"
        for amount in (ledger.spent, ledger.limit, need)
    )
    because = f", and level '{level}' may need {needed}" if level else ""
    message = f"{limit}: the job has used {spent} of {whole}{because}."
    return FatalJobError("budget_exceeded", message)
