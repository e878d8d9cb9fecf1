"""A gate's card, and the dock: the panel of open gates beside every page."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cerebrum.api.backend import Backend
from cerebrum.api.pages.evidence import Evidence, load_evidence
from cerebrum.api.pages.gate_fields import GateField
from cerebrum.api.pages.inputs import PDF, PICTURES
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import Rejecting
from cerebrum.policy.gate_text import split_question
from cerebrum.spec.json_schema.forms import FieldSchema
from cerebrum.store.auth.tokens import Token
from cerebrum.store.jobs.gates import GateFilter, GateOutcome, GateQueries, JobOrigin
from cerebrum.store.jobs.queries import Approval

_DOCK_GATES = 10
_REJECTING: dict[Rejecting, str] = {
    "ends_job": "ends the job",
    "ends_batch": "ends the whole job, with every other item of the batch",
    "fails_item": "fails only this item, and the others go on",
    "fails_level": "fails the step that this is part of",
    "follows_edge": "sends the job down its path for a rejection, or ends it if none applies",
    "tells_model": "tells the model so, and the job goes on",
}


@dataclass
class GateCard:
    gate: Approval
    origin: JobOrigin
    evidence: Evidence
    problems: Mapping[str, str] = field(default_factory=dict)
    """What was wrong with each input, if the card is shown again after a refusal."""
    text: str = ""

    @property
    def key(self) -> str:
        """The card's id. A gate that a reset opens again gets another."""
        identity = repr((self.gate.job_id, self.gate.gate_id, opening_of(self.gate)))
        return f"gate-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    @property
    def opening(self) -> str:
        return opening_of(self.gate)

    @property
    def question(self) -> tuple[str, list[tuple[str, str]]]:
        return split_question(self.gate)

    @property
    def fields(self) -> GateField | None:
        return form_of(self.gate)

    @property
    def files(self) -> list[tuple[str, JobFile]]:
        """Each file, with how it is shown: as a `picture`, a `pdf` or a `link`."""
        kinds = dict.fromkeys(PICTURES, "picture") | {PDF: "pdf"}
        files = self.gate.context.files if self.gate.context else []
        return [(kinds.get(file.media_type, "link"), file) for file in files]

    @property
    def effects(self) -> dict[str, str]:
        """What each button does."""
        gate, effects = self.gate, {}
        if gate.needs_answer:
            effects["An answer"] = "lets the job go on"
        else:
            with_values = " with these values" * (gate.form is not None)
            approving = "makes this call" if gate.kind == "tool" else "lets the job go on"
            effects["Approve"] = approving + with_values
            if gate.takes_answers and gate.kind == "confirmation":
                effects["Answer"] = "declines, and gives your text as the reason"
            elif gate.takes_answers and gate.form is None:
                effects["Answer"] = "counts as yes too, whatever you write"
        if gate.context:
            effects["Reject"] = _REJECTING[gate.context.on_reject]
        return effects


def opening_of(gate: Approval | GateOutcome) -> str:
    """Identify this opening of the gate, since a reset can open it again under the same id."""
    return str(gate.opened_at.timestamp())


def form_of(gate: Approval) -> GateField | None:
    return None if gate.form is None else GateField(FieldSchema.of(gate.form), gate.values or {})


async def load_cards(backend: Backend, gates: Sequence[Approval], *, whole: bool) -> list[GateCard]:
    """Build the gates' cards. Unless `whole`, a long question in prose is only its start."""
    if not gates:
        return []
    origins = await GateQueries(backend.database).origins({gate.job_id for gate in gates})
    cards = []
    for gate, evidence in zip(gates, await load_evidence(backend, gates), strict=True):
        if whole or gate.kind == "tool" or gate.values_ref:
            gate = await backend.client.with_full_prompt(gate)
        cards.append(GateCard(gate, origins[gate.job_id], evidence))
    return cards


@dataclass(frozen=True)
class Dock:
    """The panel of open gates beside every page."""

    cards: list[GateCard]
    waiting: int
    """The number of gates that the caller can decide."""
    has_more: bool


async def load_dock(backend: Backend, caller: Token, job_id: str | None) -> Dock:
    """List the open gates of the job in view, then the newest that the caller can decide."""
    queries, everything = GateQueries(backend.database), GateFilter(caller.tenant, caller.roles)
    counts = await queries.count(everything)
    gates, limit = [], _DOCK_GATES + 1
    if job_id and counts.total:
        gates = await queries.open_gates(everything._replace(job_id=job_id), limit=limit)
    if counts.mine and len(gates) < limit:
        newest = await queries.open_gates(everything, limit=min(limit, counts.mine), newest=True)
        gates += [gate for gate in newest if gate not in gates]
    cards = await load_cards(backend, gates[:_DOCK_GATES], whole=False)
    return Dock(cards, counts.mine, has_more=len(gates) > _DOCK_GATES)
