"""Waiting for room in the budget."""

from __future__ import annotations

from temporalio import workflow

from cerebrum.payloads.state import JobState
from cerebrum.policy.ledger import NOTHING, Amount
from cerebrum.workflows.clock import Clock
from cerebrum.workflows.uplink import Uplink


class Purse:
    """A sub-job's ledger starts empty, and its limit is what its parent has set aside so far."""

    def __init__(self, state: JobState, clock: Clock, uplink: Uplink | None) -> None:
        self.ledger = state.ledger
        self.budget = Amount.of(state.budget)
        self._clock = clock
        self._uplink = uplink

    async def reserve(self, want: Amount, width: int) -> Amount:
        """Hold `want`. It holds less only if that is all there is, with nothing left to settle."""
        ledger = self.ledger
        while not ledger.fits(want) and ledger.holds:
            await workflow.wait_condition(lambda: ledger.fits(want) or not ledger.holds)
        if not ledger.fits(want) and self._uplink:
            await self._top_up(self._uplink, want)
        return ledger.reserve(want, width)

    def give_back(self) -> None:
        self.ledger.limit = self.ledger.spent

    async def _top_up(self, uplink: Uplink, want: Amount) -> None:
        ledger = self.ledger
        self.give_back()
        ledger.holds += 1  # So that the other steps wait for this request, and make none.
        try:
            with self._clock.working():
                reply = await uplink.ask(
                    kind="money", want=want.at_most(self.budget - ledger.spent)
                )
        finally:
            ledger.holds -= 1
        ledger.limit = (ledger.spent + (reply.granted or NOTHING)).at_most(self.budget)
