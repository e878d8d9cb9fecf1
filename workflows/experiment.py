"""An experiment: a job that runs each trial as a sub-job, and scores its output."""

import asyncio
from dataclasses import dataclass, replace

from temporalio import workflow

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import experiments
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.job import Fault, JobResult, ScenarioStamp
from cerebrum.payloads.plan import Plan
from cerebrum.payloads.state.experiment import ExperimentState, TrialRef
from cerebrum.payloads.state.job import JobState
from cerebrum.payloads.state.levels import AttemptCounters, VerifierReport
from cerebrum.payloads.value import Value
from cerebrum.payloads.workspace import WorkingFiles
from cerebrum.policy import call_budget, verdicts
from cerebrum.policy.selection import ModelRequirements, select
from cerebrum.spec.scenario import walk
from cerebrum.workflows.budget.reservations import Reservations
from cerebrum.workflows.cancellation import cancel_all
from cerebrum.workflows.context import Job, LevelContext, ScoredJob
from cerebrum.workflows.errors import ContinueAsNew, FatalJobError
from cerebrum.workflows.gates.approval import confirm_budget
from cerebrum.workflows.levels.sub_job import SubJobRunner
from cerebrum.workflows.levels.verifiers import verify
from cerebrum.workflows.workspace import open_workspace

_TEMPLATE_TOKENS = 2_000  # A guess. A trial that needs more asks for it.
# A model that never answers would delay every row by its whole `patience_s`. So a variant waits for
# less than that until one of its trials has ended, and for even less after one fails in an outage.
_FIRST_PATIENCE_S, _FAILING_PATIENCE_S = 60.0, 5.0
_SCORERS = -1  # Their key in `down_patience_s`, beside the variants' numbers.


async def run_experiment(job: Job, state: ExperimentState) -> Value:
    ctx = LevelContext(
        level_id=job.scenario.levels[0].id,
        path="(workspace)",
        counters=AttemptCounters(),
        files=job.state.files,
        nested=True,
        width=state.parallel,
    )
    if not state.is_confirmed:
        await confirm_budget(job)
        state.is_confirmed = True
    # The project's one clone, or an empty workspace for scorers that run code.
    await open_workspace(job, ctx)
    await _Dispatcher(job, state, ctx).run()
    return Value.of(f"See the report with: cerebrum experiments show {job.ref.job_id}")


@dataclass(frozen=True)
class _QueuedTrial:
    round: experiments.PreparedRound
    prepared: experiments.PreparedTrial

    @property
    def ref(self) -> TrialRef:
        assert self.prepared.state.job.trial is not None
        return self.prepared.state.job.trial


class _CountedReservations(Reservations):
    waiting = 0
    """How many trials and judges that have begun are waiting for money."""

    async def reserve(self, want: Amount, width: int) -> Amount:
        self.waiting += 1
        try:
            return await super().reserve(want, width)
        finally:
            self.waiting -= 1


class _Dispatcher:
    """Starts the trials in order, each once there is a slot and money for its first call.

    So a small budget runs fewer trials at once, and none spends its `max_duration_s` in a queue.
    """

    def __init__(self, job: Job, state: ExperimentState, ctx: LevelContext) -> None:
        self._job, self._state, self._ctx = job, state, ctx
        self._reservations = job.reservations = _CountedReservations(job.state, job.timer, None)
        self._queue: list[_QueuedTrial] = []
        self._running: dict[asyncio.Task[None], _QueuedTrial] = {}
        self._first_calls: dict[int, list[tuple[Amount, Amount]]] = {}
        self._is_complete = False
        self._stop: Exception | None = None
        """Why no more trials start. Those that are running may finish."""

    async def run(self) -> None:
        try:
            while self._running or (not self._stop and (self._queue or self._may_prepare)):
                await workflow.wait_condition(self._has_work)
                if ended := [task for task in self._running if task.done()]:
                    for task in ended:
                        del self._running[task]
                        task.result()
                elif self._stop:
                    continue
                elif trial := self._next():
                    self._start(trial)
                elif self._may_prepare:
                    await self._prepare_round()
        finally:
            await cancel_all(self._running)
        if self._stop:
            raise self._stop
        if not self._is_complete:
            raise ContinueAsNew

    @property
    def _may_prepare(self) -> bool:
        return not (self._is_complete or workflow.info().is_continue_as_new_suggested())

    def _has_work(self) -> bool:
        if not self._running or any(task.done() for task in self._running):
            return True
        if self._stop or len(self._running) >= self._state.parallel:
            return False
        if (trial := self._next()) is None:
            return self._may_prepare
        ledger = self._job.state.ledger
        return not self._reservations.waiting and (
            ledger.fits(self._first_reservation(trial)) or not ledger.holds
        )

    def _next(self) -> _QueuedTrial | None:
        """Return the first queued trial that does not wait for another's answers."""
        running = {trial.prepared.state.job.path for trial in self._running.values()}
        ready = (t for t in self._queue if not t.ref.shares or t.ref.shares[1] not in running)
        return next(ready, None)

    async def _prepare_round(self) -> None:
        job, state = self._job, self._state
        request = experiments.RoundRequest(
            job=job.ref, first=state.next_round, is_resumed=state.is_resumed
        )
        prepared = await job.run(experiments.PREPARE_ROUND, request, self._ctx, "read a row")
        state.next_round, self._is_complete = prepared.number + 1, not prepared.trials
        self._queue += [_QueuedTrial(prepared, trial) for trial in prepared.trials]

    def _first_reservation(self, trial: _QueuedTrial) -> Amount:
        """Estimate the reservation of the trial's most expensive call."""
        state, variant = trial.prepared.state, trial.ref.variant
        if variant not in self._first_calls:
            self._first_calls[variant] = _call_prices(self._state.plans[variant], state)
        thousands = (state.prompt.size + state.inputs.size + _TEMPLATE_TOKENS) // 1_000 + 1
        prices = self._first_calls[variant]
        most = max(
            (reply.micro_usd + prompt.micro_usd * thousands for prompt, reply in prices), default=0
        )
        return Amount(micro_usd=most).at_most(Amount.of(state.budget))

    def _start(self, trial: _QueuedTrial) -> None:
        self._queue = [other for other in self._queue if other is not trial]
        state = trial.prepared.state
        if self._job.state.project:
            state.files = self._ctx.files.model_copy(deep=True)
        patience_s = self._state.down_patience_s.get(trial.ref.variant, _FIRST_PATIENCE_S)
        trial.ref.down_patience_s = patience_s
        held = self._job.state.ledger.reserve(self._first_reservation(trial), self._state.parallel)
        state.ledger.limit = held.at_most(Amount.of(state.budget))
        self._running[asyncio.create_task(self._run_trial(trial, held))] = trial

    async def _run_trial(self, trial: _QueuedTrial, held: Amount) -> None:
        job, state = self._job, trial.prepared.state
        ctx = replace(self._ctx, path=f"score.{state.job.path[:-1]}", indexes=(trial.round.row,))
        runner = SubJobRunner(job, self._state.plans[trial.ref.variant], ctx, state, held)
        started_at = workflow.now()
        result = await _result_of(runner, state)
        duration_s = (workflow.now() - started_at).total_seconds() - runner.waited_s
        # What the trial spent before a resume is both in its cost and in the opening ledger.
        job.state.ledger.spent -= trial.prepared.spent_before
        continued_past_failure = any(
            warning.code == ErrorCode.LEVEL_FAILED for warning in result.warnings
        )
        failed_in_outage = runner.met_outage and (
            continued_past_failure or result.status != "succeeded"
        )
        if failed_in_outage or not runner.met_outage:
            patience_s = _FAILING_PATIENCE_S if failed_in_outage else None
            self._state.down_patience_s[trial.ref.variant] = patience_s
        output, reports = None, {}
        try:
            if result.error and result.error.code == ErrorCode.CAP_EXCEEDED:
                raise FatalJobError.of(result.error)
            if result.status == "budget_exceeded" and runner.denied:
                raise FatalJobError(ErrorCode.BUDGET_EXCEEDED, "")
            if result.status == "succeeded":
                output = runner.output_of(result)
                reports = await self._score(trial, runner, ctx, output)
        except FatalJobError as error:  # The trial counts as not run.
            is_budget = error.code == ErrorCode.BUDGET_EXCEEDED
            self._stop = self._stop or (self._out_of_money() if is_budget else error)
            return
        end = experiments.TrialEnd(
            job=job.ref,
            round=trial.round.number,
            trial=state.job,
            status=result.status,
            error=result.error,
            output=output,
            score=verdicts.weighted_score(job.scenario.levels[0].verifiers, reports) or 0.0,
            scorers=reports,
            started_at=started_at,
            duration_s=duration_s,
            failed_in_outage=failed_in_outage,
        )
        await job.run(experiments.RECORD_TRIAL, end, ctx, "record")

    async def _score(
        self, trial: _QueuedTrial, runner: SubJobRunner, ctx: LevelContext, output: Value
    ) -> dict[str, VerifierReport]:
        state, returned = trial.prepared.state, runner.returned
        patience_s = self._state.down_patience_s.get(_SCORERS, _FIRST_PATIENCE_S)
        scored = ScoredJob(state, trial.round.expected, returned.passages, patience_s)
        files = WorkingFiles(workspace=returned.files.workspace or ctx.files.workspace)
        ctx = replace(ctx, counters=AttemptCounters(), files=files, scored=scored)
        # Without its authors, every variant's output gets the same judge.
        reports = await verify(
            self._job, self._job.scenario.levels[0], ctx, output.with_authors([])
        )
        has_error = any(report.status == "error" for report in reports.values())
        self._state.down_patience_s[_SCORERS] = _FAILING_PATIENCE_S if has_error else None
        return reports

    def _out_of_money(self) -> FatalJobError:
        limit_usd = self._job.state.ledger.limit.usd
        message = f"max_cost_usd: the job has too little left of ${limit_usd:f} for its next row."
        return FatalJobError(ErrorCode.BUDGET_EXCEEDED, message)


async def _result_of(runner: SubJobRunner, state: JobState) -> JobResult:
    try:
        return await runner.run()
    except CerebrumError as error:  # Someone has cancelled or terminated this one job.
        return JobResult(
            job_id=state.job.job_id,
            status="cancelled",
            error=Fault(code=error.code, message=error.message),
            scenario=ScenarioStamp(id=state.job.scenario_id),
        )


def _call_prices(plan: Plan, state: JobState) -> list[tuple[Amount, Amount]]:
    """Return, for each `llm` level, the worst case of 1,000 tokens in and of its whole reply."""
    levels = (level for each in plan.scenarios.values() for level in walk(each.scenario.levels))
    return [
        (
            call_budget.reservation(model, 1_000, 0),
            call_budget.reservation(
                model, 0, call_budget.output_cap(model, level.max_output_tokens)
            ),
        )
        for level in levels
        if level.kind == "llm"
        for model in select(level, ModelRequirements(state.compute), plan.offer).candidates[:1]
    ]
