"""The token usage of a call, and its cost in whole micro-dollars, rounded up.

A rate in USD per million tokens is also micro-dollars per token.
"""

import math
from fractions import Fraction
from functools import lru_cache

from pydantic import BaseModel, Field

from cerebrum.catalog.entries import Price, TokenRates
from cerebrum.util.values import is_empty, is_none

USUAL_SURCHARGES = {"priority": 2.0, "fast": 2.0, "us": 1.1}
"""The factors of OpenAI's tiers and Anthropic's regions, for a price that does not list them."""


class Usage(BaseModel, frozen=True):
    """Each token is in exactly one of the first four counts."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    """The part of `output` that was reasoning."""
    surcharge: str | None = Field(None, exclude_if=is_none)
    """The service tier or region that the call was billed in, if it costs more than the usual."""
    is_bound: bool = Field(False, exclude_if=is_empty)
    """The provider reported no counts, and these are the most that they can have been."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output


def cost(price: Price, usage: Usage) -> int:
    rates = _applicable_rates(price, usage.prompt)[-1]
    fresh, cache_read, cache_write = _input_rates(rates)
    listed = (
        usage.input * fresh
        + usage.cache_read * cache_read
        + usage.cache_write * cache_write
        + usage.output * _exact(rates.output)
    )
    factor = (USUAL_SURCHARGES | price.surcharges).get(usage.surcharge or "", 1.0)
    return math.ceil(listed * _exact(factor))


def worst_case(price: Price, input_tokens: int, output_tokens: int) -> int:
    """Return the most that a call within these bounds can cost, whatever the provider caches."""
    listed = max(
        input_tokens * max(_input_rates(rates)) + output_tokens * _exact(rates.output)
        for rates in _applicable_rates(price, input_tokens)
    )
    return math.ceil(listed * _exact(max(price.surcharges.values(), default=1.0)))


def _applicable_rates(price: Price, prompt_tokens: int) -> list[TokenRates]:
    """Return the rates for prompts up to this long, in order of prompt length."""
    passed = (step for step in price.steps if prompt_tokens > step.above_tokens)
    return [price, *sorted(passed, key=lambda step: step.above_tokens)]


def _input_rates(rates: TokenRates) -> list[Fraction]:
    listed = (rates.input, rates.cache_read, rates.cache_write)
    return [_exact(rates.input if rate is None else rate) for rate in listed]


@lru_cache(maxsize=1024)
def _exact(rate: float) -> Fraction:
    """Return the decimal written in the catalog, not the nearest binary fraction."""
    return Fraction(repr(rate))
