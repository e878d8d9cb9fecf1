"""Reserving money and tokens for a call, and waiting until they are free."""

from temporalio import workflow

from cerebrum.payloads.budget import ZERO, Amount
from cerebrum.payloads.state.job import JobState
from cerebrum.workflows.budget.timer import DurationTimer
from cerebrum.workflows.errors import budget_exceeded
from cerebrum.workflows.parent_channel import ParentChannel


class Reservations:
    """A job's reservations. A sub-job's limit starts at zero and is what its parent grants."""

    def __init__(self, state: JobState, timer: DurationTimer, parent: ParentChannel | None) -> None:
        self.ledger = state.ledger
        self.budget = Amount.of(state.budget)
        self._timer = timer
        self._parent = parent

    async def reserve(self, want: Amount, width: int) -> Amount:
        """Reserve `want`. Reserve less only if no more is left and no call has yet to settle."""
        ledger = self.ledger
        while not ledger.fits(want) and ledger.holds:
            await workflow.wait_condition(lambda: ledger.fits(want) or not ledger.holds)
        if not ledger.fits(want) and self._parent:
            await self._top_up(self._parent, want)
        return ledger.reserve(want, width)

    def check_overspend(self) -> None:
        """End the job if a provider has billed past its output cap, and so past the budget."""
        if not self.ledger.spent.within(self.budget):
            raise budget_exceeded(self.ledger)

    def return_unspent(self) -> None:
        self.ledger.limit = self.ledger.spent

    async def _top_up(self, parent: ParentChannel, want: Amount) -> None:
        ledger = self.ledger
        self.return_unspent()
        ledger.holds += 1  # Makes other calls wait for this request, not send their own.
        want = want.at_most(self.budget - ledger.spent)
        try:
            with self._timer.working():
                reply = await parent.ask(kind="money", want=want)
        finally:
            ledger.holds -= 1
        ledger.limit = (ledger.spent + (reply.granted or ZERO)).at_most(self.budget)
