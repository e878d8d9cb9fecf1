"""The bodies of requests about experiments."""

from pydantic import ConfigDict, Field

from cerebrum import limits
from cerebrum.payloads.experiments import DataRow
from cerebrum.spec.scenario import Compute, Dollars, Name, StrictModel


class RequestedRow(DataRow):
    """One example. Its `files` are the ids of files that the tenant has added."""

    model_config = ConfigDict(extra="forbid")


class ExperimentRequest(StrictModel):
    scenario: Name
    """A scenario's id. Its scorers score every variant."""
    rows: list[RequestedRow] = Field(min_length=1)
    max_cost_usd: Dollars
    """The most that all its jobs and scorers may spend together."""
    models: list[str] = Field([], max_length=limits.MAX_VARIANTS)
    """A variant for each, in which that model answers every `llm` level."""
    against: list[Name] = Field([], max_length=limits.MAX_VARIANTS)
    """The ids of other scenarios, each of which is a variant."""
    tune: Name | None = None
    """An `llm` level to tune. `models` are then its candidates."""
    repeat: int = Field(1, ge=1)
    compute: Compute = "cheap"
    parallel: int = Field(8, ge=1, le=limits.MAX_PARALLEL)
    """The most jobs at once."""
    repo: str | None = None
    """A remote repository, from which each job starts. Nothing is pushed to it."""
    ref: str | None = None
    labels: dict[str, str] = {}
    id: str | None = None
    """Default: a new one."""
    tenant: str | None = None
    """If given, it must be the token's."""


class ResumeRequest(StrictModel):
    max_cost_usd: Dollars | None = None
    """The new budget, with what has been spent. Default: the same."""
