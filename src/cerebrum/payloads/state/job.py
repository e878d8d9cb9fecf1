"""A job's durable state: everything that a new run needs after continue-as-new."""

from typing import Any

from pydantic import BaseModel, Field

from cerebrum import limits
from cerebrum.payloads.base import Payload
from cerebrum.payloads.budget import Ledger
from cerebrum.payloads.job import BudgetLimits, Fault, Fork, Project
from cerebrum.payloads.knowledge import KnowledgeInventory
from cerebrum.payloads.state.brain import BrainState
from cerebrum.payloads.state.experiment import ExperimentState, TrialRef
from cerebrum.payloads.state.levels import AttemptCounters, LevelRecord, SkipReason, StageRecord
from cerebrum.payloads.state.waits import InboxState, OpenWait
from cerebrum.payloads.value import FAIL, Value, encode
from cerebrum.payloads.workspace import WorkingFiles, Workspace
from cerebrum.spec.scenario import END, Budget, Compute, Level, Scenario, walk
from cerebrum.util.values import is_empty, is_none

_OUTPUTS_BYTES = 256 * limits.KIB
_MAX_WARNINGS = 50


class JobRef(Payload):
    job_id: str
    scenario_id: str
    tenant: str
    root_id: str
    """The top-level job: this one, unless it is a sub-job."""
    root_run: str
    """The root's first run id. It survives a reset, so it keys the call journal."""
    path: str = ""
    """The prefix of this job's calls in the root's journal."""
    parent_id: str | None = None
    is_retry: bool = Field(False, exclude_if=is_empty)
    """Whether the root's journals began as copies of another job's."""
    after_reset: bool = Field(False, exclude_if=is_empty)
    """Whether the journal may hold spending that the ledger lacks.

    Only activities may read this: a replay of the events before the reset would see it too.
    """
    trial: TrialRef | None = Field(None, exclude_if=is_none)

    @property
    def owner_id(self) -> str:
        """The job whose files and plugins this one uses: its root, or its trial's job."""
        return self.trial.job_id if self.trial else self.root_id

    @property
    def is_trial(self) -> bool:
        """Whether this is a trial's own job. Its sub-jobs have `trial` too, but are not."""
        return self.trial is not None and self.trial.job_id == self.job_id


class ChildResult(Payload):
    id: str
    index: int | None
    output: Value | None = None
    error: Fault | None = None
    verdict: str | None = None
    """None if it gave no answer, as when its provider was down."""
    files: WorkingFiles | None = None
    """Set if it changed the workspace."""
    start: Workspace | None = Field(None, exclude_if=is_none)
    """The workspace that it changed, if its dependencies had changed that first."""
    dependencies: int = Field(0, exclude_if=is_empty)
    """How many siblings it depends on, directly or not. Each of them depends on fewer."""
    skipped: SkipReason | None = Field(None, exclude_if=is_none)

    @property
    def is_lost(self) -> bool:
        """Whether a failure, its own or a dependency's, left it with no output."""
        return self.error is not None or self.skipped == "dependency"

    @property
    def label(self) -> str:
        return self.id if self.index is None else f"{self.id}[{self.index}]"


class FanOutState(Payload):
    items: Value | None
    count: int
    results: list[ChildResult | None] = []
    """One for each child started so far; None until it ends."""
    warnings: list[Fault] = []
    """The first few warnings from inside its children."""


class JobProgress(BaseModel):
    current: str = END
    feedback: str = ""
    """Feedback for the current level."""
    records: dict[str, LevelRecord] = {}
    tallies: dict[str, AttemptCounters] = {}
    trail: list[str] = []
    """The top-level levels that led here, each at its latest visit."""
    redo: list[str] = []
    """Levels that a retry has rewound. Entering one again continues its visit."""
    edge_uses: dict[int, int] = {}
    is_escalation: bool = Field(False, exclude_if=is_empty)
    """Whether the current level is taking over a failure."""

    def forget_children(self, level: Level) -> None:
        for child in walk(getattr(level, "fan_out", ())):
            self.records.pop(child.id, None)

    def failures(self) -> list[str]:
        """Return every level, item and sub-job level whose latest attempt failed."""
        levels = [record.id for record in self.records.values() if record.outcome.failed]
        return levels + [tally.failed_item for tally in self.tallies.values() if tally.failed_item]

    def ended_in_failure(self, scenario: Scenario) -> bool:
        """Whether a top-level level ended as failed. An aggregator's outcome covers its children.

        A level that gave no answer and escalated does not count: the other level decides.
        """
        return any(
            record.outcome.failed
            and (self.tallies[level.id].has_answered or not self.tallies[level.id].escalated)
            for level in scenario.levels
            if (record := self.records.get(level.id))
        )

    def warnings(self) -> list[Fault]:
        """Return the levels' warnings once each, since an aggregator repeats its children's."""
        warnings = (warning for record in self.records.values() for warning in record.warnings)
        return list({warning.message: warning for warning in warnings}.values())[:_MAX_WARNINGS]

    def finished_outputs(self) -> dict[str, Any]:
        """Return the latest outputs that fit in one result. The job's events hold them all."""
        outputs, room = {}, _OUTPUTS_BYTES
        for record in reversed(self.records.values()):
            if record.output and (record.verdict != FAIL or record.children):
                if (room := room - len(encode(record.output.public()))) < 0:
                    break
                outputs[record.id] = record.output.public()
        return dict(reversed(outputs.items()))


class SessionTurn(Payload):
    """A job's place in its session."""

    number: int | None = None
    """Counted from 1. It is set when the turn begins, and a retry has its original's."""
    has_begun: bool = False


class JobState(Payload):
    job: JobRef
    prompt: Value
    inputs: Value
    compute: Compute
    budget: Budget
    ledger: Ledger
    progress: JobProgress
    project: Project | None = None
    files: WorkingFiles = WorkingFiles()
    input_files: Value | None = Field(None, exclude_if=is_none)
    """The files that the job was given: a list of `JobFile`."""
    session: str | None = Field(None, exclude_if=is_none)
    turn: SessionTurn | None = Field(None, exclude_if=is_none)
    """None for a sub-job or a fork, which are not turns even if they have a `session`."""
    history: Value | None = Field(None, exclude_if=is_none)
    """The earlier turns: a list of `Turn`. The session's are added when the turn begins."""
    may_run_unsandboxed: bool = False
    fork: Fork | None = None
    retry_of: str | None = None
    limits: BudgetLimits | None = None
    """The limits that the job's input set. A retry keeps them."""
    reused: list[StageRecord] | None = None
    """The stages that a fork or a retry has yet to reuse. None once it has run a level itself."""
    stages: int = 0
    confirmed_tests: list[str] = []
    """Digests of the changes to the project's tests that a person has accepted."""
    plan_format: int = 1
    """Stored with the job's input, for a fixture made from it."""
    started: bool = False
    stock: KnowledgeInventory = KnowledgeInventory()
    passages: Value | None = None
    """The retrieved context: a list of `Passage`."""
    duration_s: float = 0.0
    name_prefix: str = ""
    """The prefix of this job's gate ids, which makes them unique in its root."""
    outer_visits: list[int] = Field([], exclude_if=is_empty)
    """For a sub-job: its parent's `visits`."""
    name_uses: dict[str, int] = {}
    requests_sent: int = 0
    brain: BrainState | None = None
    experiment: ExperimentState | None = Field(None, exclude_if=is_none)
    fan_out: FanOutState | None = None
    """Set if the job continued as new in the middle of a top-level aggregator."""
    wait: OpenWait | None = None
    """Set if it continued as new in the middle of a top-level `wait`."""
    inbox: InboxState = InboxState()

    @property
    def resumes_level(self) -> bool:
        """Whether the current attempt began in the previous run."""
        return self.fan_out is not None or self.wait is not None

    @property
    def visits(self) -> list[int]:
        """The number of the visit to the current top-level level, in each job from the root."""
        counters = self.progress.tallies.get(self.progress.current)
        return [*self.outer_visits, counters.visits if counters else 0]
