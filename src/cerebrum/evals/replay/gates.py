"""Decides a replay's gates with the recorded decisions."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from cerebrum.errors import InputError
from cerebrum.evals.fixture import RecordedDecision
from cerebrum.evals.replay.player import Player
from cerebrum.jobs.client import JobClient
from cerebrum.payloads.job import Choice, Gate, GateDecision
from cerebrum.policy.decisions import DECIDED, decide
from cerebrum.spec.json_schema.forms import FormEdit, describe_problems, form_problems
from cerebrum.spec.scenario import GateLevel, Level, walk

_POLL_S = 0.05
_CHOICES: dict[str, Choice] = {decided: choice for choice, decided in DECIDED.items()}


class GateDecider:
    def __init__(self, client: JobClient, job_id: str, player: Player) -> None:
        self._client, self._job_id, self._player = client, job_id, player

    async def run(self, handle: WorkflowHandle[Any, Any]) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                gates = {
                    g.gate_id: g for g in await self._client.queries.approvals(job_id=self._job_id)
                }
                for gate_id in gates.keys() - tasks.keys():
                    gate = await self._client.with_full_prompt(gates[gate_id])
                    tasks[gate_id] = group.create_task(self._decide(handle, gate))
                for gate_id in tasks.keys() - gates.keys():
                    tasks[gate_id].cancel()
                await asyncio.sleep(_POLL_S)

    async def _decide(self, handle: WorkflowHandle[Any, Any], gate: Gate) -> None:
        recorded = await self._player.decision(gate)
        try:
            choice = self._choice(recorded, gate.gate_id)
            if choice != "reject" and (problems := _form_problems(gate, recorded)):
                if not recorded.timed_out:
                    raise ValueError(describe_problems(problems))
                choice = "reject"  # A timeout approves only a valid form.
            decision = GateDecision(
                decision=choice,
                gate_id=gate.gate_id,
                by=recorded.by,
                comment=recorded.comment,
                text=recorded.text,
                values=recorded.values or None,
                unset=recorded.unset or None,
            )
            decide(decision, {gate.gate_id: gate})
        except (InputError, ValueError) as error:
            await self._player.give_up(f"the gate {gate.gate_id} refuses its decision: {error}")
        with suppress(RPCError):  # The job has ended meanwhile.
            await handle.signal(decision.decision, decision.model_dump(exclude_none=True))

    def _choice(self, recorded: RecordedDecision, gate_id: str) -> Choice:
        if not recorded.timed_out:
            return _CHOICES[recorded.decision]
        level = level_of(self._player, gate_id)
        if not (isinstance(level, GateLevel) and level.timeout_s):
            raise ValueError("it timed out, and has no timeout_s now.")
        return level.on_timeout


def _form_problems(gate: Gate, recorded: RecordedDecision) -> dict[str, str]:
    """Check as the workflow will, since a decision that it refused would leave the gate open."""
    if gate.form is None:
        return {}
    proposed = gate.values or {}
    values = FormEdit(recorded.values, recorded.unset).applied_to(gate.form, proposed)
    return form_problems(gate.form, values, proposed)


def level_of(player: Player, name: str) -> Level | None:
    """Return the level of a gate's id or a step's path, which name the sub-jobs that lead to it."""
    bundle, level = player.bundle, None
    # A step of the Brain is no level of its scenario.
    step, _, inner = name.partition("/")
    scenario_id = player.cassette.scenarios.get(step, bundle.root)
    name = name if scenario_id == bundle.root else inner
    for part in re.findall(r"[\w-]+", re.sub(r"\[\d+\]|[@.]\d+", "", name)):
        levels = walk(bundle.scenarios[scenario_id].scenario.levels)
        level = next((each for each in levels if each.id == part), None)
        if level and level.kind == "scenario":
            scenario_id = level.scenario
    return level
