"""Sending decisions to jobs, one or many at a time."""

import asyncio
from collections.abc import Sequence

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.jobs.client import JobClient
from cerebrum.payloads.job import Fault, GateDecision, Receipt

# Temporal admits ten updates at a time to one job, and other people may be deciding too.
_PARALLEL = 5
_NOT_CONFIRMED = "The job did not confirm the decision, which may still take effect."


async def send_decision(client: JobClient, job_id: str, decision: GateDecision) -> Receipt:
    """Decide a gate. If it has closed, the refusal says how, even after the job has ended."""
    receipt = await client.decide(job_id, decision)
    refusal, gate_id = receipt.refusal, decision.gate_id
    if gate_id and refusal and refusal.code in (ErrorCode.GATE_NOT_OPEN, ErrorCode.NO_OPEN_GATE):
        # Slow to import, and most decisions are accepted.
        from cerebrum.policy.decisions import describe_closed
        from cerebrum.store.jobs.gates import GateQueries

        outcome = await GateQueries(client.database).outcome(job_id, gate_id)
        if outcome and outcome.status != "open":
            refusal.message = describe_closed(gate_id, outcome.status, outcome.decided_by)
    return receipt


async def send_decisions(
    client: JobClient, decisions: Sequence[tuple[str, GateDecision]]
) -> list[Receipt]:
    """Send each job its decision, and return the receipts in order. A refusal stops no other."""
    slots, unreachable = asyncio.Semaphore(_PARALLEL), False

    async def send(job_id: str, decision: GateDecision) -> Receipt:
        nonlocal unreachable
        async with slots:
            if unreachable:  # Or each would wait out its own timeout.
                message = "It was not sent, because an earlier decision got no answer."
                return refused(decision.gate_id, ErrorCode.SERVICE_UNREACHABLE, message)
            try:
                receipt = await send_decision(client, job_id, decision)
            except InputError as error:
                return refused(decision.gate_id, error.code, error.message)
            except CerebrumError as error:
                unreachable = True
                return refused(decision.gate_id, error.code, _NOT_CONFIRMED)
        return receipt.model_copy(update={"gate_id": decision.gate_id})

    return await asyncio.gather(*(send(*each) for each in decisions))


def refused(gate_id: str | None, code: str, message: str) -> Receipt:
    return Receipt(accepted=False, gate_id=gate_id, refusal=Fault(code=code, message=message))
