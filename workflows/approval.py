"""A `human_approval` level."""

from __future__ import annotations

from cerebrum.payloads import steps
from cerebrum.payloads.job import Gate
from cerebrum.payloads.links import GateRequest
from cerebrum.payloads.value import Value
from cerebrum.spec.scenario import GateLevel
from cerebrum.workflows import prompts
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.produced import Produced


async def ask_person(job: Job, level: GateLevel, place: Place) -> Produced:
    wording, scope = prompts.wording(job, place)
    request = steps.RenderRequest(job=job.ref, wording=wording, scope=scope)
    question = (await job.run(steps.RENDER, request, place, "ask a person")).prompt
    gate = Gate(
        gate_id=job.state.name_prefix + job.unique_name(place),
        prompt=question.data + ("…" if question.ref else ""),
        prompt_ref=question.ref,
        approver_role=level.approver_role,
        options=level.options,
    )
    decided = await job.gates.ask(
        GateRequest(
            gate=gate, level_id=level.id, timeout_s=level.timeout_s, on_timeout=level.on_timeout
        )
    )
    assert decided.decision != "withdrawn"
    output = {"by": decided.by or "", "comment": decided.comment or "", "text": decided.text or ""}
    return Produced(Value.of(output), decision=decided.decision)
