"""What all workers know about each model's traffic: quotas, rests, pace and provider health.

It fails open: with Redis out of reach every call goes through. So it never guards money.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
import time
from dataclasses import dataclass, field
from typing import Any

from redis import RedisError
from redis.asyncio import Redis
from redis.commands.core import AsyncScript

from cerebrum.models.entries import Model, Provider, Quota
from cerebrum.payloads.steps import CallFailure, Deferral
from cerebrum.policy.fallback import Standing
from cerebrum.store.pacing import CLOCK, Pacing

_log = logging.getLogger(__name__)
_OUTAGE_S = 2
# A model with no quota that was just found healthy is taken to be so for this long.
_HEALTHY_S = 0.25
_UNHEALTHY = ("unavailable", "stream_cut", "timeout")
_PACE = slice(4, None)

# Keys: the model's calls scored by time, their tokens, its rest, its provider's health, and the
# keys of its pace. Time is Redis's own, so that workers' clocks need not agree. A failure counts
# half as much after each minute.
_COMMON = """
local calls, sizes, rest, health, pace = unpack(KEYS)
local ticket, tokens = ARGV[1], tonumber(ARGV[2])
local stored = redis.call('HMGET', health, 'failures', 'at')
local failures = stored[1] and stored[1] * 0.5 ^ ((now - stored[2]) / 60) or 0
"""

# Windows slide, so the quota holds however the provider aligns its own.
_ADMIT = """
local resting = redis.call('PTTL', rest)
if resting > 0 then return {'rate_limited', resting} end
if ARGV[3] == '1' and failures > 2.5 then return {'unhealthy', 0} end
if ARGV[4] == '1' and redis.call('EXISTS', pace) == 1 then return {'paced', 0} end
local wait, keep = 0, 0
redis.call('ZREM', calls, ticket)
for i = 5, #ARGV, 3 do
    local span = tonumber(ARGV[i])
    local most_calls, most_tokens = tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
    keep = span
    if most_calls > 0 then
        local nth = redis.call('ZREVRANGE', calls, most_calls - 1, most_calls - 1, 'WITHSCORES')
        if nth[2] then wait = math.max(wait, nth[2] + span - now) end
    end
    if most_tokens > 0 then
        local recent = redis.call('ZREVRANGEBYSCORE', calls, '+inf', now - span, 'WITHSCORES')
        local used, look_again = tokens, span
        for j = 1, #recent, 2 do
            -- A call in flight is stored as minus its worst case, and may soon take up less.
            -- One that was lost never will, so the looks grow further apart.
            local size = tonumber(redis.call('HGET', sizes, recent[j]) or 0)
            used = used + math.abs(size)
            if size < 0 then look_again = math.min(look_again, 1 + now - recent[j + 1]) end
            if used > most_tokens and size ~= 0 then
                wait = math.max(wait, math.min(recent[j + 1] + span - now, look_again))
                break
            end
        end
    end
end
if wait > 0 then return {'quota', math.ceil(wait * 1000)} end
if keep > 0 then
    for _, old in ipairs(redis.call('ZRANGEBYSCORE', calls, '-inf', now - keep)) do
        redis.call('ZREM', calls, old)
        redis.call('HDEL', sizes, old)
    end
    redis.call('ZADD', calls, now, ticket)
    redis.call('HSET', sizes, ticket, -tokens)
    redis.call('EXPIRE', calls, 2 * keep)
    redis.call('EXPIRE', sizes, 2 * keep)
end
return {failures > 0 and 'recovering' or 'healthy', 0}
"""

_REPORT = """
local admitted = redis.call('ZSCORE', calls, ticket)
if admitted then
    -- The provider counted the call when it arrived, which was a little after it was admitted.
    redis.call('ZADD', calls, math.min(now, admitted + 5), ticket)
    redis.call('HSET', sizes, ticket, tokens)
end
if ARGV[3] == 'answered' then redis.call('DEL', health) end
if ARGV[3] == 'failed' then
    redis.call('HSET', health, 'failures', math.min(failures + 1, 5), 'at', now)
    redis.call('EXPIRE', health, 600)
end
if tonumber(ARGV[4]) > math.max(0, redis.call('PTTL', rest)) then
    redis.call('SET', rest, 1, 'PX', ARGV[4])
end
"""


@dataclass(frozen=True)
class Ticket:
    """Leave to make one call."""

    name: str
    keys: list[str]
    watched: bool
    """Whether a plain answer is news: for a quota, or for a provider that has been failing."""
    paced: bool = False
    issued_at: float = field(default_factory=time.monotonic)


class Traffic:
    def __init__(self, redis: Redis) -> None:
        self._admit = redis.register_script(CLOCK + _COMMON + _ADMIT)
        self._report = redis.register_script(CLOCK + _COMMON + _REPORT)
        self._pacing = Pacing(redis, self._run)
        self._out_until = 0.0
        self._healthy_until: dict[str, float] = {}

    async def admit(
        self, provider: Provider, model: Model, name: str, tokens: int, standing: Standing
    ) -> Ticket | Deferral:
        """Count a call of up to `tokens` against the model's quota, or say why it must wait."""
        quota, keys = model.quota or Quota(), _keys(provider, model)
        if tokens > (quota.fewest_tokens or tokens) and not standing.last_resort:
            return Deferral(reason="quota_too_small", wait_s=0)
        if standing.only_look:
            turn = await self._pacing.take(keys[_PACE], name, -1)
            return Deferral(reason="rate_limited", wait_s=0, answered_s_ago=turn.answered_s_ago)
        asked_at, healthy_until = time.monotonic(), self._healthy_until
        if model.quota is None and asked_at < healthy_until.get(keys[0], 0):
            return Ticket(name, keys, watched=False)

        async def ask(minds_pace: bool) -> Any:
            args = [name, tokens, int(standing.may_demote), int(minds_pace), *_windows(quota)]
            return await self._run(self._admit, keys, args) or (b"healthy", 0)

        word, wait_ms = await ask(standing.queue_s is not None)
        if paced := word == b"paced":
            if deferral := await self._take_turn(keys[_PACE], name, standing.queue_s or 0):
                return deferral
            word, wait_ms = await ask(False)
        elif word == b"healthy" and standing.queue_s is not None:
            healthy_until[keys[0]] = asked_at + _HEALTHY_S
        if word in (b"healthy", b"recovering"):
            watched = model.quota is not None or word == b"recovering"
            return Ticket(name, keys, watched, paced)
        answered_s_ago = None
        if word == b"rate_limited":
            answered_s_ago = (await self._pacing.take(keys[_PACE], name, -1)).answered_s_ago
        return Deferral(reason=word.decode(), wait_s=wait_ms / 1000, answered_s_ago=answered_s_ago)

    async def _take_turn(self, keys: list[str], name: str, queue_s: float) -> Deferral | None:
        """Wait here for a turn that is seconds away, as a durable timer is too coarse for that."""
        leaves_at = time.monotonic() + queue_s
        while True:
            turn = await self._pacing.take(keys, name, max(0.0, leaves_at - time.monotonic()))
            if turn.word == "go":
                return None
            if turn.word == "later":
                return Deferral(
                    reason="rate_limited", wait_s=turn.wait_s, answered_s_ago=turn.answered_s_ago
                )
            await asyncio.sleep(turn.wait_s)

    async def report(self, ticket: Ticket, tokens: int, failure: CallFailure | None) -> None:
        if failure and failure.fault == "rate_limited":
            self._healthy_until = {}
            await self._pacing.refused(ticket.keys[_PACE], time.monotonic() - ticket.issued_at)
        elif failure is None and ticket.paced:
            await self._pacing.answered(ticket.keys[_PACE])
        if failure is None and not ticket.watched:
            return
        outcome = "answered" if failure is None else "failed" * (failure.fault in _UNHEALTHY)
        rest_s = failure.retry_after_s if failure and failure.fault == "rate_limited" else None
        await self._run(
            self._report, ticket.keys, [ticket.name, tokens, outcome, int(1000 * (rest_s or 0))]
        )
        if failure:
            # A new one, so that an `admit` still under way cannot put back what it heard before.
            self._healthy_until = {}

    async def _run(self, script: AsyncScript, keys: list[str], args: list[Any]) -> Any:
        if time.monotonic() < self._out_until:
            return None
        try:
            return await script(keys=keys, args=args)
        except RedisError as error:
            if time.monotonic() > self._out_until + 60:
                _log.warning("Quotas are not enforced until Redis is back: %s", error)
            self._out_until = time.monotonic() + _OUTAGE_S
            return None


def _keys(provider: Provider, model: Model) -> list[str]:
    # A provider pointed at another address starts with a clean slate.
    address = hashlib.sha256((provider.base_url or "").encode()).hexdigest()[:8]
    prefix = f"cerebrum:traffic:{{{model.provider}:{address}}}"
    own = (f"{prefix}:{kind}:{model.wire_name}" for kind in ("calls", "tokens", "rest"))
    pace = (f"{prefix}:{kind}:{model.wire_name}" for kind in ("pace", "queued", "away"))
    return [*own, f"{prefix}:health", *pace]


def _windows(quota: Quota) -> list[int]:
    """Seconds, requests and tokens for each limited window, the longest last. 0 is no limit."""
    windows = (
        (60, quota.requests_per_minute or 0, quota.tokens_per_minute or 0),
        (86_400, quota.requests_per_day or 0, quota.tokens_per_day or 0),
    )
    return [number for window in windows if any(window[1:]) for number in window]
