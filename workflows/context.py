"""What every level works with: its job, and its place in that job."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from cerebrum import limits
from cerebrum.errors import CerebrumError
from cerebrum.payloads import events, links, steps
from cerebrum.payloads.files import Files
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.scope import LevelRecord, Scope, WorkspaceView
from cerebrum.payloads.state import JobState
from cerebrum.payloads.stop_steps import Stopped
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.policy.conflicts import Tally
from cerebrum.policy.ledger import Amount
from cerebrum.policy.verdicts import FAIL
from cerebrum.spec.verdict_words import is_failing
from cerebrum.workflows.clock import Clock
from cerebrum.workflows.endings import JobEnd
from cerebrum.workflows.gates import Gates
from cerebrum.workflows.purse import Purse
from cerebrum.workflows.recorder import Recorder
from cerebrum.workflows.slots import Slot
from cerebrum.workflows.tasks import result_of
from cerebrum.workflows.uplink import Uplink

Request = TypeVar("Request", bound=steps.StepRequest)

# A step reports its own failures as final, so Temporal repeats one only if its worker was lost.
_AFTER_A_CRASH = RetryPolicy(
    initial_interval=timedelta(milliseconds=100),
    maximum_interval=timedelta(seconds=2),
)
_HEARTBEAT_S = 5
# Temporal takes one job's heartbeats in turn, and each costs it more as the job has more steps
# running. So the widest fan-outs send few: the timeout is 8 s at 100 steps, and this at 200.
_WIDEST_HEARTBEAT_S = 30
# Just short of the 51,200 events and 50 MB at which Temporal would terminate the job unrecorded.
_MAX_HISTORY_EVENTS = 47_000
_MAX_HISTORY_BYTES = 40 * limits.MIB
_SHOWN_OUTAGES = 10


@dataclass(frozen=True)
class Place:
    """Where a level runs: at the top, or as one child of an aggregator."""

    level_id: str
    path: str
    """Unique to this attempt in the whole root job: the key of its calls."""
    feedback: str
    last: LevelRecord | None
    subject: Value | None
    """What a `verify` level checks."""
    tally: Tally
    files: Files
    lift: int = 0
    """Its own escalations to a stronger tier, and those of the aggregators round it."""
    item: Value | None = None
    indexes: tuple[int, ...] = ()
    nested: bool = False
    width: int = 1
    """How many places may be at work side by side."""
    slot: Slot | None = None
    """Its share of its aggregator's `max_parallel`, which it gives up at a gate."""
    inline_bytes: int = INLINE_BYTES
    budget: dict[str, int | float] | None = None
    """What conditions read in place of the budget as it stands."""

    @property
    def label(self) -> str:
        return self.level_id + "".join(f"[{index}]" for index in self.indexes)


class Job:
    def __init__(self, plan: Plan, state: JobState, recorder: Recorder, gates: Gates) -> None:
        self.plan = plan
        self.state = state
        self.ref = state.job
        self.planned = plan.scenarios[state.job.scenario_id]
        self.scenario = self.planned.scenario
        self.recorder = recorder
        self.gates = gates
        self.uplink = Uplink(state.job.parent_id, state) if state.job.parent_id else None
        gates.uplink = self.uplink
        self.clock = Clock(state.duration_s, lambda: bool(gates.open))
        self.purse = Purse(state, self.clock, self.uplink)
        self.sub_jobs: dict[str, Callable[[links.Message], None]] = {}
        self.prepared_models: dict[str, steps.Prepared] = {}
        self.stalled = ""
        """Why a level that was stopped had been waiting for a model."""
        self._outages: Counter[str] = Counter()
        self.calls_in_flight: dict[str, None] = {}
        self.stopping: asyncio.Task[Stopped] | None = None
        """Set once the whole job is being stopped. It gives the charges of those calls."""
        self.leaves_sub_jobs = False
        """It is ending without waiting for them. Temporal then cancels each."""
        self._sub_plans: dict[tuple[int, str], RawValue] = {}
        self.preparing = asyncio.Lock()
        self.asking_for_leave = asyncio.Lock()
        self.slots = asyncio.Semaphore(limits.MAX_PARALLEL)

    def emit(self, place: Place, data: events.LevelEvent) -> None:
        data.item = place.indexes[-1] if place.indexes else None
        self.recorder.emit(data, place.level_id)

    def sub_plan(self, plan: Plan, scenario_id: str) -> RawValue:
        """What a sub-job needs of the plan, written as JSON only once however many start."""
        if (key := (id(plan), scenario_id)) not in self._sub_plans:
            (payload,) = workflow.payload_converter().to_payloads([plan.part_for(scenario_id)])
            self._sub_plans[key] = RawValue(payload)
        return self._sub_plans[key]

    def fails(self, verdict: str | None) -> bool:
        return is_failing(verdict) if self.plan.format >= 2 else verdict == FAIL

    @property
    def waiting_for(self) -> list[str]:
        return list(self._outages)[:_SHOWN_OUTAGES]

    @contextmanager
    def waiting_out(self, outage: str) -> Iterator[None]:
        """Show, while the block runs, what the job waits for. Equal sentences are shown once."""
        self.change_outages(added=[outage])
        try:
            with self.clock.working():
                yield
        finally:
            self.change_outages(removed=[outage])

    def change_outages(self, added: Sequence[str] = (), removed: Sequence[str] = ()) -> None:
        before = self.waiting_for
        self._outages = self._outages + Counter(added) - Counter(removed)
        if self.waiting_for != before and self.plan.format >= 2:
            self.recorder.emit(events.OutageWait(waiting_for=self.waiting_for))
            if self.uplink:
                self.uplink.tell(kind="outages", waiting_for=self.waiting_for)

    def charge(self, place: Place, amount: Amount, event: events.BudgetConsumed) -> None:
        ledger = self.state.ledger
        ledger.spent += amount
        event.cost_usd, event.tokens = amount.usd, amount.tokens
        event.total_cost_usd, event.total_tokens = ledger.spent.usd, ledger.spent.tokens
        self.emit(place, event)

    def unique_name(self, label: str) -> str:
        """The label the first time, then `label@2` and so on."""
        uses = self.state.name_uses[label] = self.state.name_uses.get(label, 0) + 1
        return label if uses == 1 else f"{label}@{uses}"

    def scope(self, place: Place) -> Scope:
        state, spent, used_s = self.state, self.state.ledger.spent, self.clock.used_s
        left, workspace = self.purse.budget - spent, place.files.workspace
        return Scope.model_construct(
            prompt=state.prompt,
            inputs=state.inputs,
            item=place.item,
            feedback=place.feedback,
            workspace=WorkspaceView(workspace=workspace) if workspace else None,
            last=place.last,
            levels=state.progress.records,
            budget=place.budget
            or {
                **dict(state.budget),
                "cost_usd": spent.usd,
                "tokens": spent.tokens,
                "duration_s": used_s,
                "remaining_usd": left.usd,
                "remaining_tokens": left.tokens,
                "remaining_s": state.budget.max_duration_s - used_s,
            },
        )

    async def run(
        self,
        step: steps.Step[Request, steps.Result],
        request: Request,
        place: Place,
        doing: str = "",
    ) -> steps.Result:
        """Run one step as an activity that is labelled with its level."""
        self._check_history()
        request.plan_format, request.inline_bytes = self.plan.format, place.inline_bytes
        with self.clock.working(), ExitStack() as riding:
            async with self.slots:
                if not place.nested and not self.recorder.all_stored:
                    request.events = riding.enter_context(self.recorder.batch())
                return await _execute(self, step, request, place, doing)

    def _check_history(self) -> None:
        info = workflow.info()
        if (
            info.get_current_history_length() > _MAX_HISTORY_EVENTS
            or info.get_current_history_size() > _MAX_HISTORY_BYTES
        ):
            raise JobEnd(
                "limit_exceeded",
                f"Level '{self.state.progress.current}' has more steps than one Temporal history "
                "holds. Make its widest `for_each` a top-level level, or move it into a sub-job.",
            )


async def _execute(
    job: Job, step: steps.Step[Request, steps.Result], request: Request, place: Place, doing: str
) -> steps.Result:
    summary = place.label + (f": {doing}" if doing else "")
    share = min(1, place.width / limits.MAX_PARALLEL) ** 3
    heartbeat_s = round(_HEARTBEAT_S + (_WIDEST_HEARTBEAT_S - _HEARTBEAT_S) * share)
    cancellation = workflow.ActivityCancellationType
    handle = workflow.start_activity(
        step.name,
        request,
        result_type=step.result,
        task_queue=step.queue,
        summary=summary[: limits.MAX_NAME_CHARS],
        # Steps keep their own deadlines, and the job's timer bounds them all.
        start_to_close_timeout=timedelta(seconds=limits.MAX_SECONDS),
        heartbeat_timeout=timedelta(seconds=heartbeat_s),
        retry_policy=_AFTER_A_CRASH,
        cancellation_type=cancellation.WAIT_CANCELLATION_COMPLETED
        if step.name == steps.CALL_MODEL.name
        else cancellation.TRY_CANCEL,
    )
    try:
        result: steps.Result = await result_of(handle, abandon=lambda: job.stopping is not None)
    except ActivityError as error:
        raise failure_of(error) from None
    return result


def failure_of(error: ActivityError | ApplicationError) -> CerebrumError:
    cause = error.cause if isinstance(error, ActivityError) else error
    if isinstance(cause, ApplicationError):
        return CerebrumError(cause.type or "internal_error", cause.message)
    return CerebrumError("internal_error", str(cause))
