"""What a job that is a retry does when it comes to something that the earlier job met."""

from __future__ import annotations

from dataclasses import replace

from cerebrum.payloads import retry_steps, steps
from cerebrum.payloads.job import Gate
from cerebrum.payloads.links import GateRequest
from cerebrum.payloads.work_steps import OUTCOME_UNKNOWN
from cerebrum.policy.conflicts import NO_OUTPUT, Failure
from cerebrum.spec.scenario import Level
from cerebrum.text import clip
from cerebrum.workflows.approval import decided
from cerebrum.workflows.context import Job, Place

_BAD_ANSWERS = (
    "unusable_reply",
    "verifier_failed",
    "max_turns",
    "reply_truncated",
    "level_timeout",
)
# A sub-job's own levels have had their new attempts. These are the ends that none could change.
_BAD_ENDS = ("edge_to_fail", "no_edge_matched")


async def earns_new_attempts(
    job: Job, level: Level, place: Place, failure: Failure, attempt: str
) -> bool:
    """Whether a final failure is only the earlier job's, met again in its stored answers.

    `attempt` is the path of the attempt whose answer failed. If it acted outside the job, or may
    have, a person must agree.
    """
    if failure.code == OUTCOME_UNKNOWN:
        may_mend = level.kind == "tool"
    elif level.kind in ("scenario", "aggregator") and failure.conflict == NO_OUTPUT:
        may_mend = level.kind == "scenario" and failure.code in _BAD_ENDS
    else:
        may_mend = failure.code in _BAD_ANSWERS
    if not may_mend:
        return False
    request = steps.JournalRequest(job=job.ref, path=attempt)
    found = await job.run(retry_steps.CHECK_REUSE, request, place, "was it reused?")
    if not (found.all_reused and found.effects):
        return found.all_reused
    question = (
        f"Level '{place.label}' failed in the earlier job: {clip(failure.message, 2_000)}\n\n"
        f"Running it again may repeat its call of {', '.join(found.effects)}. Run it again?"
    )
    gate = Gate(
        gate_id=job.state.name_prefix + job.unique_name("confirm_repeat"),
        kind="confirmation",
        prompt=question,
        approver_role="admin",
    )
    asked = GateRequest(gate=gate, level_id=level.id)
    return (await decided(job, replace(place, path=attempt), asked)).decision == "approved"
