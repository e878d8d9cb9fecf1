"""The walk through a level's candidates until one answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from cerebrum.models.calls import Fault as ProviderFault
from cerebrum.models.entries import Model
from cerebrum.payloads.job import Fault

PAUSES_S = (1.0, 2.0, 4.0, 8.0)
_PASSING = ("rate_limited", "unavailable", "stream_cut")
_WHOLE_PROVIDER = ("auth", "billing")
_OWN_CODES = {
    "refused": "refused",
    "timeout": "level_timeout",
    "context_overflow": "context_overflow",
}


class Walk:
    """`roomier` gives the level's candidates when it needs a context of at least that size."""

    def __init__(
        self, candidates: Sequence[Model], roomier: Callable[[int], Sequence[Model]]
    ) -> None:
        self._ahead = list(candidates)
        self._roomier = roomier
        self._later: list[tuple[Model, float]] = []
        self._failures: Counter[str] = Counter()
        self._faults: dict[str, ProviderFault] = {}
        self._notes: dict[str, str] = {}
        self._dead: dict[str, ProviderFault] = {}
        self._demoted: set[str] = set()

    def next(self) -> Model | None:
        while self._ahead:
            model = self._ahead.pop(0)
            if model.provider not in self._dead:
                return model
            self._notes[model.id] = f"skipped ({self._dead[model.provider]} at {model.provider})"
        return None

    def may_demote(self, model: Model) -> bool:
        """Whether another provider could go first, should this one be failing."""
        others = {other.provider for other in self._ahead} - {model.provider, *self._dead}
        return model.provider not in self._demoted and bool(others)

    def demote(self, model: Model) -> None:
        self._demoted.add(model.provider)
        self._ahead = sorted([model, *self._ahead], key=lambda m: m.provider == model.provider)

    def postpone(self, model: Model, seconds: float) -> None:
        """Nothing was sent, so this counts towards no limit but the job's duration."""
        self._later.append((model, seconds))

    def failed(
        self, model: Model, fault: ProviderFault, message: str, retry_after_s: float | None = None
    ) -> None:
        self._faults[model.id] = fault
        self._notes[model.id] = f"{fault}: {message}"
        earlier = self._failures[model.id]
        self._failures[model.id] += 1
        if fault in _PASSING and earlier < len(PAUSES_S):
            self.postpone(model, max(PAUSES_S[earlier], retry_after_s or 0.0))
        elif fault in _WHOLE_PROVIDER:
            self._dead[model.provider] = fault
        elif fault == "context_overflow":
            self._outgrow(model.context_tokens)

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
        codes = {_OWN_CODES.get(fault, "models_failed") for fault in self._faults.values()}
        lines = "".join(f"\n  {model}: {note}" for model, note in self._notes.items())
        code = codes.pop() if len(codes) == 1 else "models_failed"
        return Fault(code=code, message=f"no model gave an answer.{lines}")

    def _outgrow(self, context_tokens: int) -> None:
        waiting = [model for model, _ in self._later]
        for model in (*self._ahead, *waiting):
            if model.context_tokens <= context_tokens:
                self._notes.setdefault(model.id, "skipped (its context is no larger)")
        self._later = [(m, after) for m, after in self._later if m.context_tokens > context_tokens]
        self._ahead = [model for model in self._ahead if model.context_tokens > context_tokens]
        self._ahead += [
            model
            for model in self._roomier(context_tokens + 1)
            if model.id not in self._failures and model not in (*self._ahead, *waiting)
        ]
