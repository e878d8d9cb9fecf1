"""Choosing a call's output cap and effort, and changing them after a cut or an overflow."""

from dataclasses import dataclass

from cerebrum.catalog.effort import effort_for, lower_efforts, reasons
from cerebrum.catalog.entries import Model
from cerebrum.payloads.activities.core import Overflow
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.state.levels import CutHistory
from cerebrum.policy import call_budget
from cerebrum.spec.scenario import Effort, LlmLevel

MIN_ROOM = 4_096
_DEFAULT_ROOM = 8_192
_MAX_ROOM = 32_768
_ROOM: dict[Effort | None, int] = {"low": MIN_ROOM, "high": 16_384, "max": _MAX_ROOM}
_GROWTH = 4
# A cap that is less than this many times the one that was cut is not worth paying for.
_WORTHWHILE = 1.25
_MIN_GUESSED_CAP = 128


@dataclass(frozen=True)
class CallSize:
    cap: int
    effort: Effort | None


class CallSizer:
    """Sizes the sends of one call to one model.

    A cap is the level's allowance for the answer, plus room for reasoning. `history` outlives the
    call, so that later turns and attempts start from what worked. With None, as under plan format
    1, no room is given.
    """

    def __init__(self, model: Model, level: LlmLevel, history: CutHistory | None) -> None:
        self.history = history
        self.is_limited_by_context = False
        self._model, self._wanted = model, level.max_output_tokens
        self._level_effort = effort_for(model, level.effort)
        self._answer_cap = call_budget.output_cap(model, self._wanted)
        self._last_cut: CallSize | None = None
        self._refused_cap: int | None = None
        self._limit = model.max_output_tokens
        if quota := model.quota and model.quota.fewest_tokens:
            self._limit = min(self._limit, max(self._answer_cap, quota * 3 // 4))

    @property
    def full(self) -> CallSize:
        """The size to send if the budget covers it."""
        effort = (self.history and self.history.effort) or self._level_effort
        return CallSize(min(self._answer_cap + self._room(effort), self._limit), effort)

    def fitted(self, input_bound: int, held: Amount, last_resort: bool) -> CallSize | None:
        """Return the size that `held` pays for, or None if the model should be skipped."""
        model, full = self._model, self.full
        if call_budget.reservation(model, input_bound, full.cap).within(held):
            return full
        effort = full.effort
        if has_room := self._room(effort) > 0:
            # Under a default cap, keep half for the next model, as `fitted_cap` does.
            share = held if last_resort or self._wanted else held // 2
            cap = call_budget.affordable_cap(model, input_bound, full.cap, share)
            answer = min(self._answer_cap, self._wanted or call_budget.AMPLE_OUTPUT_TOKENS)
            if cap and cap >= answer + MIN_ROOM and self._improves(CallSize(cap, effort)):
                return CallSize(cap, effort)
            # The money left would not pay for a second try, so go straight to the lowest effort.
            if lower := lower_efforts(model, effort):
                effort, has_room = lower[0], reasons(model, lower[0])
        if not has_room:
            cap = call_budget.fitted_cap(model, input_bound, self._wanted, held, last_resort)
        elif last_resort:
            cap = call_budget.affordable_cap(model, input_bound, full.cap, held)
        else:
            return None
        size = CallSize(min(cap, full.cap), effort) if cap else None
        return size if size and self._improves(size) else None

    def blames_reasoning(self, cut: CallSize, reasoning_tokens: int) -> bool:
        """Whether reasoning left the answer less than its allowance."""
        return reasoning_tokens > 0 and cut.cap - reasoning_tokens < self._answer_cap

    def make_room(self, cut: CallSize) -> bool:
        """After reasoning used up the cap: raise it, or else lower the effort. False if neither."""
        if (history := self.history) is None:
            return False
        self._last_cut = cut
        history.room = min(_MAX_ROOM, max(_DEFAULT_ROOM, _GROWTH * self._room(cut.effort)))
        if self.full.cap >= cut.cap * _WORTHWHILE:
            return True
        if lower := lower_efforts(self._model, cut.effort):
            history.effort = "low" if "low" in lower else lower[0]
        return bool(lower)

    def lower_cap(self, refused_cap: int, fitting_cap: int | None) -> bool:
        """After an overflow: take the provider's figure, or else half. False if too little."""
        if fitting_cap is not None and fitting_cap < refused_cap:
            cap, least = fitting_cap, call_budget.MIN_OUTPUT_TOKENS
        else:
            cap, least = refused_cap // 2, _MIN_GUESSED_CAP
        if cap >= least:
            self._refused_cap = refused_cap
            self.limit_cap(cap)
        return cap >= least

    def limit_cap(self, cap: int) -> None:
        """Note that the model's context left room for no more than this."""
        self._limit, self.is_limited_by_context = min(self._limit, cap), True

    def use_whole_context(self, cut: CallSize, prompt_tokens: int) -> bool:
        """After a halved cap was cut: raise it to what the now known prompt leaves, if more."""
        left = self._model.context_tokens - prompt_tokens
        if fits := cut.cap * _WORTHWHILE <= left < (self._refused_cap or 0):
            self._limit = left
        return fits and self.full.cap > cut.cap

    def _room(self, effort: Effort | None) -> int:
        if self.history is None:
            return 0
        usual = _ROOM.get(effort, _DEFAULT_ROOM) if reasons(self._model, effort) else 0
        return max(usual, self.history.room)

    def _improves(self, size: CallSize) -> bool:
        cut = self._last_cut
        return cut is None or size.cap > cut.cap or size.effort != cut.effort


def prefers_lower_cap(overflow: Overflow, fitting_cap: int | None) -> bool:
    """Whether a tool loop that overflowed should lower its cap before it cuts tool results."""
    if fitting_cap is None and overflow.next_to_cut == "old":
        return False
    cap = overflow.cap // 2 if fitting_cap is None else fitting_cap
    return cap >= call_budget.AMPLE_OUTPUT_TOKENS


def possible_caps(model: Model, level: LlmLevel) -> list[int]:
    """Return the cap of each send that one call makes, if reasoning uses up every one."""
    sizer = CallSizer(model, level, CutHistory())
    sizes = [sizer.full]
    while sizer.make_room(sizes[-1]):
        sizes.append(sizer.full)
    return [size.cap for size in sizes]
