"""A level's progress through its `cascade`, from one attempt to the next."""

from cerebrum.payloads import events
from cerebrum.policy.retries import cascade_of
from cerebrum.spec.scenario import Level
from cerebrum.workflows.context import Job, LevelContext


class CascadeRun:
    """One run of a level. Without a cascade, it does nothing."""

    def __init__(self, job: Job, level: Level, ctx: LevelContext) -> None:
        self._job, self._ctx, self._models = job, ctx, cascade_of(level)
        self._files = ctx.files.model_copy()
        counters = ctx.counters
        was_sent_back = ctx.feedback and not job.state.progress.is_escalation
        if not was_sent_back:
            counters.untried = []
        self._reached = self._position(counters.model) if counters.untried else 0

    @property
    def starts_afresh(self) -> bool:
        """Whether the next model starts without the failed answer, its feedback and its edits."""
        if not self._models:
            return False
        wording = self._job.planned.wordings[self._ctx.level_id]
        return bool(wording.builder) or ("feedback",) not in wording.reads

    def undo_edits(self) -> None:
        files = self._ctx.files
        files.workspace, files.authors = self._files.workspace, self._files.authors

    def end_attempt(self, *, passed: bool, has_tried: bool) -> None:
        """Drop the models that the attempt used up, and report what became of each."""
        counters, models = self._ctx.counters, self._models
        reached = self._position(counters.model)
        counters.untried = [name for name in counters.untried if name in models[reached:]]
        if has_tried and len(models) > 1:
            for name in models[self._reached : reached]:
                answered: events.CascadeOutcome = "passed" if passed else "failed"
                outcome = answered if name == counters.model else "no_answer"
                step = events.CascadeStep(cascade=models, model=name, outcome=outcome)
                self._job.emit(self._ctx, step)
        self._reached = reached if counters.untried else 0

    def _position(self, model: str | None) -> int:
        """Return the model's position in the cascade, from 1. With no model, return the last."""
        return self._models.index(model) + 1 if model in self._models else len(self._models)
