"""The params of the `llm_judge` verifier."""

from __future__ import annotations

from pydantic import Field

from cerebrum.spec.scenario import Effort, ModelConstraint, Strict


class JudgeParams(Strict):
    rubric_ref: str
    min_score: float = Field(0.7, ge=0, le=1)
    of: str | None = None
    """The level whose output is judged, if it is not the usual one."""
    given: list[str] = []
    """Levels whose outputs the judge is shown as evidence."""
    model_constraint: ModelConstraint = ModelConstraint()
    effort: Effort | None = None
