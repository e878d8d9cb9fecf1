"""The walk through a level's candidates until one answers."""

from __future__ import annotations

from collections.abc import Sequence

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
    def __init__(self, candidates: Sequence[Model]) -> None:
        self._ahead = list(candidates)
        self._again: list[tuple[Model, float]] = []
        self._rounds = 0
        self._faults: dict[str, ProviderFault] = {}
        self._notes: dict[str, str] = {}

    def next(self) -> Model | None:
        return self._ahead.pop(0) if self._ahead else None

    def failed(
        self, model: Model, fault: ProviderFault, message: str, retry_after_s: float | None = None
    ) -> None:
        self._faults[model.id] = fault
        self._notes[model.id] = f"{fault}: {message}"
        if fault in _PASSING:
            self._again.append((model, retry_after_s or 0.0))
        for other in list(self._ahead):
            if fault in _WHOLE_PROVIDER and other.provider == model.provider:
                self._skip(other, f"skipped, as {model.provider} has a problem with {fault}")
            elif fault == "context_overflow" and other.context_tokens <= model.context_tokens:
                self._skip(other, "skipped, as its context is no larger")

    def pause(self) -> float | None:
        """Start another round over the models whose trouble may pass: how long to wait first."""
        if not self._again or self._rounds == len(PAUSES_S):
            return None
        wait = max(PAUSES_S[self._rounds], min(after for _, after in self._again))
        self._rounds += 1
        self._ahead = [model for model, after in self._again if after <= wait]
        self._again = [(model, after - wait) for model, after in self._again if after > wait]
        return wait

    def error(self) -> Fault:
        codes = {_OWN_CODES.get(fault, "models_failed") for fault in self._faults.values()}
        lines = "".join(f"\n  {model}: {note}" for model, note in self._notes.items())
        code = codes.pop() if len(codes) == 1 else "models_failed"
        return Fault(code=code, message=f"no model gave an answer.{lines}")

    def _skip(self, model: Model, why: str) -> None:
        self._ahead.remove(model)
        self._notes[model.id] = why
