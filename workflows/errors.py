"""The exceptions that end a job's run."""

from typing import Self

from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.budget import ZERO, Amount, Ledger
from cerebrum.payloads.job import Fault
from cerebrum.policy.call_budget import binding_limit


class FatalJobError(Exception):
    """Ends the whole job. Unlike a `CerebrumError`, no level's `on_fail` can handle it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message

    @classmethod
    def of(cls, error: Fault | CerebrumError) -> Self:
        return cls(error.code, error.message)


class ContinueAsNew(Exception):
    """Raised when the history is long, so that the job continues as a new run."""


def to_cerebrum_error(error: ActivityError | ApplicationError) -> CerebrumError:
    cause = error.cause if isinstance(error, ActivityError) else error
    if isinstance(cause, ApplicationError):
        return CerebrumError(cause.type or ErrorCode.INTERNAL_ERROR, cause.message)
    return CerebrumError(ErrorCode.INTERNAL_ERROR, str(cause))


def budget_exceeded(ledger: Ledger, need: Amount = ZERO, level: str | None = None) -> FatalJobError:
    limit = binding_limit(need, ledger.limit - ledger.spent)
    spent, whole, needed = (
        f"{amount.tokens:,} tokens" if limit == "max_tokens" else f"${amount.usd:f}"
        for amount in (ledger.spent, ledger.limit, need)
    )
    because = f", and level '{level}' may need {needed}" if level else ""
    message = f"{limit}: the job has used {spent} of {whole}{because}."
    return FatalJobError(ErrorCode.BUDGET_EXCEEDED, message)
