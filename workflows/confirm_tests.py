"""The `confirm_tests` gate: a person accepts or refuses changes to a project's existing tests."""

from __future__ import annotations

import re

from cerebrum.payloads.job import Gate
from cerebrum.payloads.links import GateRequest
from cerebrum.payloads.report import Report, SuiteChanges
from cerebrum.spec.scenario import Level, VerifierUse
from cerebrum.workflows.approval import decided, rejection
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.endings import JobEnd

_GATE = "confirm_tests"


async def confirm_tests(
    job: Job, level: Level, place: Place, use: VerifierUse, report: Report, changes: SuiteChanges
) -> Report:
    """The report as it stands after the decision. A rejection ends the job."""
    if new := [digest for digest in changes.digests if digest not in job.state.confirmed_tests]:
        gate = Gate(
            gate_id=job.state.name_prefix + job.unique_name(_GATE),
            kind="confirmation",
            prompt=_question(changes),
            approver_role=level.metadata.get("approver_role"),
        )
        said = await decided(job, place, GateRequest(gate=gate, level_id=level.id))
        if said.decision != "approved":
            # With `continue`, a failed verifier would let the job succeed with this change.
            goes_on = (use.on_fail or level.on_fail) == "continue"
            if said.decision == "rejected" or goes_on or said.output is None:
                error = rejection(_GATE, said.output)
                raise JobEnd(error.code, error.message)
            refusal = "A person did not accept the changes to the existing tests, and said:"
            message = f"{refusal} {said.output.data['text']}\n{changes.summary}"
            return Report(status="fail", message=message)
        job.state.confirmed_tests += new
    accepted = f"A person accepted these changes to the existing tests:\n{changes.summary}"
    return report.model_copy(update={"message": f"{report.message}\n{accepted}"})


def _question(changes: SuiteChanges) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", changes.diff))])
    return (
        f"This change affects the project's existing tests.\n\n{changes.summary}\n\n"
        f"{fence}diff\n{changes.diff.rstrip()}\n{fence}\n\n"
        "Approve to accept that, or reject to end the job."
    )
