"""The context that every level runs in: its job, and its position in that job."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from cerebrum import limits
from cerebrum.errors import ErrorCode
from cerebrum.payloads import events, signals
from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.stop import StopResult
from cerebrum.payloads.base import Payload
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.scope import Scope, WorkspaceView
from cerebrum.payloads.state.job import JobState
from cerebrum.payloads.state.levels import (
    FAILED_VERDICT,
    PASSED,
    AttemptCounters,
    LevelOutcome,
    LevelRecord,
    StageRecord,
)
from cerebrum.payloads.user_metadata import fit_summary
from cerebrum.payloads.value import FAIL, INLINE_BYTES, Value
from cerebrum.payloads.workspace import WorkingFiles
from cerebrum.spec.replies.verdict_text import is_failing
from cerebrum.workflows.budget.reservations import Reservations
from cerebrum.workflows.budget.timer import DurationTimer
from cerebrum.workflows.cancellation import result_of
from cerebrum.workflows.errors import FatalJobError, to_cerebrum_error
from cerebrum.workflows.gates.manager import GateManager
from cerebrum.workflows.inbox import Inbox
from cerebrum.workflows.levels.slots import ParallelSlot
from cerebrum.workflows.parent_channel import ParentChannel
from cerebrum.workflows.recorder import EventRecorder
from cerebrum.workflows.simulation import require_harmless
from cerebrum.workflows.waits import WaitManager

Req = TypeVar("Req", bound=core.ActivityRequest)
Res = TypeVar("Res", bound=Payload)

# An activity's own failures are non-retryable, so Temporal retries only if its worker was lost.
_RETRY_AFTER_CRASH = RetryPolicy(
    initial_interval=timedelta(milliseconds=100), maximum_interval=timedelta(seconds=2)
)
_HEARTBEAT_S = 5
# Temporal handles a job's heartbeats one at a time, and each costs more as more activities run. So
# wide fan-outs heartbeat less often: the timeout is 8 s at 100 activities, and this at 200.
_WIDEST_HEARTBEAT_S = 30
# Just under the 51,200 events and 50 MB at which Temporal terminates a job, leaving no record.
_MAX_HISTORY_EVENTS = 47_000
_MAX_HISTORY_BYTES = 40 * limits.MIB
_MAX_SHOWN_OUTAGES = 10


@dataclass(frozen=True)
class ScoredJob:
    """The trial whose output an experiment's scorers are given."""

    state: JobState
    expected: Value | None
    passages: Value | None
    down_patience_s: float | None
    """As in `TrialRef`, for the judges."""


@dataclass(frozen=True)
class LevelContext:
    """Where a level runs: at the top level, or as one child of an aggregator."""

    level_id: str
    path: str
    """The journal key of its calls, unique to this attempt in the whole root job."""
    counters: AttemptCounters
    files: WorkingFiles
    feedback: str = ""
    refused_form: Value | None = None
    """The output of a gate's last attempt, if a verifier refused the values of its form."""
    last: LevelRecord | None = None
    subject: Value | None = None
    """What a `verify` level checks."""
    attempt: LevelRecord | None = None
    """The attempt whose output its verifiers are checking."""
    levels: Mapping[str, LevelRecord] = field(default_factory=dict)
    """The siblings that it, or an aggregator around it, depends on."""
    lift: int = 0
    """How many tiers it, and the aggregators around it, have escalated by."""
    item: Value | None = None
    indexes: tuple[int, ...] = ()
    nested: bool = False
    width: int = 1
    """How many levels may be running in parallel."""
    slot: ParallelSlot | None = None
    """Its `max_parallel` slot in its aggregator, which it releases while it only waits."""
    inline_bytes: int = INLINE_BYTES
    budget: dict[str, int | float] | None = None
    """If set, conditions read this instead of the current budget."""
    part: tuple[str, ...] = ()
    """Which part of the attempt this is, such as a turn or a judge. Only summaries use it."""
    scored: ScoredJob | None = None

    @property
    def label(self) -> str:
        return self.level_id + "".join(f"[{index}]" for index in self.indexes)

    @property
    def item_index(self) -> int | None:
        """Its index under the nearest `for_each`."""
        return self.indexes[-1] if self.indexes else None

    @property
    def position(self) -> tuple[str, ...]:
        """Its visit and attempt, unless they are the first, and its part of that attempt."""
        counts = {"visit": self.counters.visits, "attempt": self.counters.attempts}
        return (*(f"{name} {count}" for name, count in counts.items() if count > 1), *self.part)

    def summary(self, action: str = "") -> str:
        """Return the label of an activity or a timer, such as `draft[2], attempt 3: verify`."""
        where = ", ".join((self.label, *self.position))
        return fit_summary(f"{where}: {action}" if action else where)


class Job:
    """A running job: its plan and state, and the means to run activities and emit events."""

    def __init__(
        self, plan: Plan, state: JobState, recorder: EventRecorder, gates: GateManager, inbox: Inbox
    ) -> None:
        self.plan = plan
        self.state = state
        self.ref = state.job
        self.planned = plan.scenarios[state.job.scenario_id]
        self.scenario = self.planned.scenario
        self.recorder = recorder
        self.gates = gates
        self.parent = ParentChannel(state.job.parent_id, state) if state.job.parent_id else None
        gates.parent = self.parent
        self.inbox = inbox
        inbox.restore(state.inbox)
        self.waits = WaitManager(recorder, inbox, self.parent)
        self.timer = DurationTimer(state.duration_s, lambda: self.paused > 0)
        self.reservations = Reservations(state, self.timer, self.parent)
        self.sub_jobs: dict[str, Callable[[signals.SubJobMessage], None]] = {}
        self.prepared_models: dict[str, core.PrepareModelResult] = {}
        self.wait_reason = ""
        """Why a cancelled level had been waiting, for the timeout's error message."""
        self._outages: Counter[str] = Counter()
        self.running: dict[object, str] = {}
        """The summaries of its levels' activities and pauses that have not ended."""
        self.turn_wait: str | None = None
        """Names the session's earlier turn, while the job waits for it."""
        self.should_check_turn = False
        self.reply: Value | None = None
        """What a session's turn sent, if that is not its output."""
        self.calls_in_flight: dict[str, None] = {}
        self.stopping: asyncio.Task[StopResult] | None = None
        """Set once the whole job is being stopped. Returns the charges of the calls in flight."""
        self.abandons_sub_jobs = False
        """Whether it is ending without waiting for its sub-jobs, which Temporal then cancels."""
        self.simulated: dict[str, str] = {}
        """In a trial: the level of each attempt whose output is made up, by its path."""
        self._sub_plans: dict[tuple[int, str], RawValue] = {}
        self.prepare_lock = asyncio.Lock()
        self.sandbox_lock = asyncio.Lock()
        self.workspace_lock = asyncio.Lock()
        self.slots = asyncio.Semaphore(limits.MAX_PARALLEL)
        self.adopt(list(state.progress.records.values()))

    @property
    def paused(self) -> int:
        """How many gates and waits are open, those of sub-jobs included."""
        return len(self.gates.open) + len(self.waits.open)

    @property
    def awaits_turn(self) -> bool:
        return self.state.turn is not None and not self.state.turn.has_begun

    def records(self, ctx: LevelContext) -> dict[str, LevelRecord]:
        """Return the levels that can be read there, by id."""
        records = self.state.progress.records
        return {**records, **ctx.levels} if ctx.levels else records

    def outcome_of(self, verdict: str | None) -> LevelOutcome:
        """Return the outcome of a level that ran to its end with this verdict."""
        fails = is_failing(verdict) if self.plan.format >= 2 else verdict == FAIL
        return FAILED_VERDICT if fails else PASSED

    def adopt(self, records: Iterable[LevelRecord]) -> None:
        """Add stored records to the job, reading their verdicts by this plan format's rules."""
        for record in records:
            if record.outcome.error is None and not record.outcome.skipped:
                record.outcome = self.outcome_of(record.verdict)
            self.state.progress.records[record.id] = record

    def store_stage(self, stage: StageRecord) -> None:
        self.state.stages += 1
        if self.ref.parent_id is None:
            self.recorder.attach(stage)

    def emit(self, ctx: LevelContext, data: events.LevelEvent) -> None:
        data.item = ctx.item_index
        data.indexes = list(ctx.indexes)
        self.recorder.emit(data, ctx.level_id)

    def note_simulated(self, level_id: str | None, message: str) -> None:
        self.recorder.emit(events.EffectSimulated(message=message), level_id)

    def is_short_of_experiments_money(self, need: Amount) -> bool:
        """Whether a call fits the trial's own budget, but not what the experiment has granted.

        The trial must not fall back to a cheaper model then, as that would change what is measured.
        """
        ledger = self.state.ledger
        is_own = need.within(self.reservations.budget - ledger.spent)
        return bool(self.ref.trial) and is_own and not need.within(ledger.limit - ledger.spent)

    def sub_plan(self, plan: Plan, scenario_id: str) -> RawValue:
        """Return a sub-job's part of the plan, serialized only once however many start."""
        if (key := (id(plan), scenario_id)) not in self._sub_plans:
            (payload,) = workflow.payload_converter().to_payloads([plan.part_for(scenario_id)])
            self._sub_plans[key] = RawValue(payload)
        return self._sub_plans[key]

    @property
    def waiting_for(self) -> list[str]:
        return [self.turn_wait] if self.turn_wait else list(self._outages)[:_MAX_SHOWN_OUTAGES]

    def change_outages(self, added: Sequence[str] = (), removed: Sequence[str] = ()) -> None:
        before = self.waiting_for
        self._outages = self._outages + Counter(added) - Counter(removed)
        if self.waiting_for != before and self.plan.format >= 2:
            self.recorder.emit(events.OutageWait(waiting_for=self.waiting_for))
            if self.parent:
                self.parent.notify(kind="outages", waiting_for=self.waiting_for)

    def charge(self, ctx: LevelContext, amount: Amount, event: events.BudgetConsumed) -> None:
        ledger = self.state.ledger
        ledger.spent += amount
        event.cost_usd, event.tokens = amount.usd, amount.tokens
        event.total_cost_usd, event.total_tokens = ledger.spent.usd, ledger.spent.tokens
        self.emit(ctx, event)

    def unique_name(self, label: str) -> str:
        """Return the label the first time, then `label@2` and so on."""
        uses = self.state.name_uses[label] = self.state.name_uses.get(label, 0) + 1
        return label if uses == 1 else f"{label}@{uses}"

    def scope(self, ctx: LevelContext) -> Scope:
        state, workspace = self.state, ctx.files.workspace
        given = ctx.scored.state if ctx.scored else state
        return Scope.model_construct(
            prompt=given.prompt,
            inputs=given.inputs,
            expected=ctx.scored.expected if ctx.scored else None,
            item=ctx.item,
            item_index=ctx.item_index,
            files=given.input_files,
            session=state.session,
            history=state.history,
            compute=state.compute,
            feedback=ctx.feedback,
            workspace=WorkspaceView(workspace=workspace) if workspace else None,
            last=ctx.last,
            levels=self.records(ctx),
            budget=self.budget_at(ctx),
        )

    def budget_at(self, ctx: LevelContext) -> dict[str, int | float]:
        """Return what templates and conditions read there as `budget`."""
        budget, spent, used_s = self.state.budget, self.state.ledger.spent, self.timer.used_s
        left = self.reservations.budget - spent
        return ctx.budget or {
            **dict(budget),
            "cost_usd": spent.usd,
            "tokens": spent.tokens,
            "duration_s": used_s,
            "remaining_usd": left.usd,
            "remaining_tokens": left.tokens,
            "remaining_s": budget.max_duration_s - used_s,
        }

    @contextmanager
    def _working_on(self, summary: str) -> Iterator[None]:
        key = object()
        self.running[key] = summary
        try:
            with self.timer.working():
                yield
        finally:
            del self.running[key]

    async def sleep(self, seconds: float, summary: str) -> None:
        """Sleep, counting the time against the job's duration."""
        with self._working_on(summary):
            await workflow.sleep(min(seconds, limits.MAX_SECONDS), summary=summary)

    async def run(
        self,
        activity: core.ActivityDef[Req, Res],
        request: Req,
        ctx: LevelContext,
        action: str = "",
    ) -> Res:
        """Run an activity, labelled with its level."""
        self.check_history()
        if self.ref.trial:
            self._restrict_for_trial(activity.name, request, ctx)
        elif ctx.scored and isinstance(request, core.VerifyRequest):
            # Without `trial`, the scorers' plugins are the experiment's and not the variant's.
            request.job = ctx.scored.state.job.model_copy(update={"trial": None})
            request.passages = ctx.scored.passages
        request.plan_format, request.inline_bytes = self.plan.format, ctx.inline_bytes
        summary = ctx.summary(action)
        share = min(1, ctx.width / limits.MAX_PARALLEL) ** 3
        heartbeat_s = round(_HEARTBEAT_S + (_WIDEST_HEARTBEAT_S - _HEARTBEAT_S) * share)
        cancellation = workflow.ActivityCancellationType
        with self._working_on(summary), ExitStack() as stack:
            async with self.slots:
                if not ctx.nested and not self.recorder.all_stored:
                    request.events = stack.enter_context(self.recorder.batch())
                handle: asyncio.Future[Res] = workflow.start_activity(
                    activity.name,
                    request,
                    result_type=activity.result,
                    task_queue=activity.queue,
                    summary=summary,
                    # Activities enforce their own deadlines, and the job's timer bounds them all.
                    start_to_close_timeout=timedelta(seconds=limits.MAX_SECONDS),
                    heartbeat_timeout=timedelta(seconds=heartbeat_s),
                    retry_policy=_RETRY_AFTER_CRASH,
                    cancellation_type=cancellation.WAIT_CANCELLATION_COMPLETED
                    if activity.name == core.CALL_MODEL.name
                    else cancellation.TRY_CANCEL,
                )
                try:
                    return await result_of(handle, abandon=lambda: self.stopping is not None)
                except ActivityError as error:
                    raise to_cerebrum_error(error) from None

    def _restrict_for_trial(
        self, activity: str, request: core.ActivityRequest, ctx: LevelContext
    ) -> None:
        require_harmless(activity)
        if isinstance(request, core.FilesRequest) and request.network:
            request.network = False
            self.note_simulated(ctx.level_id, f"Commands of '{ctx.level_id}' had no network.")

    def check_history(self) -> None:
        """End the job, with a record of why, before Temporal would terminate it."""
        info = workflow.info()
        if (
            info.get_current_history_length() > _MAX_HISTORY_EVENTS
            or info.get_current_history_size() > _MAX_HISTORY_BYTES
        ):
            raise FatalJobError(
                ErrorCode.LIMIT_EXCEEDED,
                f"Level '{self.state.progress.current}' has more steps than one Temporal history "
                "holds. Make its widest `for_each` a top-level level, or move it into a sub-job.",
            )
