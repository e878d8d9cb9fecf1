"""The drafts that a verifier or a person refused, in a job that still succeeded."""

from dataclasses import dataclass

from cerebrum.errors import ErrorCode
from cerebrum.payloads.job import Fault
from cerebrum.payloads.value import FAIL, Value
from cerebrum.policy.transitions import CHECKING_KINDS
from cerebrum.store.database import Database

REFUSALS = (ErrorCode.VERIFIER_FAILED, ErrorCode.VERIFIER_ERROR, ErrorCode.UNUSABLE_REPLY)


@dataclass(frozen=True)
class RefusedDraft:
    draft: Value
    reason: Fault
    may_be_rewritten: bool
    """Whether a model's reply passed later, which may be a corrected version of it."""


async def refused_drafts(database: Database, job_id: str) -> list[RefusedDraft]:
    """List those of the job and its sub-jobs, unless a retry or a person's approval followed."""
    # A fan-out's failed child gives no output, and nor does a failed sub-job.
    rows = await database.rows(
        """SELECT job.path, level_id, node->>'kind' AS kind, data->'error' AS error,
                  data->>'verdict' AS verdict, data->'output' AS output, data->>'output_ref' AS ref
           FROM jobs top JOIN jobs root ON root.job_id = top.root_id
           JOIN jobs job ON job.job_id = top.job_id OR (
               job.root_id = top.root_id AND job.parent_id IS NOT NULL
               AND starts_with(job.path, top.path))
           CROSS JOIN json_array_elements(root.outlines->job.scenario_id->'nodes') node
           JOIN events e ON (e.job_id, level_id) = (job.job_id, node->>'id')
           WHERE top.job_id = %s AND job.status = 'succeeded'
             AND type = 'level_finished' AND data->>'skipped' IS NULL
           ORDER BY ts, seq""",
        [job_id],
    )
    latest: dict[str, tuple[str, Value]] = {}
    refused: dict[tuple[str, str], tuple[Value, Fault, int]] = {}
    last_reply = -1
    for position, row in enumerate(rows):
        job, level, kind, error = row["path"], row["level_id"], row["kind"], row["error"]
        if kind not in CHECKING_KINDS:
            latest[job] = level, Value(data=row["output"], ref=row["ref"])
            refused.pop((job, level), None)
        if kind == "human_approval" and row["verdict"] == FAIL and not error:
            error = {"code": ErrorCode.REJECTED, "message": "a person rejected the draft."}
        if error and error["code"] in (*REFUSALS, ErrorCode.REJECTED) and job in latest:
            author, draft = latest[job]
            reason = Fault(code=error["code"], message=f"Level '{level}': {error['message']}")
            refused[job, author] = draft, reason, position
        elif not error and kind == "human_approval":
            # A sub-job's path begins with its parent's.
            refused = {key: kept for key, kept in refused.items() if not key[0].startswith(job)}
        elif not error and kind == "llm":
            last_reply = position
    return [RefusedDraft(draft, why, at < last_reply) for draft, why, at in refused.values()]
