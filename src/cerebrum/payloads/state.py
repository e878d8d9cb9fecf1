"""A job's durable state: all that a new run needs in order to carry on."""

from __future__ import annotations

from pydantic import Field

from cerebrum.payloads.base import Payload
from cerebrum.payloads.brain import BrainState
from cerebrum.payloads.files import Files
from cerebrum.payloads.job import BudgetLimits, Fault, Fork, Project
from cerebrum.payloads.knowledge import Stock
from cerebrum.payloads.stages import Stage
from cerebrum.payloads.value import Value
from cerebrum.policy.ledger import Ledger
from cerebrum.policy.progress import Progress
from cerebrum.spec.scenario import Budget, Compute


class JobRef(Payload):
    job_id: str
    scenario_id: str
    tenant: str
    root_id: str
    """The job that a person started: this one, unless it is a sub-job."""
    root_run: str
    """The root's first run id. It survives a reset, so it keys the call journal."""
    path: str = ""
    """Where this job's calls are in the root's journal."""
    parent_id: str | None = None
    is_retry: bool = Field(False, exclude_if=lambda value: not value)
    """The root's journals began as copies of another job's."""
    after_reset: bool = Field(False, exclude_if=lambda value: not value)
    """The journal may hold spend that the ledger does not know of.

    Only activities may read this: a replay of the events before the reset would see it too.
    """


class ChildResult(Payload):
    id: str
    index: int | None
    output: Value | None = None
    error: Fault | None = None
    verdict: str | None = None
    """None if it gave nothing to judge, as when its provider was down."""
    files: Files | None = None
    """Set if it changed them."""

    @property
    def label(self) -> str:
        return self.id if self.index is None else f"{self.id}[{self.index}]"


class FanOutState(Payload):
    items: Value | None
    count: int
    results: list[ChildResult | None] = []
    """One for each child started so far; None until it ends."""
    warnings: list[Fault] = []
    """The first few from inside its children."""


class JobState(Payload):
    job: JobRef
    prompt: Value
    inputs: Value
    compute: Compute
    budget: Budget
    ledger: Ledger
    progress: Progress
    project: Project | None = None
    files: Files = Files()
    may_run_unsandboxed: bool = False
    fork: Fork | None = None
    retry_of: str | None = None
    limits: BudgetLimits | None = None
    """Those that the job's input set. A retry keeps them."""
    reused: list[Stage] | None = None
    """What a fork or a retry has yet to take over. None once it has run a level of its own."""
    stages: int = 0
    confirmed_tests: list[str] = []
    """Digests of the changes to the project's tests that a person has accepted."""
    plan_format: int = 1
    """Stored with the job's input, for a fixture made from it."""
    started: bool = False
    stock: Stock = Stock()
    passages: Value | None = None
    """What the context step found: a list of `Passage`."""
    duration_s: float = 0.0
    name_prefix: str = ""
    """Put before this job's gate ids, so that they are unique in its root."""
    name_uses: dict[str, int] = {}
    requests_sent: int = 0
    brain: BrainState | None = None
    fan_out: FanOutState | None = None
    """Set when a run was handed over in the middle of a top-level aggregator."""
