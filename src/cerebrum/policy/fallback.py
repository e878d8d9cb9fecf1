"""The order in which a level's candidate models are tried until one answers."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from cerebrum.catalog.entries import Model
from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities.core import CallFailure, DeferralReason, FallbackOptions
from cerebrum.payloads.job import Fault
from cerebrum.payloads.provider_errors import ProviderErrorCode
from cerebrum.policy.call_budget import output_cap
from cerebrum.policy.outages import Cause, PendingRetry

_PAUSES_S = (1.0, 2.0, 4.0, 8.0)
# Pauses after a provider was down or overloaded and may have billed the prompt. Such tries are few,
# so they are spread out to outlast a short outage.
_BILLED_PAUSES_S = (1.0, 5.0, 20.0, 60.0)
_SERVER_ERROR = re.compile(r"\(HTTP 5\d\d:")
_QUEUE_S = 3.0
TRANSIENT_ERRORS = ("rate_limited", "unavailable", "stream_cut", "timeout")
_OUTAGE_FAULTS = ("unavailable", "rate_limited")
_PROVIDER_FAULTS = ("auth", "billing")
_REPORTED_CODES = ("refused", "reply_truncated", "level_timeout", "context_overflow")

_REASON_TEXT: dict[DeferralReason, str] = {
    "quota": "its quota is spent for now",
    "quota_too_small": "the call could be larger than its whole quota",
    "rate_limited": "it asked for a pause (Retry-After)",
    "unhealthy": "its provider has been failing",
    "budget": "its worst case does not fit in what is left",
    "cap": "its worst case does not fit in what is left of the tenant's cap",
}

FindLarger = Callable[[int], Sequence[Model]]
"""Returns the level's candidates whose context is at least that many tokens."""


class FallbackChain:
    """The order of tries under plan format 1, in which each model gets five."""

    def __init__(self, candidates: Sequence[Model], find_larger: FindLarger) -> None:
        self.notes: dict[str, tuple[str, str]] = {}
        """What last happened to each model, as a code and a message."""
        self.waited_s: float | None = None
        """Set once an outage has outlasted the level's `patience_s`."""
        self._queue = list(candidates)
        self._find_larger = find_larger
        self._delayed: list[tuple[Model, float]] = []
        self._failures: Counter[str] = Counter()
        self._disabled: dict[str, ProviderErrorCode] = {}
        self._demoted: set[str] = set()
        self._set_aside: set[str] = set()

    def next(self) -> Model | None:
        while self._queue:
            model = self._queue.pop(0)
            if model.provider not in self._disabled:
                return model
            why = f"{model.provider} has a problem with {self._disabled[model.provider]}"
            self.notes[model.id] = ("skipped", why)
        return None

    def options_for(self, model: Model) -> FallbackOptions:
        others = {other.provider for other in self._queue} - self._disabled.keys()
        return FallbackOptions(
            may_demote=model.provider not in self._demoted and bool(others - {model.provider}),
            last_resort=model.id in self._set_aside or not others,
        )

    def defer(self, model: Model, reason: DeferralReason, wait_s: float = 0.0) -> None:
        """Skip a model for now. It did not fail, so this uses none of its tries."""
        self.notes[model.id] = (reason, _REASON_TEXT[reason])
        if reason in ("quota", "rate_limited"):
            self._delayed.append((model, wait_s))
        elif reason == "unhealthy":
            self._demoted.add(model.provider)
            self._queue = sorted([model, *self._queue], key=lambda m: m.provider == model.provider)
        elif not self.options_for(model).last_resort:
            self._set_aside.add(model.id)
            self._queue.append(model)

    def record_failure(self, model: Model, failure: CallFailure, is_free: bool = False) -> None:
        fault = failure.fault
        self.notes[model.id] = (fault, failure.message.removeprefix(f"{model.id}: "))
        pause_s = self._count_failure(model, failure, is_free)
        if fault in TRANSIENT_ERRORS and pause_s is not None:
            self._delayed.append((model, max(pause_s, failure.retry_after_s or 0.0)))
        elif fault in _PROVIDER_FAULTS:
            self._disabled[model.provider] = fault
        elif fault == "context_overflow":
            self.require_larger_context(model)

    def has_larger_context(self, model: Model) -> bool:
        """Whether a model with a larger context is yet to be tried."""
        larger = self._find_larger(model.context_tokens + 1)
        return any(m.id not in self.notes and m.provider not in self._disabled for m in larger)

    def require_larger_context(self, model: Model) -> None:
        size = model.context_tokens
        self._filter(lambda other: other.context_tokens > size, "its context is no larger")
        self._queue += [
            other
            for other in self._find_larger(size + 1)
            if other.id not in self.notes and other not in self._queue
        ]

    def put_last(self, model: Model) -> None:
        self.notes[model.id] = ("skipped", "the earlier job went on without it")
        self._queue.append(model)

    def drop(self, model: Model, later: "FallbackChain") -> None:
        """Record that the model, which had answered, has failed for good in the chain `later`."""
        self.notes[model.id] = later.notes[model.id]
        self._disabled |= later._disabled
        self.waited_s = later.waited_s

    def require_larger_cap(self, truncated: Model, wanted: int | None) -> None:
        cap = output_cap(truncated, wanted)
        self._filter(lambda model: output_cap(model, wanted) > cap, "its output cap is no larger")

    def pause(self) -> float | None:
        """Return how long to wait for the next model that can be retried, or None."""
        self._drop_disabled()
        if not self._delayed:
            return None
        wait = min(after for _, after in self._delayed)
        self.resume(wait)
        return wait

    def resume(self, waited_s: float) -> None:
        """Start a round with the models whose pause is over."""
        self._queue = [model for model, after in self._delayed if after <= waited_s]
        self._delayed = [(m, after - waited_s) for m, after in self._delayed if after > waited_s]

    def error(self) -> Fault:
        """Return the error. It is `budget_exceeded` only if no model failed for another reason."""
        reasons = [reason for reason, _ in self.notes.values() if reason != "skipped"]
        codes = {
            r if r in _REPORTED_CODES else ErrorCode.MODELS_FAILED for r in reasons if r != "budget"
        }
        if "reply_truncated" in codes:
            codes = {"reply_truncated"}  # The level can still ask for a shorter one.
        code = (
            ErrorCode.MODELS_FAILED
            if len(codes) > 1
            else next(iter(codes), ErrorCode.BUDGET_EXCEEDED)
        )
        lines = "".join(f"\n  {name}: {why} [{code}]" for name, (code, why) in self.notes.items())
        waited = f" in {self.waited_s:g} s of waiting (patience_s)" if self.waited_s else ""
        return Fault(code=code, message=f"no model gave an answer{waited}.{lines}")

    def _count_failure(self, model: Model, failure: CallFailure, is_free: bool) -> float | None:
        """Return the minimum pause before the model's next try, or None if it has none left."""
        earlier = self._failures[model.id]
        self._failures[model.id] += 1
        return _PAUSES_S[earlier] if earlier < len(_PAUSES_S) else None

    def _drop_disabled(self) -> None:
        self._delayed = [pair for pair in self._delayed if pair[0].provider not in self._disabled]

    def _filter(self, fits: Callable[[Model], bool], why_not: str) -> None:
        for model in (*self._queue, *(model for model, _ in self._delayed)):
            if not fits(model):
                self.notes.setdefault(model.id, ("skipped", why_not))
        self._delayed = [(model, after) for model, after in self._delayed if fits(model)]
        self._queue = list(filter(fits, self._queue))


class WaitingChain(FallbackChain):
    """A chain in which only billed failures count towards a model's five tries.

    The caller waits between rounds, and decides when to give up.
    """

    def __init__(self, candidates: Sequence[Model], find_larger: FindLarger) -> None:
        super().__init__(candidates, find_larger)
        self._rank = {model.id: rank for rank, model in enumerate(candidates)}
        self._causes: dict[str, Cause] = {}
        self._refused: set[str] = set()
        self._has_waited = False

    def options_for(self, model: Model) -> FallbackOptions:
        # A call queues at a throttled model only once the other candidates have been tried.
        queue_s = _QUEUE_S if self._has_waited or not self._queue else 0.0
        return super().options_for(model).model_copy(update={"queue_s": queue_s})

    def defer(self, model: Model, reason: DeferralReason, wait_s: float = 0.0) -> None:
        before = self.notes.get(model.id)
        super().defer(model, reason, wait_s)
        if reason in ("quota", "rate_limited"):
            self._causes[model.id] = "quota" if reason == "quota" else "throttled"
            if before and before[0] in TRANSIENT_ERRORS:
                self.notes[model.id] = before  # The provider's message is more informative.

    def pending_retries(self) -> list[PendingRetry]:
        """Return the models that can be retried."""
        self._drop_disabled()
        return [
            PendingRetry(model.id, self._causes[model.id], after, model.id in self._refused)
            for model, after in self._delayed
        ]

    def throttled(self) -> list[Model]:
        return [model for model, _ in self._delayed if self._causes[model.id] == "throttled"]

    def resume(self, waited_s: float) -> None:
        super().resume(waited_s)
        self._queue.sort(key=lambda model: self._rank.get(model.id, len(self._rank)))
        self._has_waited = True
        self._refused.clear()

    def give_up(self, waited_s: float, only: Model | None = None) -> None:
        """Stop waiting for one model, or for all but those that wait for their quota."""
        self.waited_s = waited_s
        self._delayed = [
            (model, after)
            for model, after in self._delayed
            if (model.id != only.id if only else self._causes[model.id] == "quota")
        ]

    def _count_failure(self, model: Model, failure: CallFailure, is_free: bool) -> float | None:
        self._causes[model.id] = "throttled" if failure.fault == "rate_limited" else "down"
        self._refused.add(model.id)
        if is_free:
            return 0.0
        earlier = self._failures[model.id]
        pause_s = super()._count_failure(model, failure, is_free)
        # A gateway's timeout is an outage. A stalled stream has already waited long enough.
        is_down = failure.fault in _OUTAGE_FAULTS or _SERVER_ERROR.search(failure.message)
        return _BILLED_PAUSES_S[earlier] if is_down and pause_s is not None else pause_s


class CascadeChain(WaitingChain):
    """What is left of a cascade. Each model gets its turn, whatever stopped the one before."""

    def __init__(self, candidates: Sequence[Model]) -> None:
        super().__init__(candidates, lambda _: [])
        self._waited_for: set[str] = set()

    def options_for(self, model: Model) -> FallbackOptions:
        # The next model costs more, so a short queue is worth waiting in.
        return super().options_for(model).model_copy(update={"queue_s": _QUEUE_S})

    def defer(self, model: Model, reason: DeferralReason, wait_s: float = 0.0) -> None:
        super().defer(model, reason, wait_s)
        if reason == "unhealthy":  # The provider's other models keep their places.
            self._queue.sort(key=lambda other: (other is model, self._rank[other.id]))

    def record_failure(self, model: Model, failure: CallFailure, is_free: bool = False) -> None:
        super().record_failure(model, failure, is_free)
        if failure.fault in _REPORTED_CODES:  # The model's own failure: do not wait to go back.
            rank = self._rank[model.id]
            self._delayed = [pair for pair in self._delayed if self._rank[pair[0].id] > rank]

    def brief_pause(self, model: Model) -> float | None:
        """If the model is only briefly throttled, put it first again, once. Return its pause."""
        pause = next((pair for pair in self._delayed if pair[0] is model), None)
        if not (pause and self._queue) or pause[1] > _QUEUE_S or self._causes[model.id] == "down":
            return None
        if model.id in self._waited_for:
            return None
        self._waited_for.add(model.id)
        self._delayed.remove(pause)
        self._queue.insert(0, model)
        return max(pause[1], _PAUSES_S[0])

    def require_larger_context(self, model: Model) -> None:
        """Keep every model: one that counts tokens in another way may take the prompt."""

    def require_larger_cap(self, truncated: Model, wanted: int | None) -> None:
        """Keep every model: another may give a shorter answer."""


def new_chain(plan_format: int, models: Sequence[Model], find_larger: FindLarger) -> FallbackChain:
    return (FallbackChain if plan_format == 1 else WaitingChain)(models, find_larger)
