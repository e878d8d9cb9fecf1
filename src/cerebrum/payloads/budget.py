"""Amounts of money and tokens, and a job's ledger of them."""

from __future__ import annotations

from decimal import Decimal

from pydantic import BaseModel

from cerebrum.spec.scenario import Budget

MICRO = 1_000_000


class Amount(BaseModel, frozen=True):
    micro_usd: int = 0
    tokens: int = 0

    @classmethod
    def of(cls, budget: Budget) -> Amount:
        micro_usd = int(Decimal(repr(budget.max_cost_usd)) * MICRO)
        return cls(micro_usd=micro_usd, tokens=budget.max_tokens)

    @property
    def usd(self) -> float:
        return self.micro_usd / MICRO

    def __add__(self, other: Amount) -> Amount:
        return Amount(micro_usd=self.micro_usd + other.micro_usd, tokens=self.tokens + other.tokens)

    def __sub__(self, other: Amount) -> Amount:
        return Amount(micro_usd=self.micro_usd - other.micro_usd, tokens=self.tokens - other.tokens)

    def __floordiv__(self, parts: int) -> Amount:
        return Amount(micro_usd=self.micro_usd // parts, tokens=self.tokens // parts)

    def within(self, other: Amount) -> bool:
        return self.micro_usd <= other.micro_usd and self.tokens <= other.tokens

    def at_most(self, other: Amount) -> Amount:
        return Amount(
            micro_usd=min(self.micro_usd, other.micro_usd), tokens=min(self.tokens, other.tokens)
        )

    def at_least(self, other: Amount) -> Amount:
        return self + other - self.at_most(other)


ZERO = Amount()


class Ledger(BaseModel):
    limit: Amount
    spent: Amount = ZERO
    reserved: Amount = ZERO
    holds: int = 0

    @property
    def free(self) -> Amount:
        return self.limit - self.spent - self.reserved

    def fits(self, want: Amount) -> bool:
        """Whether `want` is free. Builds no Amount, as each waiting call asks after every event."""
        limit, spent, reserved = self.limit, self.spent, self.reserved
        return (
            want.micro_usd + spent.micro_usd + reserved.micro_usd <= limit.micro_usd
            and want.tokens + spent.tokens + reserved.tokens <= limit.tokens
        )

    def reserve(self, want: Amount, width: int) -> Amount:
        """Reserve `want`, or as much of it as is free.

        A prompt's size is known only once it is rendered, so the reservation is rounded up to a
        fair share among `width` parallel calls, which nearly always covers it.
        """
        share = (self.limit - self.spent) // width
        held = want.at_least(share).at_most(self.free).at_least(ZERO)
        self.reserved += held
        self.holds += 1
        return held

    def release(self, held: Amount) -> None:
        self.reserved -= held
        self.holds -= 1
