"""The workflow type `brain`: its budget, and the levels that it calls on as a request needs."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from cerebrum.settings import bundled_dir
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.scenario import Budget, LlmLevel, Scenario

BRAIN = "brain"

# Without its classifier the Brain answers directly, and without its writer it gives plain results.
_BRIEF = {"patience_s": 60.0}
_TEXT = {"type": "string"}
_ROUTE = {
    "type": "object",
    "required": ["route"],
    "properties": {"route": {"enum": ["direct", "plan"]}},
}
_STEP = {
    "type": "object",
    "required": ["id", "capability"],
    "properties": {
        "id": _TEXT,
        "capability": _TEXT,
        "request": _TEXT,
        "arguments": {"type": "object"},
        "depends_on": {"type": "array", "items": _TEXT},
    },
}
_PLAN = {
    "type": "object",
    "required": ["steps"],
    "properties": {"steps": {"type": "array", "items": _STEP}},
}


def brain_bundle(scenarios_dir: Path | None) -> Bundle:
    folders = [str(scenarios_dir)] if scenarios_dir else []
    return Bundle(root=BRAIN, scenarios={BRAIN: _loaded()}, folders=folders)


@cache
def _loaded() -> LoadedScenario:
    scenario = Scenario(
        id=BRAIN,
        version="1.0.0",
        description="Decide who should act on a request, run that, and reply.",
        # That of code_build, the dearest bundled target.
        budget=Budget(max_cost_usd=10, max_tokens=10_000_000, max_duration_s=7200),
        levels=[
            _aide(
                "classify", **_BRIEF, compute="cheap", max_output_tokens=1024, output_schema=_ROUTE
            ),
            _aide("plan", max_output_tokens=4096, output_schema=_PLAN),
            _aide("arguments", compute="cheap", output_schema={"type": "object"}),
            LlmLevel(id="answer", prompt="{{ item }}"),
            _aide("reply", **_BRIEF),
        ],
    )
    files = sorted((bundled_dir("scenarios") / "prompts").glob("brain_*.md"))
    return LoadedScenario(
        scenario=scenario,
        checksum=hashlib.sha256(scenario.model_dump_json().encode()).hexdigest(),
        prompts={file.stem: file.read_text(encoding="utf-8") for file in files},
    )


def _aide(name: str, **fields: Any) -> LlmLevel:
    """The Brain has a way on when one of these fails, so none is retried by its own rules."""
    return LlmLevel(
        id=name, prompt_ref=f"brain_{name}", context=False, on_fail="continue", **fields
    )
