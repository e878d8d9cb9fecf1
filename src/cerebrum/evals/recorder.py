"""Builds a fixture from the journals of a finished job."""

from pathlib import Path
from typing import Any

from cerebrum import settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.evals import job_files, journals, masking, starting_files
from cerebrum.evals.fixture import (
    Cassette,
    Fixture,
    RecordedCall,
    RecordedDecision,
    RecordedRequest,
    RecordedTool,
    RecordedWait,
    abridged,
)
from cerebrum.evals.outcome import EventLog, ObservedRun, comparable_output, observe
from cerebrum.jobs.planning import plugins_for
from cerebrum.llm.model_snapshot import ModelSnapshot
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.payloads.activities.pull_request import PULL_REQUEST_EFFECT, REVIEW_EFFECT
from cerebrum.payloads.events import Event
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import BudgetLimits, JobInput, Project
from cerebrum.payloads.knowledge import Passage
from cerebrum.payloads.messages import ModelRequest
from cerebrum.payloads.value import Value
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.json_schema.forms import FormEdit
from cerebrum.spec.names import DOCUMENT_TOOLS, WORKSPACE_TOOLS
from cerebrum.spec.waits import READERS
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.files import FileStore
from cerebrum.store.journal.brain_steps import PLAN_EFFECT
from cerebrum.store.journal.effects import CONTEXT_EFFECT
from cerebrum.store.journal.recordings import CallRow, EffectRow, RecordedJob, Recordings
from cerebrum.workspace.workspaces import Workspaces

SCRIPTED = "scripted"
COMMAND = "run_command"
_RERUN_IN_REPLAY = {*WORKSPACE_TOOLS, "open_workspace", PLAN_EFFECT} - {COMMAND}
# Having a sandbox depends on the machine, so the replay's own option decides this gate.
_NO_SANDBOX_GATE = "confirm_no_sandbox"
_DECISION_FIELDS = ("decision", "by", "comment", "text", "timed_out")
_SETTINGS = {
    *("reply_schema", "effort", "max_output_tokens"),
    *("temperature", "top_p", "stop", "counted_tokens"),
}


def record_request(model: str, request: ModelRequest) -> RecordedRequest:
    limits = request.model_dump(include=_SETTINGS)
    if results := request.last_results:
        return RecordedRequest(model=model, results=[result.text for result in results], **limits)
    tools = [tool.name for tool in request.tools]
    return RecordedRequest(
        model=model,
        system=request.system,
        prompt=request.prompt,
        files=[f"{file.name} ({file.id}) as {file.sent_as}" for file in request.files],
        history_turns=request.history_turns,
        tools=tools,
        **limits,
    )


def wait_request(fields: dict[str, Any]) -> dict[str, Any]:
    """Return what a wait is for, from its `wait_started` event or its preparation, as JSON."""
    return {key: fields[key] for key in READERS if fields.get(key) is not None}


class FixtureRecorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stored = Recordings(database)
        self._blobs = BlobStore(database)

    async def recordable(self, job_id: str) -> RecordedJob:
        job = await self._stored.job(job_id)
        if job.root_id != job.job_id:
            raise _cannot_record(job, f"it is a sub-job. Record '{job.root_id}', which includes it")
        if job.scenario_id == BRAIN and job.input and job.plan_format < 2:
            raise _cannot_record(job, "version 0.1.0 ran it, with other prompts. Ask again")
        if job.result is None:
            raise _cannot_record(job, "it has not ended. Wait for it, or cancel it")
        if job.result.error and job.result.error.code == ErrorCode.CAP_EXCEEDED:
            raise _cannot_record(job, "it met its tenant's cap, and a replay has none")
        if job.lineup is None or job.input is None:
            raise _cannot_record(job, "it was refused before it began. Run it again")
        return job

    async def step_scenarios(self, job: RecordedJob) -> dict[str, str]:
        """Return the scenario that each step of a `brain` job ran. Any other job has none."""
        family = await self._stored.family(job) if job.scenario_id == BRAIN else []
        return {sub.path[:-1]: sub.scenario_id for sub in family if sub.path.count("/") == 1}

    async def observed(self, job: RecordedJob, bundle: Bundle) -> ObservedRun:
        return await self._observe(job, (await journals.read(self._stored, job)).logs, bundle)

    async def calls(self, job: RecordedJob) -> dict[str, list[RecordedCall]]:
        return _calls(await self._stored.calls(job))

    async def fixture(self, job: RecordedJob, bundle: Bundle) -> Fixture:
        """Return the job's fixture, without its files, its starting files and its overrides."""
        done = await journals.read(self._stored, job)
        cassette = Cassette(
            lineup=ModelSnapshot.model_validate(job.lineup),
            calls=_calls(done.calls),
            tool_specs={tool.name: tool for row in done.calls for tool in row.request.tools},
            scenarios=await self.step_scenarios(job),
        )
        for effect in done.effects:
            await self._add_effect(cassette, effect, job)
        for log in done.logs:
            await self._add_events(cassette, log)
        await self._add_waits(cassette, done.logs[0])
        given = await self._input(job, bundle)
        for effect in done.effects:
            if effect.name == REVIEW_EFFECT and effect.outcome and effect.outcome.output:
                prompt = await self._blobs.load(effect.outcome.output)
                given = given.model_copy(update={"prompt": prompt})
        masking.remember_pasted(given)
        masking.remember_received(cassette)
        models = {s.request.model for sends in cassette.calls.values() for s in sends if s.answered}
        return Fixture(
            format=job.plan_format,
            source=f"recorded from {', '.join(sorted(models)) or 'a job that called no model'}",
            input=given,
            expected=(await self._observe(job, done.logs, bundle)).expected,
            cassette=cassette,
        )

    async def add_starting_files(self, cassette: Cassette, job: RecordedJob, *, scan: bool) -> None:
        for effect in (await journals.read(self._stored, job)).effects:
            if effect.path == journals.WORKSPACE:
                if not (workspace := effect.outcome and effect.outcome.workspace):
                    raise _cannot_record(job, "its project never opened. Run it again")
                workspaces = Workspaces(self._database)
                cassette.workspace = await starting_files.read(workspaces, workspace, scan=scan)

    async def add_job_files(
        self, cassette: Cassette, job: RecordedJob, fixture_path: Path, *, scan: bool
    ) -> None:
        if stored := (job.input or {}).get("input_files"):
            files = [JobFile(**file) for file in await self._blobs.load(Value(**stored))]
            store = FileStore(self._database)
            await job_files.check_for_secrets(store, job.tenant, files, scan=scan)
            cassette.files = await job_files.keep(store, job.tenant, files, fixture_path)

    async def _observe(self, job: RecordedJob, logs: list[EventLog], bundle: Bundle) -> ObservedRun:
        assert job.result is not None
        observed = observe(job.result, logs, bundle)
        if job.plan_format >= 2 and observed.is_repeatable:
            output = await self._whole(dict(job.result), "output")
            observed.expected.output = abridged(comparable_output(output))
        return observed

    async def _whole(self, data: dict[str, Any], name: str) -> Any:
        """Return a field of an event or a result, which holds a large one by reference."""
        return await self._blobs.load(Value(data=data.get(name), ref=data.get(f"{name}_ref")))

    async def _input(self, job: RecordedJob, bundle: Bundle) -> JobInput:
        given = await self._blobs.job_input(job.input or {})
        defaults = dict(bundle.scenarios[bundle.root].scenario.budget)
        # The other limits come from the scenario, so that a change to them shows in a replay.
        lower = {name: limit for name, limit in given["budget"].items() if limit < defaults[name]}
        project, history = given.get("project"), given.get("history")
        return JobInput(
            prompt=given["prompt"],
            inputs=given["inputs"],
            history=await self._blobs.load(Value(**history)) if history else [],
            tenant=job.tenant,
            compute=given["compute"],
            budget=BudgetLimits(**lower),
            project=Project(name=project["name"], deploy=project["deploy"]) if project else None,
            session=given.get("session") or job.session,
            labels=job.labels or {},
        )

    async def _add_effect(self, cassette: Cassette, effect: EffectRow, job: RecordedJob) -> None:
        if effect.name in (PULL_REQUEST_EFFECT, REVIEW_EFFECT):
            return  # A replay has no forge.
        outcome = effect.outcome or EffectResult()
        if _is_document_tool(effect.name, job):  # It runs again, so it needs no result.
            cassette.tools[effect.path] = RecordedTool(
                name=effect.name,
                arguments=abridged(effect.request),
                answered=effect.outcome is not None,
            )
            return
        output = await self._blobs.load(outcome.output) if outcome.output else None
        if effect.name == CONTEXT_EFFECT:
            cassette.context[effect.path] = [Passage(**passage) for passage in output or ()]
        elif effect.name not in _RERUN_IN_REPLAY and not effect.path.endswith("(deploy)/send"):
            cassette.tools[effect.path] = RecordedTool(
                name=effect.name,
                arguments=effect.request,
                output=output,
                error=outcome.error,
                sources=outcome.sources,
                answered=effect.outcome is not None,
            )

    async def _add_events(self, cassette: Cassette, log: EventLog) -> None:
        gates: dict[str, dict[str, Any]] = {}
        for event in log.events:
            data = event.data
            if event.type == "model_fallback":
                models = cassette.passed_over.get(event.level_id or "", [])
                cassette.passed_over[event.level_id or ""] = sorted({*models, data["from"]})
            if log.path or _NO_SANDBOX_GATE in data.get("gate_id", ""):
                continue  # The root decides its sub-jobs' gates, and has their events too.
            cassette.stopped |= _is_stop(event)
            if event.type == "approval_requested":
                gates[data["gate_id"]] = data
            elif event.type == "approval_decided":
                gate_id = data["gate_id"]
                cassette.decisions[gate_id] = await self._decision(gates[gate_id], data)

    async def _decision(self, gate: dict[str, Any], decided: dict[str, Any]) -> RecordedDecision:
        proposed, approved = await self._whole(gate, "values"), await self._whole(decided, "values")
        edit = FormEdit() if approved is None else FormEdit.between(proposed or {}, approved)
        return RecordedDecision(
            question=str(await self._whole(gate, "prompt")),
            proposed=proposed,
            **{key: decided[key] for key in _DECISION_FIELDS if key in decided},
            values=edit.values,
            unset=edit.unset,
        )

    async def _add_waits(self, cassette: Cassette, root: EventLog) -> None:
        """The root job runs its sub-jobs' waits, so it has their events too."""
        waits: dict[str, RecordedWait] = {}
        for event in root.events:
            data = event.data
            if event.type == "wait_started":
                wait = RecordedWait(request=wait_request(data), answered=False)
                waits[data["wait_id"]] = wait
                cassette.waits.setdefault(data["step"], []).append(wait)
            elif event.type == "wait_finished" and not data["withdrawn"]:
                wait = waits[data["wait_id"]]
                wait.data = (await self._whole(data, "output"))["data"]
                wait.timed_out, wait.answered = data["timed_out"], True


def _is_document_tool(name: str, job: RecordedJob) -> bool:
    """Whether it is a built-in one, and not a plugin of that name."""
    if name not in DOCUMENT_TOOLS:
        return False
    return name not in plugins_for(job.plugin_folders, settings.environment()).tools


def _calls(rows: list[CallRow]) -> dict[str, list[RecordedCall]]:
    calls: dict[str, list[RecordedCall]] = {}
    for row in rows:
        sent = RecordedCall(
            request=record_request(row.model, row.request),
            reply=row.reply,
            tool_calls=row.turn.tool_calls if row.turn else [],
            failure=row.failure,
            usage=row.usage,
        )
        # Drop a send that was lost in a crash, and a reply from before a reset.
        earlier = [each for each in calls.get(row.path, []) if each.failure]
        calls[row.path] = [*earlier, sent]
    return calls


def _is_stop(event: Event) -> bool:
    if event.type == "budget_exceeded":
        return bool(event.data["limit"] == "max_duration_s")
    return event.type == "final" and event.data["status"] == "cancelled"


def _cannot_record(job: RecordedJob, why: str) -> InputError:
    return InputError(ErrorCode.CANNOT_RECORD, f"Job '{job.job_id}' cannot be recorded: {why}.")
