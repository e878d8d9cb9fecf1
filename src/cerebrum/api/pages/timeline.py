"""A job's timeline: its levels and their attempts, built from its events."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from cerebrum.payloads import events
from cerebrum.payloads.events import Event
from cerebrum.payloads.job import Fork
from cerebrum.spec.replies.verdict_text import is_failing
from cerebrum.spec.scenario import Budget

# The reasons for passing over a model without calling it.
_NOT_CALLED = ("budget", "quota", "quota_too_small", "unhealthy", "skipped")


@dataclass
class LevelAttempt:
    started: events.LevelStarted
    started_at: datetime
    ended_at: datetime | None = None
    finished: events.LevelFinished | None = None
    routing: events.RoutingDecision | None = None
    fallbacks: list[events.ModelFallback] = field(default_factory=list)
    passed_over: list[events.ModelFallback] = field(default_factory=list)
    """The models that it left without a call."""
    verifiers: dict[str, events.VerifierFinished | None] = field(default_factory=dict)
    """The result of each verifier, or None while it runs."""
    notes: list[Event] = field(default_factory=list)
    model: str | None = None


@dataclass
class LevelCard:
    """The attempts of one level, or of one item in a fan-out."""

    level_id: str
    indexes: tuple[int, ...]
    attempts: list[LevelAttempt] = field(default_factory=list)
    cost_usd: float = 0
    is_estimate: bool = False
    tokens: int = 0
    pending: set[str] = field(default_factory=set)
    """The ids of its open gates and waits."""
    rejected: bool = False
    has_failed_child: bool = False

    @property
    def position(self) -> str:
        return "".join(f"[{index}]" for index in self.indexes)

    @property
    def anchor(self) -> str:
        """Its level's id and its indexes, as one word for a URL or an element's id."""
        return ".".join(map(str, (self.level_id, *self.indexes)))

    @property
    def last(self) -> LevelAttempt:
        return self.attempts[-1]

    def state(self, job_ended: bool) -> str:
        if self.last.finished is None:
            return "stopped" if job_ended else "waiting" if self.pending else "running"
        if self.last.finished.skipped:
            return "skipped"
        if self.rejected:
            return "rejected"
        if is_failing(self.last.finished.verdict):
            return "failed"
        return "partly_failed" if self.has_failed_child else "passed"


@dataclass
class Timeline:
    cards: dict[tuple[str, tuple[int, ...]], LevelCard] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    """The levels started or skipped, and the targets of the edges taken, in order."""
    budget: Budget | None = None
    exceeded: events.BudgetExceeded | None = None
    forked_from: Fork | None = None
    context: events.NodeFinished | None = None
    pull_request: events.PullRequestOpened | None = None
    deployment: events.VercelDeployed | None = None
    files: dict[str, str] = field(default_factory=dict)
    sent_events: list[Event] = field(default_factory=list)
    """The records of the events that were sent to the job."""


def build_timeline(job_events: Iterable[Event]) -> Timeline:
    timeline = Timeline()
    for event in job_events:
        _update_timeline(timeline, event)
        if event.level_id is None:
            continue
        key = (event.level_id, _indexes(event))
        if _begins_attempt(event):
            card = timeline.cards.setdefault(key, LevelCard(*key))
            started = events.LevelStarted(**{"kind": ""} | event.data)
            card.attempts.append(LevelAttempt(started, event.ts))
            card.rejected = False
            timeline.steps.append(event.level_id)
        if key in timeline.cards:
            _update_card(timeline.cards[key], event)
    return timeline


def _begins_attempt(event: Event) -> bool:
    """Whether the event is an attempt's first. A skipped level has only its last."""
    is_skip = event.type == "level_finished" and "skipped" in event.data
    return is_skip or event.type == "level_started"


def _indexes(event: Event) -> tuple[int, ...]:
    """Return the position of the event's item. A gate or a wait has it whole only in its id."""
    name = event.data.get("gate_id") or event.data.get("wait_id")
    if name and (match := re.search(rf"(?:^|/){event.level_id}((?:\[\d+\])+)", name)):
        return tuple(map(int, re.findall(r"\d+", match[1])))
    return event.indexes


def _update_timeline(timeline: Timeline, event: Event) -> None:
    data = event.data
    match event.type:
        case "scenario_started":
            timeline.budget = Budget(**data["budget"])
            timeline.forked_from = data.get("forked_from") and Fork(**data["forked_from"])
        case "budget_exceeded":
            timeline.exceeded = events.BudgetExceeded(**data)
        case "node_finished" if data.get("node") == "context":
            timeline.context = events.NodeFinished(**data)
        case "pull_request_opened":
            timeline.pull_request = events.PullRequestOpened(**data)
        case "vercel_deployed":
            timeline.deployment = events.VercelDeployed(**data)
        case "file_created":
            timeline.files.setdefault(data["path"], data["change"])
        case "event_received" | "event_refused":
            timeline.sent_events.append(event)
        case "gate_decision":
            timeline.steps.append(data["to"])


def _update_card(card: LevelCard, event: Event) -> None:
    attempt, data = card.last, event.data
    match event.type:
        case "level_finished":
            attempt.finished, attempt.ended_at = events.LevelFinished(**data), event.ts
            attempt.model = attempt.finished.model or attempt.model
            children = attempt.finished.children
            card.has_failed_child = bool(children and children.failed)
        case "routing_decision" if attempt.routing is None:  # A later one is a judge's.
            attempt.routing = events.RoutingDecision(**data)
            attempt.model = next(iter(attempt.routing.candidates), None)
        case "model_fallback":
            was_called = data["reason"] not in _NOT_CALLED and data["to"]
            fallbacks = attempt.fallbacks if was_called else attempt.passed_over
            fallbacks.append(events.ModelFallback(source=data["from"], **data))
            attempt.model = data["to"]
        case "verifier_started":
            attempt.verifiers[data["verifier"]] = None
        case "verifier_finished":
            attempt.verifiers[data["verifier"]] = events.VerifierFinished(**data)
        case "budget_consumed":
            card.cost_usd += data["cost_usd"]
            card.is_estimate |= data["estimated"]
            card.tokens += data["tokens"]
        case "approval_requested":
            card.pending.add(data["gate_id"])
            attempt.notes.append(event)
        case "approval_decided":
            card.pending.discard(data["gate_id"])
            is_gate = attempt.started.kind == "human_approval"
            card.rejected = is_gate and data["decision"] == "rejected"
            attempt.notes.append(event)
        case "wait_started":
            card.pending.add(data["wait_id"])
            attempt.notes.append(event)
        case "wait_finished":
            card.pending.discard(data["wait_id"])
            attempt.notes.append(event)
        case "level_retried" | "level_escalated" | "gate_decision":
            attempt.notes.append(event)
