"""A hash of all that decides what a level does, by which a fork tells that it has changed."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import Level, SubJobLevel, walk

_NOT_BEHAVIOUR = {"description", "fan_out", "patience_s"}


def level_digests(bundle: Bundle, scenario_id: str) -> dict[str, str]:
    """For each top-level level."""
    return {
        level.id: hashlib.sha256(
            json.dumps([*_parts(bundle, scenario_id, level)], sort_keys=True).encode()
        ).hexdigest()[:16]
        for level in bundle.scenarios[scenario_id].scenario.levels
    }


def _parts(bundle: Bundle, scenario_id: str, top: Level) -> Iterator[Any]:
    loaded = bundle.scenarios[scenario_id]
    for level in walk([top]):
        # Defaults are left out, so that a key which a later version adds changes nothing.
        yield level.model_dump(exclude_defaults=True, exclude=_NOT_BEHAVIOUR)
        yield [child.id for child in getattr(level, "fan_out", ())]
        yield loaded.prompts.get(getattr(level, "prompt_ref", None) or "")
        refs = (str(use.params.get("rubric_ref")) for use in level.verifiers)
        yield [loaded.rubrics[ref].text for ref in refs if ref in loaded.rubrics]
        if isinstance(level, SubJobLevel):
            inner = bundle.scenarios[level.scenario].scenario
            yield inner.model_dump(exclude_defaults=True, include={"inputs", "edges", "output"})
            yield list(level_digests(bundle, inner.id).items())
