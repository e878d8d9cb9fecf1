"""What an experiment is given, and what it measures."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from cerebrum.payloads.job import Fault, Project, ScenarioStamp, StartEnvelope, Status
from cerebrum.payloads.state.levels import VerifierReport
from cerebrum.spec.scenario import Compute, StrictModel
from cerebrum.util.values import is_none

EXPERIMENT = "experiment"
"""The workflow type of an experiment, and the label on its jobs. A scenario may have this id."""
PLACEHOLDER = "simulated-value"
"""Stands for a field of an answer that was never received."""
EstimatedUsd = Annotated[float | None, Field(exclude_if=is_none)]
"""The part of `spent_usd` that is a worst case, not reported usage. It is known at the end."""


class DataRow(BaseModel):
    """One example of a data set."""

    prompt: str = ""
    inputs: dict[str, Any] = {}
    files: list[str] = []
    """Paths as a data set's file gives them, and ids once the files are stored."""
    expected: Any = None
    """The right output. Only scorers see it."""


class Variant(BaseModel):
    """One way of running the scenario."""

    name: str
    scenario: ScenarioStamp
    model: str | None = None
    """The model that replaces the scenario's own choice."""
    level: str | None = None
    """If set, `model` answers only this level, and has one attempt."""


class LevelMeasure(BaseModel):
    """What one `llm` level did in a trial."""

    passed: bool
    """Whether it gave an output that its verifiers accepted."""
    error_code: str | None = None
    """Why it did not."""
    calls: dict[str, int] = {}
    """How many calls each model answered."""
    cost_usd: float = 0.0
    """The cost of those calls and of the level's judges."""


class Trial(BaseModel):
    """One row, run once in one variant."""

    variant: str
    row: int
    """Its index in the data set, from 0."""
    repeat: int = 0
    job_id: str
    status: Status
    error: Fault | None = None
    failed_in_outage: bool = False
    """Whether it failed after waiting for something that was down. Resuming runs it again."""
    output: Any = None
    score: float = 0.0
    """The weighted mean of the scorers' scores. It is 0 if the job did not succeed."""
    scorers: dict[str, VerifierReport] = {}
    cost_usd: float = 0.0
    """What the job would cost on its own: with answers that it shared, and without scorers."""
    latency_s: float = 0.0
    levels: dict[str, LevelMeasure] = {}
    """By level id, and for a sub-job's level by `<scenario id>/<level id>`."""
    simulated: list[str] = []
    """A sentence for each gate, wait or effect that was not really run, saying what was done."""


class Experiment(BaseModel):
    """An experiment as it stands. A row that the budget did not reach has no trial."""

    id: str
    tenant: str
    status: Status
    error: Fault | None = None
    started_at: datetime
    max_cost_usd: float
    spent_usd: float
    """The cost of every call that was sent, the scorers' included."""
    estimated_usd: EstimatedUsd = None
    repeat: int = 1
    rows: list[DataRow]
    variants: list[Variant]
    trials: list[Trial] = []


class ExperimentRow(BaseModel):
    """An experiment, as lists show it."""

    id: str
    tenant: str
    scenario: ScenarioStamp
    variants: list[str]
    status: Status
    error: Fault | None = None
    jobs: int
    """The trials that have ended and been scored."""
    planned_jobs: int
    max_cost_usd: float
    spent_usd: float
    estimated_usd: EstimatedUsd = None
    started_at: datetime
    ended_at: datetime | None = None


class StoredVariant(Variant):
    bundle_ref: str


class ExperimentSpec(BaseModel):
    """What an experiment runs, fixed when it starts."""

    fingerprint: str
    scenario: ScenarioStamp
    bundle_ref: str
    """That scenario's files, whose scorers score every variant."""
    variants: list[StoredVariant]
    rows_ref: str
    rows: int
    repeat: int
    compute: Compute
    parallel: int
    project: Project | None = None
    labels: dict[str, str] = {}


class ExperimentStart(StrictModel):
    spec_ref: str
    is_confirmed: bool = False
    """Whether its budget needs no admin's confirmation."""
    resumes: bool = False


class ExperimentEnvelope(StartEnvelope):
    """The argument that makes a job an experiment, whatever its workflow type."""

    experiment: ExperimentStart
