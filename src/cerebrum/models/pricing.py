"""What a call costs, in whole micro-dollars, rounded up. Workflow code may import this.

A rate in USD per million tokens is also micro-dollars per token.
"""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache

from cerebrum.models.calls import Usage
from cerebrum.models.entries import Price, Rates


def cost(price: Price, usage: Usage) -> int:
    rates = _reachable(price, usage.prompt)[-1]
    fresh, cache_read, cache_write = _input_rates(rates)
    return math.ceil(
        usage.input * fresh
        + usage.cache_read * cache_read
        + usage.cache_write * cache_write
        + usage.output * _exact(rates.output)
    )


def worst_case(price: Price, input_tokens: int, output_tokens: int) -> int:
    """The most that a call within these bounds can cost, whatever the provider caches."""
    return max(
        math.ceil(input_tokens * max(_input_rates(rates)) + output_tokens * _exact(rates.output))
        for rates in _reachable(price, input_tokens)
    )


def _reachable(price: Price, prompt_tokens: int) -> list[Rates]:
    """The rates for prompts up to this long, the longest prompt's last."""
    passed = (step for step in price.steps if prompt_tokens > step.above_tokens)
    return [price, *sorted(passed, key=lambda step: step.above_tokens)]


def _input_rates(rates: Rates) -> list[Fraction]:
    listed = (rates.input, rates.cache_read, rates.cache_write)
    return [_exact(rates.input if rate is None else rate) for rate in listed]


@lru_cache(maxsize=1024)
def _exact(rate: float) -> Fraction:
    """The decimal that the catalog says, not the nearest binary fraction."""
    return Fraction(repr(rate))
