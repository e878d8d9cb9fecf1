"""Reads everything that a job did. For a fork, this includes what it reused from its source."""

from dataclasses import dataclass, replace

from cerebrum.errors import ErrorCode, InputError
from cerebrum.evals.outcome import EventLog
from cerebrum.store.journal.recordings import CallRow, EffectRow, RecordedJob, Recordings

WORKSPACE = "(workspace)"


@dataclass(frozen=True)
class Journals:
    logs: list[EventLog]
    """The root job's comes first."""
    calls: list[CallRow]
    effects: list[EffectRow]


async def read(stored: Recordings, job: RecordedJob) -> Journals:
    if retried := (job.input or {}).get("retry_of"):
        message = f"'{job.job_id}' is a retry of '{retried}', which no replay can follow."
        raise InputError(
            ErrorCode.CANNOT_RECORD, f"{message} Run the scenario again, and record that job."
        )
    logs = [
        EventLog(each.path, each.scenario_id, await stored.events(each.job_id))
        for each in await stored.family(job)
    ]
    own = Journals(logs, await stored.calls(job), await stored.effects(job))
    if not (fork := (job.input or {}).get("fork")):
        return own
    return _splice(await read(stored, await stored.job(fork["job_id"])), own)


def _splice(source: Journals, fork: Journals) -> Journals:
    before, after = source.logs[0].events, fork.logs[0].events
    reused = [at for at, event in enumerate(after) if event.data.get("reused")]
    ends = [at for at, event in enumerate(before) if event.ends_a_stage]
    before = before[: ends[len(reused) - 1] + 1] if reused else []
    after = after[reused[-1] + 1 :] if reused else after
    started = [event for event in before if event.type == "level_started"]
    attempts = tuple(f"{e.level_id}.{e.data['visit']}.{e.data['attempt']}" for e in started)
    effects = {e.path: e for e in fork.effects} | {
        e.path: e for e in source.effects if e.path == WORKSPACE or e.path.startswith(attempts)
    }
    sub_jobs = [log for log in source.logs if log.path.startswith(attempts)]
    return Journals(
        [replace(fork.logs[0], events=[*before, *after]), *sub_jobs, *fork.logs[1:]],
        [*(call for call in source.calls if call.path.startswith(attempts)), *fork.calls],
        list(effects.values()),
    )
