"""The pace at which all workers send to a model that has answered 429.

Nothing is known of the provider's limit, which may be a window, a bucket or a number of calls at
once. Calls go a `gap` apart. A refusal stops them, and single probes follow at growing intervals.
When one is admitted, the gap becomes that of the rate admitted since the previous stop, and then
shrinks with each call until the next refusal. A call counts as admitted unless it is refused,
because an answer can take minutes.
"""

from __future__ import annotations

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

# Keys: the pace, the callers that wait in their activity, and those that were told to come back.
_STATE = """
local key, queued, away = unpack(KEYS)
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
local is_news = now - took >= pace.probed - 0.001
if is_news then pace.sent = math.max(0, pace.sent - 1) end
if is_news and pace.phase ~= STOPPED then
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
local function reply(word, seconds)
    return {word, math.ceil(seconds * 1000), pace.answered and (now - pace.answered) * 1000 or -1}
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

for _, set in ipairs({queued, away}) do redis.call('ZREMRANGEBYSCORE', set, '-inf', now) end
local ahead = redis.call('ZRANK', queued, caller) or redis.call('ZCARD', queued)
local wait = pace.next - now + ahead * pace.gap
if wait <= may_wait then
    redis.call('ZADD', queued, 'NX', now + may_wait, caller)
    redis.call('EXPIRE', queued, 60)
    return reply('queued', math.min(wait, pace.next - now + ahead * pace.gap / 2))
end
redis.call('ZREM', queued, caller)
-- However many callers there are, they come back at about twice the pace, and 40 a second at most.
local crowd = redis.call('ZCARD', away)
local spread = math.min(crowd * math.max(pace.gap, 0.1), math.max(20, crowd / 20))
wait = pace.next - now + chance * spread
redis.call('ZADD', away, now + wait, caller)
redis.call('EXPIRE', away, 3600)
return reply('later', wait)
"""


@dataclass(frozen=True)
class Turn:
    """`go` now; `queued`, ask again after `wait_s`; or `later`, leave and return after it."""

    word: str
    wait_s: float
    answered_s_ago: float | None


class Pacing:
    """`keys` are the three that the scripts name. Tests replace `clock`, to simulate minutes."""

    def __init__(self, redis: Redis, run: RunScript, clock: str = CLOCK) -> None:
        self._run = run
        self._take, self._refused, self._answered = (
            redis.register_script(clock + _STATE + body) for body in (_TAKE, _REFUSED, _ANSWERED)
        )

    async def take(self, keys: list[str], caller: str, may_wait_s: float) -> Turn:
        """Take a turn to send. With a negative `may_wait_s`, only read the state."""
        found = await self._run(self._take, keys, [caller, may_wait_s, random.random()])
        word, wait_ms, answered_ms = found or (b"go", 0, -1)
        return Turn(word.decode(), wait_ms / 1000, None if answered_ms < 0 else answered_ms / 1000)

    async def refused(self, keys: list[str], took_s: float) -> None:
        await self._run(self._refused, keys, [took_s])

    async def answered(self, keys: list[str]) -> None:
        await self._run(self._answered, keys, [])
