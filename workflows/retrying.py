"""Deciding whether a retried job makes new attempts at a level that failed in the earlier job."""

from dataclasses import replace

from cerebrum.payloads import retry_steps, steps
from cerebrum.payloads.work_steps import OUTCOME_UNKNOWN
from cerebrum.policy.conflicts import NO_OUTPUT, Failure
from cerebrum.spec.scenario import Level
from cerebrum.text import clip
from cerebrum.workflows.approval import ask_confirmation
from cerebrum.workflows.context import Job, LevelContext

_BAD_ANSWER_CODES = (
    "unusable_reply",
    "verifier_failed",
    "max_turns",
    "reply_truncated",
    "level_timeout",
)
# A sub-job's levels have had their own new attempts, which cannot fix these errors.
_SUB_JOB_CODES = ("edge_to_fail", "no_edge_matched")


async def gets_new_attempts(
    job: Job, level: Level, ctx: LevelContext, failure: Failure, attempt: str
) -> bool:
    """Whether a final failure came only from answers reused from the earlier job.

    `attempt` is the path of the attempt whose answer failed. If it had outside effects, or may have
    had, a person must agree.
    """
    if failure.code == OUTCOME_UNKNOWN:
        is_fixable = level.kind == "tool"
    elif level.kind in ("scenario", "aggregator") and failure.conflict == NO_OUTPUT:
        is_fixable = level.kind == "scenario" and failure.code in _SUB_JOB_CODES
    else:
        is_fixable = failure.code in _BAD_ANSWER_CODES
    if not is_fixable:
        return False
    request = steps.JournalRequest(job=job.ref, path=attempt)
    reuse = await job.run(retry_steps.CHECK_REUSE, request, ctx, "was it reused?")
    if not (reuse.all_reused and reuse.effects):
        return reuse.all_reused
    question = (
        f"Level '{ctx.label}' failed in the earlier job: {clip(failure.message, 2_000)}\n\n"
        f"Running it again may repeat its call of {', '.join(reuse.effects)}. Run it again?"
    )
    decided = await ask_confirmation(job, replace(ctx, path=attempt), "confirm_repeat", question)
    return decided.decision == "approved"
