"""How each top-level level ended, kept so that a fork can take it as done."""

from __future__ import annotations

from cerebrum.payloads.base import Payload
from cerebrum.payloads.files import Files
from cerebrum.payloads.scope import LevelRecord
from cerebrum.policy.conflicts import Tally


class Jump(Payload):
    """A retry or an escalation that leads to another level."""

    to: str
    feedback: str
    is_retry: bool


class Stage(Payload):
    number: int
    """Its place in the job, from 0. After a reset, it replaces those from that number on."""
    plan_format: int = 1
    digest: str
    record: LevelRecord
    children: list[LevelRecord] = []
    tally: Tally
    files: Files
    jump: Jump | None = None
    budget: dict[str, int | float] = {}
    """As its edges read it, so that a fork, which has spent nothing, goes the same way."""
