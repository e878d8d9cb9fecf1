"""The built-in scenario behind the workflow type `brain`: its budget and its levels."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from cerebrum.settings import bundled_dir
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.scenario import Budget, LlmLevel, Scenario

BRAIN = "brain"
RESULT_ASSERT = "cerebrum.assert"
"""The built-in `assert`, under a name that a plugin called `assert` does not replace."""

# For levels that the Brain can do without: it answers directly, asks, or returns raw results.
_SHORT_PATIENCE: dict[str, Any] = {"patience_s": 60.0}
_TEXT = {"type": "string"}
_ROUTE = {
    "type": "object",
    "required": ["route"],
    "properties": {"route": {"enum": ["direct", "plan", "unsupported"]}},
}
_CLASSIFY = {
    "context": True,
    "compute": "cheap",
    "max_output_tokens": 1024,
    "output_schema": _ROUTE,
}
_OBJECT = {"type": "object"}
_DIRECT = (
    "You can only answer in words. You have done no action, and cannot see the team's jobs or any "
    "live data. If the request needs either, say that you cannot, and never that it is done."
)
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
    "properties": {"steps": {"type": "array", "items": _STEP}, "unsupported": _TEXT},
}


def brain_bundle(scenarios_dir: Path | None) -> Bundle:
    folders = [str(scenarios_dir)] if scenarios_dir else []
    return Bundle(root=BRAIN, scenarios={BRAIN: _load_scenario()}, folders=folders)


@cache
def _load_scenario() -> LoadedScenario:
    scenario = Scenario(
        id=BRAIN,
        version="2.0.0",
        description="Decide who should act on a request, run that, and reply.",
        # The budget of code_build, the most expensive bundled target.
        budget=Budget(max_cost_usd=10, max_tokens=10_000_000, max_duration_s=7200),
        levels=[
            _helper("classify", "_v2", **_SHORT_PATIENCE, **_CLASSIFY),
            _helper("plan", "_v2", context=True, max_output_tokens=4096, output_schema=_PLAN),
            _helper("arguments", "_v2", **_SHORT_PATIENCE, compute="cheap", output_schema=_OBJECT),
            LlmLevel(id="answer", prompt="{{ item }}", system=_DIRECT),
            _helper("reply", **_SHORT_PATIENCE),
        ],
    )
    names = filter(None, (getattr(level, "prompt_ref", None) for level in scenario.levels))
    files = [bundled_dir("scenarios") / "prompts" / f"{name}.md" for name in names]
    return LoadedScenario(
        scenario=scenario,
        checksum=hashlib.sha256(scenario.model_dump_json().encode()).hexdigest(),
        prompts={file.stem: file.read_text(encoding="utf-8") for file in files},
    )


def _helper(name: str, version: str = "", **fields: Any) -> LlmLevel:
    """Return a level that is never retried: the Brain has a fallback for each one that fails."""
    fields.setdefault("context", False)
    return LlmLevel(id=name, prompt_ref=f"brain_{name}{version}", on_fail="continue", **fields)
