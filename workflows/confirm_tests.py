"""The `confirm_tests` gate: a person accepts or refuses changes to a project's existing tests."""

import re

from cerebrum.payloads.stages import Report, SuiteChanges, rejection
from cerebrum.spec.scenario import Level, VerifierUse
from cerebrum.workflows.approval import ask_confirmation
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.endings import FatalJobError

_GATE = "confirm_tests"


async def confirm_tests(
    job: Job, level: Level, ctx: LevelContext, use: VerifierUse, changes: SuiteChanges
) -> Report | None:
    """Ask about the changes. Return a failing report if refused; a rejection ends the job."""
    if new := [digest for digest in changes.digests if digest not in job.state.confirmed_tests]:
        role = level.metadata.get("approver_role")
        decided = await ask_confirmation(job, ctx, _GATE, _question(changes), role)
        if decided.decision != "approved":
            # With `continue`, a failed verifier would let the job succeed with this change.
            if decided.decision == "rejected" or (use.on_fail or level.on_fail) == "continue":
                raise FatalJobError.of(rejection(_GATE, decided.by, decided.comment))
            refusal = "A person did not accept the changes to the existing tests, and said:"
            return Report(status="fail", message=f"{refusal} {decided.text}\n{changes.summary}")
        job.state.confirmed_tests += new
    return None


def _question(changes: SuiteChanges) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", changes.diff))])
    return (
        f"This change affects the project's existing tests.\n\n{changes.summary}\n\n"
        f"{fence}diff\n{changes.diff.rstrip()}\n{fence}\n\n"
        "Approve to accept that, or reject to end the job."
    )
