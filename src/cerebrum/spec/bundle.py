"""A checked scenario with everything it refers to, so that nothing need be read again."""

from __future__ import annotations

from pydantic import Field

from cerebrum.spec.scenario import Scenario, Strict


class Rubric(Strict):
    name: str
    """With its version, as in `rigor_v1`."""
    text: str


class LoadedScenario(Strict):
    scenario: Scenario
    checksum: str
    """SHA-256 of the canonical YAML."""
    effective_checksum: str | None = None
    """Set when a tenant's override has been merged in."""
    prompts: dict[str, str] = Field(default_factory=dict)
    """The text of each `prompt_ref` that is a file. Any other names a prompt builder."""
    rubrics: dict[str, Rubric] = Field(default_factory=dict)
    """By `rubric_ref`."""


class Bundle(Strict):
    root: str
    scenarios: dict[str, LoadedScenario]
    """The root scenario and those of its sub-jobs, by id."""
    folders: list[str] = Field(default_factory=list)
    """The user's folders that plugins come from, nearest first."""
