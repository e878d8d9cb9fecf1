"""Reuse of an earlier job's journals and gate decisions by a fork or a retry."""

import re
from collections.abc import Sequence
from typing import LiteralString

from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities.job_retry import ReuseCheck
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Gate
from cerebrum.payloads.state.job import JobRef
from cerebrum.payloads.state.levels import StageRecord
from cerebrum.spec.names import BUILT_IN_TOOLS, WORKSPACE_TOOLS
from cerebrum.store.database import Database
from cerebrum.store.journal.effects import CONTEXT_EFFECT

_ITEM = re.compile(r"/[^/\[]+\[(\d+)\]")
_SOURCE_ROWS: LiteralString = r"""root_run = %(source)s
    AND (%(all)s OR substring(path FROM '^[^.]+\.\d+\.\d+') = ANY(%(attempts)s))"""
_COPY_CALLS: LiteralString = f"""
    INSERT INTO calls (root_run, path, send, job_id, level_id, model, request, activity, holder,
                       lease_until, micro_usd, tokens, usage, reply, turn, sent_at, ended_at,
                       failure, fingerprint, reused)
    SELECT %(run)s, path, row_number() OVER (PARTITION BY path ORDER BY send), %(job)s, level_id,
           model, request, activity, holder, lease_until, 0, 0, usage, reply, turn, sent_at,
           ended_at, failure, fingerprint, true
    FROM calls WHERE {_SOURCE_ROWS}
      -- These failures led to another attempt, which the retry reaches only by repeating them.
      AND (reply IS NOT NULL OR failure->>'fault' IN ('reply_truncated', 'level_timeout'))
    ON CONFLICT DO NOTHING"""
# A call's last try (`path+3`) moves to the path of its first, where a retry looks for it. If
# several requests share that path, one whose outcome is unknown gets it first, and the others get
# their fingerprint appended.
_COPY_EFFECTS: LiteralString = rf"""
    WITH last_tries AS (
        SELECT DISTINCT ON (first_path, fingerprint) *,
               outcome IS NULL OR outcome->'error'->>'code' = %(unknown)s AS is_unknown
        FROM effects, regexp_replace(path, '[+=].*', '') AS first_path
        WHERE {_SOURCE_ROWS} ORDER BY first_path, fingerprint, started_at DESC
    )
    INSERT INTO effects (root_run, path, job_id, level_id, name, request, holder, lease_until,
                         outcome, started_at, ended_at, fingerprint, repeatable, reused)
    SELECT %(run)s,
           CASE row_number() OVER (PARTITION BY first_path ORDER BY is_unknown IS TRUE DESC, path)
               WHEN 1 THEN first_path ELSE concat(first_path, '=', left(fingerprint, 16)) END,
           %(job)s, level_id, name, request, holder, '-infinity', outcome, started_at, ended_at,
           fingerprint, repeatable, true
    FROM last_tries
    WHERE path NOT LIKE '%%(workspace)' AND path NOT LIKE '%%(deploy)%%'
      AND (fingerprint IS NOT NULL OR name <> ALL(%(workspace_tools)s))
      AND (outcome->>'error' IS NULL OR is_unknown OR path LIKE '%%>%%')
    ON CONFLICT DO NOTHING"""
# A write that the service rejected keeps its key, and may be sent again.
_COPY_WRITES: LiteralString = f"""
    INSERT INTO writes (root_run, step, position, job_id, path, key, sent, outcome, reused, taken)
    SELECT %(run)s, step, position, %(job)s, path, key,
           sent AND coalesce(outcome->'error'->>'code', %(unknown)s) = %(unknown)s,
           outcome, true, false
    FROM writes WHERE {_SOURCE_ROWS} ON CONFLICT DO NOTHING"""


async def copy_journals(
    database: Database, source: JobRef, job: JobRef, stages: Sequence[StageRecord] | None = None
) -> None:
    """Copy the replies and outcomes at zero cost. With `stages`, only those levels' rows.

    A tool's error is not copied, so that the call runs again, unless a model has seen it in a
    tool loop or it is unknown whether the call took effect.
    """
    attempts = [
        f"{stage.record.id}.{stage.record.visits}.{attempt}"
        for stage in stages or ()
        for attempt in range(1, stage.record.attempts + 1)
    ]
    params = {
        "run": job.root_run,
        "job": job.job_id,
        "source": source.root_run,
        "all": stages is None,
        "attempts": attempts,
        # Without a fingerprint, it is unknown which files a workspace tool saw.
        "workspace_tools": list(WORKSPACE_TOOLS),
        "unknown": ErrorCode.OUTCOME_UNKNOWN,
    }
    await database.rows(_COPY_CALLS, params)
    await database.rows(_COPY_EFFECTS, params)
    await database.rows(_COPY_WRITES, params)


async def find_reuse(database: Database, job: JobRef, attempt: str) -> ReuseCheck:
    """Return whether every row under an attempt's path was reused, and its one-off effects."""
    row = await database.row(
        """SELECT coalesce(bool_and(reused), false) AS all_reused,
                  coalesce(array_agg(DISTINCT effect) FILTER (WHERE effect <> ''), '{}') AS effects
           FROM (SELECT root_run, path, reused, '' AS effect FROM calls
                 UNION ALL
                 SELECT root_run, path, reused,
                        CASE WHEN NOT coalesce(repeatable, name = ANY(%(harmless)s)) THEN name END
                 FROM effects) journals
           WHERE root_run = %(run)s AND path >= %(path)s AND path < %(path)s || '~'
             AND substr(path, length(%(path)s) + 1, 1) !~ '[0-9]'""",
        {"run": job.root_run, "path": attempt, "harmless": [*BUILT_IN_TOOLS, CONTEXT_EFFECT]},
    )
    return ReuseCheck.model_validate(row)


async def earlier_decision(
    database: Database, job: JobRef, path: str, step: str, gate: Gate
) -> ApprovalDecided | None:
    """Return the decision at this gate in the retried job, if it was about the same work."""
    row = await database.row(
        """SELECT asked.data AS gate, decided.data AS decided
           FROM jobs retry
           JOIN jobs ON jobs.job_id = retry.retry_of
               OR (jobs.root_id = retry.retry_of AND jobs.parent_id IS NOT NULL)
           JOIN events asked ON asked.job_id = jobs.job_id AND asked.type = 'approval_requested'
           JOIN events decided ON decided.job_id = jobs.job_id AND decided.type = 'approval_decided'
           WHERE retry.job_id = %(root)s AND asked.data->>'step' = %(step)s
             AND decided.data->>'gate_id' = asked.data->>'gate_id' AND decided.seq > asked.seq
           ORDER BY asked.ts DESC, decided.seq LIMIT 1""",
        {"root": job.root_id, "step": step},
    )
    if row is None or Gate(**row["gate"] | {"gate_id": gate.gate_id}) != gate:
        return None
    decided = ApprovalDecided(**row["decided"] | {"gate_id": gate.gate_id, "reused": True})
    # In a tool loop the model continued after a rejection. Any other one stopped the job or item.
    stopped = decided.decision == "rejected" and ">" not in path
    if stopped or decided.timed_out or decided.decision == "withdrawn":
        return None
    return None if await _has_new_work(database, job, path) else decided


async def _has_new_work(database: Database, job: JobRef, path: str) -> bool:
    """Whether the retry has done anything new, except for this path's sibling items."""
    siblings = "|".join(
        rf"{re.escape(path[: item.start()])}/[^/[]+\[(?!{item[1]}\])"
        for item in _ITEM.finditer(path)
    )
    rows = await database.rows(
        """SELECT FROM (SELECT root_run, path, reused FROM calls
                        UNION ALL SELECT root_run, path, reused FROM effects
                        WHERE name <> ALL(%(setup_effects)s)) journals
           WHERE root_run = %(run)s AND NOT reused AND (%(siblings)s = '' OR path !~ %(siblings)s)
           LIMIT 1""",
        {
            "run": job.root_run,
            "siblings": siblings and f"^(?:{siblings})",
            "setup_effects": [CONTEXT_EFFECT, "open_workspace"],
        },
    )
    return bool(rows)
