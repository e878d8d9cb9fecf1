"""What a job has done so far, read from its events."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from cerebrum.payloads import events
from cerebrum.payloads.events import Event
from cerebrum.spec.scenario import Budget


@dataclass
class Attempt:
    started: events.LevelStarted
    started_at: datetime
    ended_at: datetime | None = None
    finished: events.LevelFinished | None = None
    routing: events.RoutingDecision | None = None
    fallbacks: list[events.ModelFallback] = field(default_factory=list)
    verifiers: dict[str, events.VerifierFinished | None] = field(default_factory=dict)
    """None for one that is still running."""
    notes: list[Event] = field(default_factory=list)
    model: str | None = None


@dataclass
class Card:
    """One level, or one item's run of it."""

    level_id: str
    item: int | None
    attempts: list[Attempt] = field(default_factory=list)
    cost_usd: float = 0
    tokens: int = 0
    gates: set[str] = field(default_factory=set)
    """Those that are open."""
    rejected: bool = False

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    def state(self, job_ended: bool) -> str:
        if self.last.finished is None:
            return "stopped" if job_ended else "waiting" if self.gates else "running"
        if self.rejected:
            return "rejected"
        return "failed" if self.last.finished.verdict == "FAIL" else "passed"


@dataclass
class Story:
    cards: dict[tuple[str, int | None], Card] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    """The levels started and the targets of the edges taken, in order."""
    budget: Budget | None = None
    exceeded: bool = False
    context: events.NodeFinished | None = None
    deployment: events.VercelDeployed | None = None
    files: dict[str, str] = field(default_factory=dict)


def story_of(found: Iterable[Event]) -> Story:
    story = Story()
    for event in found:
        _tell_job(story, event)
        if event.level_id is None:
            continue
        key = (event.level_id, event.data.get("item"))
        if event.type == "level_started":
            card = story.cards.setdefault(key, Card(*key))
            card.attempts.append(Attempt(events.LevelStarted(**event.data), event.ts))
            card.rejected = False
        elif key in story.cards:
            _tell_card(story.cards[key], event)
    return story


def _tell_job(story: Story, event: Event) -> None:
    data = event.data
    match event.type:
        case "scenario_started":
            story.budget = Budget(**data["budget"])
        case "budget_exceeded":
            story.exceeded = True
        case "node_finished" if data.get("node") == "context":
            story.context = events.NodeFinished(**data)
        case "vercel_deployed":
            story.deployment = events.VercelDeployed(**data)
        case "file_created":
            story.files.setdefault(data["path"], data["change"])
        case "level_started" if event.level_id:
            story.steps.append(event.level_id)
        case "gate_decision":
            story.steps.append(data["to"])


def _tell_card(card: Card, event: Event) -> None:
    attempt, data = card.last, event.data
    match event.type:
        case "level_finished":
            attempt.finished, attempt.ended_at = events.LevelFinished(**data), event.ts
            attempt.model = attempt.finished.model or attempt.model
        case "routing_decision" if attempt.routing is None:  # A later one is a judge's.
            attempt.routing = events.RoutingDecision(**data)
            attempt.model = next(iter(attempt.routing.candidates), None)
        case "model_fallback":
            attempt.fallbacks.append(events.ModelFallback(source=data["from"], **data))
            attempt.model = data["to"]
        case "verifier_started":
            attempt.verifiers[data["verifier"]] = None
        case "verifier_finished":
            attempt.verifiers[data["verifier"]] = events.VerifierFinished(**data)
        case "budget_consumed":
            card.cost_usd += data["cost_usd"]
            card.tokens += data["tokens"]
        case "approval_requested":
            card.gates.add(data["gate_id"])
            attempt.notes.append(event)
        case "approval_decided":
            card.gates.discard(data["gate_id"])
            is_gate = attempt.started.kind == "human_approval"
            card.rejected = is_gate and data["decision"] == "rejected"
            attempt.notes.append(event)
        case "level_retried" | "level_escalated" | "gate_decision":
            attempt.notes.append(event)
