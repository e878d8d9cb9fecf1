"""What tuning a level reports."""

from typing import Literal

from pydantic import BaseModel

from cerebrum.payloads.experiments import EstimatedUsd

Doubt = Literal["few_rows", "all_pass", "all_fail", "uncorrelated"]
"""Why the answers cannot support a cascade."""


class SingleModel(BaseModel):
    """One model, with one attempt at each row."""

    model: str
    score: float
    cost_usd: float
    """For all the rows used, as jobs of their own."""
    passed: float
    """The share of rows on which the verifiers accepted its answer."""


class TunedFigures(BaseModel):
    score: float
    """Cross-validated: each row is scored by a choice that was made without it."""
    low: float
    high: float
    cost_usd: float
    """For all the rows used, as jobs of their own."""
    reached: dict[str, float]
    """The share of rows that get as far as each model."""


class TuningReport(BaseModel):
    id: str
    """The experiment that holds the answers."""
    level: str
    tolerance: float
    rows: int
    """The rows that every candidate finished, less those on which the best one was down."""
    spent_usd: float
    estimated_usd: EstimatedUsd = None
    cascade: list[str]
    baseline: SingleModel
    """The model with the highest score."""
    tuned: TunedFigures
    models: list[SingleModel]
    doubt: Doubt | None
    """Why the data cannot support a cascade, so that a single model is proposed."""
    notes: list[str]
