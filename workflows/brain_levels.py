"""How the Brain's work shows as levels, in the job's events and its result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cerebrum.errors import CerebrumError
from cerebrum.payloads import events
from cerebrum.payloads.job import Fault
from cerebrum.payloads.scope import LevelRecord
from cerebrum.payloads.value import Value
from cerebrum.policy import verdicts
from cerebrum.policy.conflicts import Tally
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.level import finished, run_level


def place_of(job: Job, level_id: str) -> Place:
    job.state.progress.current = level_id
    return Place(
        level_id=level_id,
        path=job.ref.path + level_id,
        feedback="",
        last=None,
        subject=None,
        tally=Tally(visits=1),
        files=job.state.files,
    )


def level_named(job: Job, level_id: str) -> LlmLevel:
    level = next(level for level in job.scenario.levels if level.id == level_id)
    assert isinstance(level, LlmLevel)
    return level


async def consult(job: Job, level_id: str, place: Place) -> Value | Fault:
    """Run one of the Brain's own `llm` levels."""
    job.state.progress.current = level_id
    own = replace(place, level_id=level_id, path=f"{place.path}/{level_id}")
    outcome = await run_level(job, level_named(job, level_id), own)
    if response := outcome.response:
        return Fault(code=response.failure.code, message=response.failure.message)
    assert outcome.record.output is not None
    return outcome.record.output


@contextmanager
def own_level(job: Job, place: Place, kind: str) -> Iterator[LevelRecord]:
    """A level that no scenario lists. It passes unless its block raises."""
    record = LevelRecord(id=place.level_id, verdict=verdicts.PASS, attempts=1, visits=1)
    job.emit(place, events.LevelStarted(kind=kind, visit=1, attempt=1))

    def end(error: Fault | None) -> None:
        job.state.progress.records[record.id] = record
        job.emit(place, finished(record).model_copy(update={"error": error}))

    try:
        yield record
    except CerebrumError as error:
        record.verdict = verdicts.FAIL
        end(Fault(code=error.code, message=error.message))
        raise
    end(None)
