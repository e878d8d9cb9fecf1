"""The journals of an experiment's trials: sharing answers among them, and measuring each."""

from datetime import datetime

from pydantic import BaseModel

from cerebrum.payloads.budget import MICRO
from cerebrum.payloads.experiments import LevelMeasure
from cerebrum.payloads.messages import ModelRequest
from cerebrum.payloads.state.job import JobRef
from cerebrum.store.database import Database
from cerebrum.store.journal.calls import fingerprint


class TrialMeasures(BaseModel):
    cost_usd: float
    levels: dict[str, LevelMeasure]
    simulated: list[str]
    skipped_s: float
    """How long the answers took that it shared, or had bought before it was resumed."""


async def share_answer(
    database: Database, job: JobRef, path: str, model: str, request: ModelRequest
) -> bool:
    """Copy, at no cost, the other trial's answer from this model to this request at this place."""
    if not (job.trial and job.trial.shares):
        return False
    own, other = job.trial.shares
    rows = await database.rows(
        """INSERT INTO calls (root_run, path, send, job_id, level_id, model, request, activity,
                              holder, lease_until, micro_usd, tokens, usage, reply, turn, sent_at,
                              ended_at, fingerprint, reused)
           SELECT root_run, %(path)s,
                  (SELECT count(*) + 1 FROM calls WHERE root_run = %(run)s AND path = %(path)s),
                  %(job)s, level_id, model, request, activity, holder, lease_until, 0, 0, usage,
                  reply, turn, sent_at, ended_at, fingerprint, true
           FROM calls WHERE root_run = %(run)s AND path = %(source)s AND model = %(model)s
               AND fingerprint = %(fingerprint)s AND reply IS NOT NULL
               AND NOT EXISTS (SELECT FROM calls WHERE root_run = %(run)s AND path = %(path)s
                               AND reply IS NOT NULL AND fingerprint = %(fingerprint)s)
           ORDER BY send DESC LIMIT 1 ON CONFLICT DO NOTHING RETURNING 1""",
        {
            "run": job.root_run,
            "job": job.job_id,
            "path": path,
            "source": other + path.removeprefix(own),
            "model": model,
            "fingerprint": fingerprint(request),
        },
    )
    return bool(rows)


async def measure_trial(database: Database, job: JobRef, started_at: datetime) -> TrialMeasures:
    """Measure a trial's job with its sub-jobs, whose levels are named `<scenario>/<level>`."""
    params = {
        "id": job.job_id,
        "run": job.root_run,
        "path": job.path,
        "other": job.trial.shares[1] if job.trial and job.trial.shares else None,
        "started": started_at,
    }
    # A call with no reply and no usage was lost in a crash, which says nothing of the variant.
    calls = await database.rows(
        """SELECT concat(CASE WHEN job_id <> %(id)s THEN scenario_id || '/' END, level_id) AS level,
                  model, count(reply) FILTER (WHERE calls.path !~ ':[^/]*$') AS answers,
                  sum(coalesce((SELECT micro_usd FROM calls source
                                WHERE calls.reused AND source.root_run = calls.root_run
                                  AND source.path = %(other)s
                                      || substr(calls.path, length(%(path)s) + 1)
                                  AND source.holder = calls.holder LIMIT 1),
                               calls.micro_usd))::bigint AS micro_usd,
                  coalesce(extract(epoch FROM sum(calls.ended_at - sent_at)
                      FILTER (WHERE reused OR calls.ended_at < %(started)s)), 0)::float AS skipped_s
           FROM calls JOIN jobs USING (job_id)
           WHERE calls.root_run = %(run)s AND calls.path >= %(path)s
             AND calls.path < %(path)s || '~' AND (reply IS NOT NULL OR usage IS NOT NULL)
           GROUP BY 1, 2 ORDER BY min(sent_at)""",
        params,
    )
    events = await database.rows(
        """SELECT concat(CASE WHEN job_id <> %(id)s THEN scenario_id || '/' END, level_id) AS level,
                  type, data->>'kind' AS kind, data->>'message' AS message,
                  concat(job_id, data->>'indexes') AS place, data->'error'->>'code' AS code
           FROM jobs JOIN events USING (job_id)
           WHERE trial_id = %(id)s AND data->>'skipped' IS NULL
             AND type IN ('level_started', 'level_finished', 'effect_simulated')
           ORDER BY ts, seq""",
        params,
    )
    latest: dict[str, dict[str, LevelMeasure]] = {}
    for event in events:
        if event["kind"] == "llm":
            latest.setdefault(event["level"], {})[event["place"]] = LevelMeasure(passed=False)
        elif event["type"] == "level_finished" and event["level"] in latest:
            ended = LevelMeasure(passed=not event["code"], error_code=event["code"])
            latest[event["level"]][event["place"]] = ended
    levels = {name: min(each.values(), key=lambda m: m.passed) for name, each in latest.items()}
    for row in calls:
        if measure := levels.get(row["level"]):
            measure.cost_usd = round(measure.cost_usd + row["micro_usd"] / MICRO, 6)
            measure.calls |= {row["model"]: row["answers"]} if row["answers"] else {}
    simulated = (event["message"] for event in events if event["type"] == "effect_simulated")
    return TrialMeasures(
        cost_usd=sum(row["micro_usd"] for row in calls) / MICRO,
        levels=levels,
        simulated=list(dict.fromkeys(simulated)),
        skipped_s=sum(row["skipped_s"] for row in calls),
    )
