"""Adaptive pacing, shared by all workers, of the calls to a model that has answered 429.

The provider's limit is unknown: it may be a window, a token bucket or a cap on concurrency. Calls
are sent `gap` seconds apart. A 429 stops them, and single probes follow at growing intervals. Once
a probe is admitted, the gap is set from the rate admitted since the previous stop, and then shrinks
with each call until the next 429. A call counts as admitted unless it gets a 429, because an answer
can take minutes.
"""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from redis.asyncio import Redis
from redis.commands.core import AsyncScript

RunScript = Callable[[AsyncScript, list[str], list[Any]], Awaitable[Any]]

CLOCK = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
"""

# Keys: the pacing state, the callers waiting inside their activity, and the deferred callers.
_STATE = """
local key, queued, deferred = unpack(KEYS)
local pace, stored = {}, redis.call('HGETALL', key)
for i = 1, #stored, 2 do pace[stored[i]] = tonumber(stored[i + 1]) end
local SENDING, STOPPED, PROBING = 0, 1, 2
local function save()
    for name, value in pairs(pace) do
        redis.call('HSET', key, name, string.format('%.6f', value))
    end
end
"""

_REFUSED = """
local took = tonumber(ARGV[1])
if not pace.gap then pace = {gap = 0.05, phase = SENDING, sent = 0, began = now, probed = 0} end
-- Calls that were already under way when the pace last changed say nothing about the new one.
local is_current = now - took >= pace.probed - 0.001
if is_current then pace.sent = math.max(0, pace.sent - 1) end
if is_current and pace.phase ~= STOPPED then
    if pace.phase == SENDING then pace.stopped = now end
    local stopped_for = now - pace.stopped
    local longest = math.min(math.max(3, stopped_for / 12), 15)
    pace.next = now + math.min(math.max(pace.gap / 8, 2 * stopped_for), longest)
    pace.phase, pace.lag = STOPPED, math.min(took, 2)
end
save()
redis.call('EXPIRE', key, 120)
"""

_ANSWERED = """
if pace.gap then redis.call('HSET', key, 'answered', string.format('%.6f', now)) end
"""

_TAKE = """
local caller, may_wait, chance = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
if not pace.gap then return {'go', 0, -1} end
local function reply(action, seconds)
    return {action, math.ceil(seconds * 1000), pace.answered and (now - pace.answered) * 1000 or -1}
end
if may_wait < 0 then return reply('later', 0) end

if now >= pace.next then
    redis.call('ZREM', queued, caller)
    if pace.phase == STOPPED then
        -- One long stop may be an outage and no measure of the rate, so the gap at most triples.
        local measured = (now - pace.began) / math.max(pace.sent, 1)
        pace.trial = math.min(math.max(measured, pace.gap), 3 * pace.gap, 30)
        pace.phase, pace.probed = PROBING, now
        pace.next = now + math.max(pace.trial, 1.5 * pace.lag)
    else
        if pace.phase == PROBING then
            pace.phase, pace.gap, pace.began, pace.sent = SENDING, pace.trial, pace.probed, 1
        end
        -- Slowly at first, to stay near the limit. At most it halves in two seconds.
        pace.gap = pace.gap * math.max(1 - 0.005 * pace.sent, 0.5 ^ (pace.gap / 2), 0.7)
        pace.next = math.max(pace.next, now - 0.02) + pace.gap
    end
    pace.sent = pace.sent + 1
    if pace.gap < 0.001 then redis.call('DEL', key) else save() end
    return reply('go', 0)
end

for _, set in ipairs({queued, deferred}) do redis.call('ZREMRANGEBYSCORE', set, '-inf', now) end
local ahead = redis.call('ZRANK', queued, caller) or redis.call('ZCARD', queued)
local wait = pace.next - now + ahead * pace.gap
if wait <= may_wait then
    redis.call('ZADD', queued, 'NX', now + may_wait, caller)
    redis.call('EXPIRE', queued, 60)
    return reply('queued', math.min(wait, pace.next - now + ahead * pace.gap / 2))
end
redis.call('ZREM', queued, caller)
-- However many callers there are, they come back at about twice the pace, and 40 a second at most.
local backlog = redis.call('ZCARD', deferred)
local spread = math.min(backlog * math.max(pace.gap, 0.1), math.max(20, backlog / 20))
wait = pace.next - now + chance * spread
redis.call('ZADD', deferred, now + wait, caller)
redis.call('EXPIRE', deferred, 3600)
return reply('later', wait)
"""


@dataclass(frozen=True)
class SendTurn:
    """`go`: send now. `queued`: ask again after `wait_s`. `later`: defer the call by `wait_s`."""

    action: str
    wait_s: float
    answered_s_ago: float | None


class Pacer:
    """Runs the pacing scripts on their three `keys`. Tests replace `clock` to simulate time."""

    def __init__(self, redis: Redis, run: RunScript, clock: str = CLOCK) -> None:
        self._run = run
        self._take, self._refused, self._answered = (
            redis.register_script(clock + _STATE + body) for body in (_TAKE, _REFUSED, _ANSWERED)
        )

    async def take(self, keys: list[str], caller: str, may_wait_s: float) -> SendTurn:
        """Take a turn to send. With a negative `may_wait_s`, only read the state."""
        reply = await self._run(self._take, keys, [caller, may_wait_s, random.random()])
        action, wait_ms, answered_ms = reply or (b"go", 0, -1)
        answered_s_ago = None if answered_ms < 0 else answered_ms / 1000
        return SendTurn(action.decode(), wait_ms / 1000, answered_s_ago)

    async def refused(self, keys: list[str], took_s: float) -> None:
        await self._run(self._refused, keys, [took_s])

    async def answered(self, keys: list[str]) -> None:
        await self._run(self._answered, keys, [])
