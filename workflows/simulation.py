"""The activities that an experiment's trials may run, and their simulated gates and outputs."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from typing import Any

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import core, effects, gates, knowledge, steps
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.experiments import PLACEHOLDER
from cerebrum.payloads.job import Gate
from cerebrum.payloads.plan import PlannedScenario
from cerebrum.payloads.scope import Path
from cerebrum.payloads.state.job import JobState
from cerebrum.policy import lookups
from cerebrum.spec.scenario import Scenario

# A trial may run only these, so a new activity is refused until it is known to be harmless.
HARMLESS_ACTIVITIES = frozenset(
    activity.name
    for activity in (
        *(core.CHECK_ID, core.READ_CHARGES, core.READ_SPENT, core.RENDER, core.LOOK_UP, core.JOIN),
        *(core.PREPARE_MODEL, core.MEASURE_FILES, core.CALL_MODEL, core.VERIFY),
        *(knowledge.AWAIT_HUB, knowledge.GATHER, gates.PREPARE_GATE),
        *(steps.SET_VALUES, steps.PREPARE_WAIT, effects.OPEN_WORKSPACE, effects.MERGE_WORKSPACES),
        effects.RUN_TOOL,  # It runs only the tools that read.
    )
)
# Any other confirmation is rejected, such as the one to run code without a sandbox.
_APPROVED_CONFIRMATIONS = ("confirm_budget", "confirm_tests")
_DECIDER = "experiment"
_NO_ANSWER = "Nobody is there to answer. Use your best judgement."
_MAX_FILLED_INDEX = 100


def require_harmless(activity: str) -> None:
    if activity not in HARMLESS_ACTIVITIES:
        message = f"'{activity}' may change something outside, so an experiment does not run it."
        raise CerebrumError(ErrorCode.EFFECT_REFUSED, message)


def repeats_pinned_level(state: JobState, scenario: Scenario, target: str) -> bool:
    """Whether going back to `target` would give a variant's `level` a second attempt."""
    trial = state.job.trial
    if not (trial and trial.pinned_level and state.job.is_trial):
        return False
    order = [level.id for level in scenario.levels]
    tally = state.progress.tallies.get(trial.pinned_level)
    return bool(tally and tally.attempts) and order.index(target) <= order.index(trial.pinned_level)


def stand_in_decision(gate: Gate, level_id: str | None) -> tuple[ApprovalDecided, str]:
    """Return the decision that takes a person's place, and a sentence that reports it."""
    decided = ApprovalDecided(gate_id=gate.gate_id, decision="approved", by=_DECIDER)
    decided.values, decided.values_ref = gate.values, gate.values_ref
    if gate.kind == "confirmation":
        name = gate.gate_id.rpartition("/")[2].partition("@")[0]
        if name not in _APPROVED_CONFIRMATIONS:
            decided.decision, decided.comment = "rejected", "An experiment never agrees to this."
        return decided, f"The gate '{name}' was {decided.decision} without asking anyone."
    if gate.kind == "tool":
        return decided, f"A tool call of '{level_id}' was approved without asking anyone."
    if gate.options:
        decided.decision, decided.text = "answered", gate.options[0]
        return decided, f"The gate '{level_id}' was given its first option, '{decided.text}'."
    if gate.kind == "question":
        decided.decision, decided.text = "answered", _NO_ANSWER
        return decided, f"A question of '{level_id}' was answered with: {_NO_ANSWER}"
    how = "without asking anyone" if gate.form is None else "with its form's defaults"
    return decided, f"The gate '{level_id}' was approved {how}."


def with_placeholders(output: Any, planned: PlannedScenario, level_id: str) -> Any:
    """Add to a simulated output each field that later templates read, so that they render."""
    output = deepcopy(output)
    # The longest first, so that a field which is also read whole still gets its members.
    for path in sorted(_fields_read(planned, level_id), key=len, reverse=True):
        output = _filled(output, path)
    return output


def _fields_read(planned: PlannedScenario, level_id: str) -> Iterator[Path]:
    scenario = planned.scenario
    order = [level.id for level in scenario.levels]
    following = {edge.to for edge in scenario.edges if edge.source == level_id}
    following |= {b for a, b in pairwise(order) if a == level_id}
    reads = [(name, path) for name, wording in planned.wordings.items() for path in wording.reads]
    for reader, path in [*reads, *(("", path) for path in lookups.paths_read([], scenario.output))]:
        if path[:3] == ("levels", level_id, "output"):
            yield path[3:]
        elif path[0] == "output" and reader in following:
            yield path[1:]


def _filled(value: Any, path: Path) -> Any:
    if not path:
        return PLACEHOLDER if value is None else value
    key, rest = path[0], path[1:]
    if isinstance(key, str) and isinstance(value, dict | None):
        return (value or {}) | {key: _filled((value or {}).get(key), rest)}
    if isinstance(key, int) and abs(key) < _MAX_FILLED_INDEX and isinstance(value, list | None):
        items = [*(value or []), *[None] * (max(key + 1, -key) - len(value or []))]
        items[key] = _filled(items[key], rest)
        return items
    return value
