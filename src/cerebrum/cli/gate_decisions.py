"""Deciding the gates that a command selects."""

from collections.abc import Sequence

from cerebrum.errors import ErrorCode
from cerebrum.jobs.client import JobClient
from cerebrum.jobs.decisions import refused, send_decision, send_decisions
from cerebrum.payloads.job import Gate, GateDecision, Receipt


async def decide_gates(
    client: JobClient,
    job_id: str,
    decision: GateDecision,
    gate_ids: Sequence[str] | None,
    pairs: Sequence[str],
) -> list[Receipt]:
    """Decide the gates named, or the only open one if none is. None names all that are open now."""
    gates: dict[str, Gate] = {}
    if pairs or gate_ids is None:
        from cerebrum.store.jobs.gates import GateFilter, GateQueries

        listed = await GateQueries(client.database).open_gates(GateFilter(job_id=job_id))
        gates = {gate.gate_id: gate for gate in listed}

    async def decision_at(gate_id: str | None) -> GateDecision:
        values = None
        if pairs:
            from cerebrum.cli.gate_forms import values_from  # It imports jsonschema, which is slow.

            gate = gates.get(gate_id or "")
            values = values_from(gate and await client.with_full_prompt(gate), pairs)
        return decision.model_copy(update={"gate_id": gate_id, "values": values})

    if gate_ids is not None and len(gate_ids) <= 1:
        # Values that were typed by one gate's form must not land on the next gate.
        only = next(iter(gate_ids or (gates if len(gates) == 1 else ())), None)
        return [await send_decision(client, job_id, await decision_at(only))]
    if gate_ids is None and not gates:
        await client.queries.result(job_id)  # Raises if there is no such job.
        return [refused(None, ErrorCode.NO_OPEN_GATE, f"Job '{job_id}' has no open gate.")]
    skipped = {
        gate.gate_id: refused(gate.gate_id, ErrorCode.MALFORMED_DECISION, "It needs an answer.")
        for gate in gates.values()
        if gate_ids is None and decision.decision == "approve" and gate.needs_answer
    }
    selected = [each for each in dict.fromkeys(gate_ids or gates) if each not in skipped]
    sent = await send_decisions(client, [(job_id, await decision_at(each)) for each in selected])
    return [*sent, *skipped.values()]
