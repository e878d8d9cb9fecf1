"""Makes a data set's rows from past jobs, with what a person approved as `expected`."""

from collections.abc import Sequence
from typing import Any

from cerebrum.experiments.approved_output import (
    FinishedLevel,
    HumanDecision,
    NotApproved,
    approved_output,
)
from cerebrum.payloads.datasets import ApprovedJobs
from cerebrum.payloads.events import Event
from cerebrum.payloads.experiments import EXPERIMENT, DataRow
from cerebrum.payloads.job import UNFINISHED
from cerebrum.payloads.job_row import JobRow
from cerebrum.payloads.value import Value
from cerebrum.spec.outline import OutlineNode
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.files import FileStore
from cerebrum.store.jobs.decisions import ClosedGate, DecisionQueries
from cerebrum.store.jobs.queries import JobQueries, load_outline

_REJECTED = "a gate was rejected"
_TIMED_OUT = "a gate timed out"
_NO_GATE = "no person decided a gate"


async def approved_jobs(database: Database, jobs: Sequence[JobRow]) -> ApprovedJobs:
    """Return a row for each of these jobs whose output a person approved."""
    found, reader = ApprovedJobs(), _JobReader(database)
    for job in jobs:
        try:
            row, advice = await reader.row(job)
        except NotApproved as reason:
            found.add(ApprovedJobs(left_out={str(reason): 1}))
        else:
            found.add(
                ApprovedJobs(rows=[row], job_ids=[job.job_id], notes=[advice] if advice else [])
            )
    return found


class _JobReader:
    def __init__(self, database: Database) -> None:
        self._database, self._blobs = database, BlobStore(database)
        self._queries, self._decisions = JobQueries(database), DecisionQueries(database)

    async def row(self, job: JobRow) -> tuple[DataRow, str | None]:
        gates = await self._decided_gates(job)
        stored = await self._queries.input(job.job_id)
        outline = await load_outline(self._database, job.job_id)
        if stored is None or outline is None:
            raise NotApproved("its input is no longer stored")
        if (stored.get("project") or {}).get("repo"):
            raise NotApproved("it worked on a repository, which a row cannot hold")
        if job.turn and await self._decisions.read_earlier_turns(job.job_id):
            raise NotApproved("it read earlier turns, which a row cannot hold")
        nodes = {node.id: node for node in outline.nodes}
        events = await self._decisions.finished_levels(job.job_id, list(nodes))
        levels = [await self._level(nodes[str(event.level_id)], event) for event in events]
        decisions = [
            await self._decision(gate, position)
            for gate in gates
            if (position := _position(gate, events, nodes)) is not None
        ]
        if not decisions:
            raise NotApproved(_NO_GATE)
        result = await self._queries.result(job.job_id)
        output = await self._load(result.output, result.output_ref)
        expected, advice = approved_output(output, levels, decisions)
        given = await self._blobs.job_input(stored)
        files = [file.id for file in await FileStore(self._database).of_job(job.job_id)]
        row = DataRow(
            prompt=given["prompt"], inputs=given["inputs"], files=files, expected=expected
        )
        return row, advice

    async def _decided_gates(self, job: JobRow) -> list[ClosedGate]:
        if job.parent_id:
            is_trial = job.labels.get(EXPERIMENT) == job.parent_id
            raise NotApproved("an experiment ran it" if is_trial else "it is part of another job")
        if job.status in UNFINISHED:
            raise NotApproved("it has not ended")
        if job.retried_by:
            raise NotApproved("it was retried")
        gates = await self._decisions.last_decisions(job.job_id)
        statuses = {gate.status for gate in gates}
        if "timed_out" in statuses:
            raise NotApproved(_TIMED_OUT)
        if "rejected" in statuses or job.status == "rejected":
            raise NotApproved(_REJECTED)
        if job.status != "succeeded":
            raise NotApproved("it did not succeed")
        if not gates:
            raise NotApproved(_NO_GATE)
        return gates

    async def _level(self, node: OutlineNode, event: Event) -> FinishedLevel:
        output = await self._load(event.data["output"], event.data["output_ref"])
        return FinishedLevel(node.id, node.kind, output)

    async def _decision(self, gate: ClosedGate, position: int) -> HumanDecision:
        return HumanDecision(
            position,
            proposed=await self._load(gate.proposed_values, gate.proposed_ref),
            approved=await self._load(gate.approved_values, gate.approved_ref),
            answer=gate.answer if gate.status == "answered" else None,
            options=gate.options or (),
        )

    async def _load(self, data: Any, ref: str | None) -> Any:
        return await self._blobs.load(Value(ref=ref)) if ref else data


def _position(gate: ClosedGate, events: list[Event], nodes: dict[str, OutlineNode]) -> int | None:
    """Return the index of the event that ended the gate's level, or the level around it."""
    if gate.job_id == events[0].job_id:
        return next((at for at, event in enumerate(events) if event.ts >= gate.closed_at), None)
    # It was decided in the job that this one retries, and counts only if its level was reused.
    for at, event in reversed(list(enumerate(events))):
        node = nodes[str(event.level_id)]
        if event.data.get("reused") and gate.level_id in (node.id, *node.children):
            return at
    return None
