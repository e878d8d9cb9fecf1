"""A validated scenario with every file that it refers to, and the digests of its levels."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from cerebrum.spec.scenario import Level, Scenario, StrictModel, SubJobLevel, walk

_NOT_IN_DIGEST = {"description", "fan_out", "patience_s"}


class Rubric(StrictModel):
    name: str
    """The name with its version, as in `rigor_v1`."""
    text: str


class LoadedScenario(StrictModel):
    scenario: Scenario
    checksum: str
    """SHA-256 of the canonical YAML."""
    effective_checksum: str | None = None
    """Set when a tenant's override has been merged in."""
    prompts: dict[str, str] = Field(default_factory=dict)
    """The text of each `prompt_ref` that is a file. Any other names a prompt builder."""
    rubrics: dict[str, Rubric] = Field(default_factory=dict)
    """The judges' rubrics, by `rubric_ref`."""


class Bundle(StrictModel):
    root: str
    scenarios: dict[str, LoadedScenario]
    """The root scenario and those of its sub-jobs, by id."""
    folders: list[str] = Field(default_factory=list)
    """The user's folders that plugins come from, nearest first."""


def level_digests(bundle: Bundle, scenario_id: str) -> dict[str, str]:
    """Hash everything that affects each top-level level, so that a fork can detect changes."""
    return {
        level.id: hashlib.sha256(
            json.dumps([*_digest_parts(bundle, scenario_id, level)], sort_keys=True).encode()
        ).hexdigest()[:16]
        for level in bundle.scenarios[scenario_id].scenario.levels
    }


def _digest_parts(bundle: Bundle, scenario_id: str, top: Level) -> Iterator[Any]:
    loaded = bundle.scenarios[scenario_id]
    for level in walk([top]):
        # Defaults are left out, so that a key which a later version adds changes nothing.
        yield level.model_dump(exclude_defaults=True, exclude=_NOT_IN_DIGEST)
        yield [child.id for child in getattr(level, "fan_out", ())]
        yield loaded.prompts.get(getattr(level, "prompt_ref", None) or "")
        refs = (str(use.params.get("rubric_ref")) for use in level.verifiers)
        yield [loaded.rubrics[ref].text for ref in refs if ref in loaded.rubrics]
        if isinstance(level, SubJobLevel):
            inner = bundle.scenarios[level.scenario].scenario
            yield inner.model_dump(exclude_defaults=True, include={"inputs", "edges", "output"})
            yield list(level_digests(bundle, inner.id).items())
