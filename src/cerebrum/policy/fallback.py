"""The walk through a level's candidates until one answers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from pydantic import BaseModel

from cerebrum.models.calls import Fault as ProviderFault
from cerebrum.models.entries import Model
from cerebrum.payloads.job import Fault
from cerebrum.policy.ledger import output_cap
from cerebrum.policy.outages import Cause, Setback

PAUSES_S = (1.0, 2.0, 4.0, 8.0)
# After a provider was down or overloaded, and may have billed the prompt. Such tries are few, so
# they are spread out to outlast a short outage.
_BILLED_PAUSES_S = (1.0, 5.0, 20.0, 60.0)
_SERVER_ERROR = re.compile(r"\(HTTP 5\d\d:")
_QUEUE_S = 3.0
PASSING = ("rate_limited", "unavailable", "stream_cut", "timeout")
_WHOLE_PROVIDER = ("auth", "billing")
_OWN_CODES = ("refused", "reply_truncated", "level_timeout", "context_overflow")

Reason = Literal["quota", "quota_too_small", "rate_limited", "unhealthy", "budget"]
_IN_WORDS: dict[Reason, str] = {
    "quota": "its quota is spent for now",
    "quota_too_small": "the call could be larger than its whole quota",
    "rate_limited": "it asked to be left alone for a while",
    "unhealthy": "its provider has been failing",
    "budget": "its worst case does not fit in what is left",
}


class Standing(BaseModel, frozen=True):
    """What else the walk could try."""

    may_demote: bool
    """Another provider could go first, should this one be failing."""
    last_resort: bool
    """No other model could, so this one is worth a call even on poor terms."""
    queue_s: float | None = None
    """How long the step may wait for its turn at a throttled model. None ignores the pace."""
    only_look: bool = False
    """Send nothing, and report when the model last answered."""


class Walk:
    """The order of tries under plan format 1, in which a model gets five.

    `roomier` gives the level's candidates when it needs a context of at least that size.
    """

    def __init__(
        self, candidates: Sequence[Model], roomier: Callable[[int], Sequence[Model]]
    ) -> None:
        self.notes: dict[str, tuple[str, str]] = {}
        """What last happened to each model, as a code and in words."""
        self.waited_s: float | None = None
        """Set once an outage has outlasted the level's patience."""
        self._ahead = list(candidates)
        self._roomier = roomier
        self._later: list[tuple[Model, float]] = []
        self._failures: Counter[str] = Counter()
        self._dead: dict[str, ProviderFault] = {}
        self._demoted: set[str] = set()
        self._set_aside: set[str] = set()

    def next(self) -> Model | None:
        while self._ahead:
            model = self._ahead.pop(0)
            if model.provider not in self._dead:
                return model
            why = f"{model.provider} has a problem with {self._dead[model.provider]}"
            self.notes[model.id] = ("skipped", why)
        return None

    def standing(self, model: Model) -> Standing:
        others = {other.provider for other in self._ahead} - self._dead.keys()
        return Standing(
            may_demote=model.provider not in self._demoted and bool(others - {model.provider}),
            last_resort=model.id in self._set_aside or not others,
        )

    def passed_over(self, model: Model, reason: Reason, wait_s: float = 0.0) -> None:
        """The model is not at fault, so this counts towards none of its tries."""
        self.notes[model.id] = (reason, _IN_WORDS[reason])
        if reason in ("quota", "rate_limited"):
            self._later.append((model, wait_s))
        elif reason == "unhealthy":
            self._demoted.add(model.provider)
            self._ahead = sorted([model, *self._ahead], key=lambda m: m.provider == model.provider)
        elif not self.standing(model).last_resort:
            self._set_aside.add(model.id)
            self._ahead.append(model)

    def failed(
        self,
        model: Model,
        fault: ProviderFault,
        message: str,
        retry_after_s: float | None = None,
        is_free: bool = False,
    ) -> None:
        self.notes[model.id] = (fault, message.removeprefix(f"{model.id}: "))
        pause_s = self._count_failure(model, fault, is_free)
        if fault in PASSING and pause_s is not None:
            self._later.append((model, max(pause_s, retry_after_s or 0.0)))
        elif fault in _WHOLE_PROVIDER:
            self._dead[model.provider] = fault
        elif fault == "context_overflow":
            size = model.context_tokens
            self._keep(lambda other: other.context_tokens > size, "its context is no larger")
            self._ahead += [
                other
                for other in self._roomier(size + 1)
                if other.id not in self.notes and other not in self._ahead
            ]

    def need_longer_reply(self, cut: Model, wanted: int | None) -> None:
        cap = output_cap(cut, wanted)
        self._keep(lambda model: output_cap(model, wanted) > cap, "its output cap is no larger")

    def pause(self) -> float | None:
        """How long to wait for the next model that is worth another try, if any is."""
        self._later = [(m, after) for m, after in self._later if m.provider not in self._dead]
        if not self._later:
            return None
        wait = min(after for _, after in self._later)
        self._ahead = [model for model, after in self._later if after <= wait]
        self._later = [(model, after - wait) for model, after in self._later if after > wait]
        return wait

    def error(self) -> Fault:
        """It is the budget's fault only if no model was left failing for a reason of its own."""
        reasons = [reason for reason, _ in self.notes.values() if reason != "skipped"]
        own = {r if r in _OWN_CODES else "models_failed" for r in reasons if r != "budget"}
        if "reply_truncated" in own:
            own = {"reply_truncated"}  # The level can still ask for a shorter one.
        code = "models_failed" if len(own) > 1 else next(iter(own), "budget_exceeded")
        lines = "".join(f"\n  {name}: {why} [{code}]" for name, (code, why) in self.notes.items())
        waited = f" in {self.waited_s:g} s of waiting (patience_s)" if self.waited_s else ""
        return Fault(code=code, message=f"no model gave an answer{waited}.{lines}")

    def _count_failure(self, model: Model, fault: ProviderFault, is_free: bool) -> float | None:
        """The least pause before the model's next try, or None if it has had its last."""
        earlier = self._failures[model.id]
        self._failures[model.id] += 1
        return PAUSES_S[earlier] if earlier < len(PAUSES_S) else None

    def _keep(self, fits: Callable[[Model], bool], why_not: str) -> None:
        for model in (*self._ahead, *(model for model, _ in self._later)):
            if not fits(model):
                self.notes.setdefault(model.id, ("skipped", why_not))
        self._later = [(model, after) for model, after in self._later if fits(model)]
        self._ahead = list(filter(fits, self._ahead))


class PatientWalk(Walk):
    """A walk in which only failures that cost money count towards a model's five tries.

    The caller waits between rounds, and says when to give up.
    """

    def __init__(
        self, candidates: Sequence[Model], roomier: Callable[[int], Sequence[Model]]
    ) -> None:
        super().__init__(candidates, roomier)
        self._rank = {model.id: rank for rank, model in enumerate(candidates)}
        self._causes: dict[str, Cause] = {}
        self._refused: set[str] = set()
        self._has_waited = False

    def standing(self, model: Model) -> Standing:
        """A call queues at a throttled model only once the other candidates have been tried."""
        queue_s = _QUEUE_S if self._has_waited or not self._ahead else 0.0
        return super().standing(model).model_copy(update={"queue_s": queue_s})

    def passed_over(self, model: Model, reason: Reason, wait_s: float = 0.0) -> None:
        before = self.notes.get(model.id)
        super().passed_over(model, reason, wait_s)
        if reason in ("quota", "rate_limited"):
            self._causes[model.id] = "quota" if reason == "quota" else "throttled"
            if before and before[0] in PASSING:
                self.notes[model.id] = before  # The provider's own words say more.

    def failed(
        self,
        model: Model,
        fault: ProviderFault,
        message: str,
        retry_after_s: float | None = None,
        is_free: bool = False,
    ) -> None:
        """A gateway's timeout is an outage. A stalled stream has already taken its time."""
        is_down = fault in ("unavailable", "rate_limited") or bool(_SERVER_ERROR.search(message))
        earlier = self._failures[model.id]
        if is_down and not is_free and earlier < len(_BILLED_PAUSES_S):
            retry_after_s = max(retry_after_s or 0.0, _BILLED_PAUSES_S[earlier])
        super().failed(model, fault, message, retry_after_s, is_free)

    def setbacks(self) -> list[Setback]:
        """The models that are worth another try."""
        self._later = [(m, after) for m, after in self._later if m.provider not in self._dead]
        return [
            Setback(model.id, self._causes[model.id], after, model.id in self._refused)
            for model, after in self._later
        ]

    def throttled(self) -> list[Model]:
        return [model for model, _ in self._later if self._causes[model.id] == "throttled"]

    def resume(self, waited_s: float) -> None:
        """Start a round with the models whose pause is over."""
        due = [model for model, after in self._later if after <= waited_s]
        self._ahead = sorted(due, key=lambda model: self._rank.get(model.id, len(self._rank)))
        self._later = [(m, after - waited_s) for m, after in self._later if after > waited_s]
        self._has_waited = True
        self._refused.clear()

    def give_up(self, waited_s: float, only: Model | None = None) -> None:
        """Stop waiting for one model, or for all but those that wait for their quota."""
        self.waited_s = waited_s
        self._later = [
            (model, after)
            for model, after in self._later
            if (model.id != only.id if only else self._causes[model.id] == "quota")
        ]

    def _count_failure(self, model: Model, fault: ProviderFault, is_free: bool) -> float | None:
        self._causes[model.id] = "throttled" if fault == "rate_limited" else "down"
        self._refused.add(model.id)
        return 0.0 if is_free else super()._count_failure(model, fault, is_free)


def walk_for(
    plan_format: int, candidates: Sequence[Model], roomier: Callable[[int], Sequence[Model]]
) -> Walk:
    return (Walk if plan_format == 1 else PatientWalk)(candidates, roomier)
