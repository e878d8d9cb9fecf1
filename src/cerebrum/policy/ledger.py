"""Money and tokens: reserved before a call, settled after it."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from cerebrum.models.entries import Model
from cerebrum.models.pricing import worst_case
from cerebrum.spec.scenario import Budget

MICRO = 1_000_000
DEFAULT_OUTPUT_TOKENS = 8_192
_AMPLE_OUTPUT_TOKENS = 2_048
_FEWEST_OUTPUT_TOKENS = 16  # Some providers refuse a lower cap.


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


NOTHING = Amount()


class Ledger(BaseModel):
    limit: Amount
    spent: Amount = NOTHING
    reserved: Amount = NOTHING
    holds: int = 0

    @property
    def free(self) -> Amount:
        return self.limit - self.spent - self.reserved

    def fits(self, want: Amount) -> bool:
        """Every waiting call asks this after every event, so it builds no amounts."""
        limit, spent, reserved = self.limit, self.spent, self.reserved
        return (
            want.micro_usd + spent.micro_usd + reserved.micro_usd <= limit.micro_usd
            and want.tokens + spent.tokens + reserved.tokens <= limit.tokens
        )

    def reserve(self, want: Amount, width: int) -> Amount:
        """Hold `want`, or as much of it as is free.

        A prompt's size is known only once it is rendered, so the hold is rounded up to a fair
        share among `width` parallel steps, which nearly always covers it.
        """
        share = (self.limit - self.spent) // width
        held = want.at_least(share).at_most(self.free).at_least(NOTHING)
        self.reserved += held
        self.holds += 1
        return held

    def release(self, held: Amount) -> None:
        self.reserved -= held
        self.holds -= 1


def reservation(model: Model, input_bound: int, output_cap: int) -> Amount:
    """The most that one call can be billed."""
    micro_usd = worst_case(model.price, input_bound, output_cap)
    return Amount(micro_usd=micro_usd, tokens=input_bound + output_cap)


def output_cap(model: Model, wanted: int | None) -> int:
    # A call is admitted at its worst case, so the usual cap could fill a small quota by itself.
    quota = model.quota.fewest_tokens if model.quota else None
    usual = max(_FEWEST_OUTPUT_TOKENS, quota // 4) if quota else DEFAULT_OUTPUT_TOKENS
    return min(wanted or min(usual, DEFAULT_OUTPUT_TOKENS), model.max_output_tokens)


def fitted_cap(
    model: Model, input_bound: int, wanted: int | None, held: Amount, last_resort: bool
) -> int | None:
    """The output cap to call with, or None if the model is better passed over."""
    full = output_cap(model, wanted)
    if last_resort or reservation(model, input_bound, full).within(held):
        return affordable_cap(model, input_bound, full, held)
    # Half is kept, so that the next model can be paid if this call is lost.
    cap = None if wanted else affordable_cap(model, input_bound, full, held // 2)
    return cap if cap and cap >= _AMPLE_OUTPUT_TOKENS else None


def affordable_cap(model: Model, input_bound: int, cap: int, held: Amount) -> int | None:
    """The largest output cap that `held` covers, if any."""
    low, high = min(_FEWEST_OUTPUT_TOKENS, cap), cap
    if not reservation(model, input_bound, low).within(held):
        return None
    while low < high:
        middle = (low + high + 1) // 2
        if reservation(model, input_bound, middle).within(held):
            low = middle
        else:
            high = middle - 1
    return low


def binding_limit(need: Amount, left: Amount) -> Literal["max_cost_usd", "max_tokens"]:
    return "max_cost_usd" if need.micro_usd > left.micro_usd else "max_tokens"
