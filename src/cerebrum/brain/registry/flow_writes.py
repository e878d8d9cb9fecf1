"""Decide whether a flow can change another system before it asks a person."""

from collections.abc import Callable
from typing import NamedTuple

from cerebrum.spec.names import matches_tool
from cerebrum.spec.scenario import Level, Scenario

FindScenario = Callable[[str], Scenario | None]
_END = "end"


class _BeforeGate(NamedTuple):
    """What a level or a scenario can do on the paths that pass no gate."""

    can_write: bool = False
    can_finish: bool = True


def writes_before_gate(scenario: Scenario, find: FindScenario) -> bool:
    """A gate does not count if a condition can skip it, or an edge leads round it."""
    return _PathSearch(find).scenario(scenario).can_write


class _PathSearch:
    def __init__(self, find: FindScenario) -> None:
        self._find = find
        self._searched: dict[str, _BeforeGate] = {}

    def scenario(self, scenario: Scenario) -> _BeforeGate:
        if scenario.id not in self._searched:
            self._searched[scenario.id] = _BeforeGate()  # This ends a cycle of sub-jobs.
            self._searched[scenario.id] = self._search(scenario)
        return self._searched[scenario.id]

    def _search(self, scenario: Scenario) -> _BeforeGate:
        levels = {level.id: level for level in scenario.levels}
        following = dict(zip(levels, [*list(levels)[1:], _END], strict=True))
        pending, reached, can_write = {scenario.levels[0].id}, set[str](), False
        while pending:
            reached.add(name := pending.pop())
            if (level := levels.get(name)) is None:
                continue
            own = self._level(level)
            can_write |= own.can_write
            if own.can_finish or level.when:
                routed = [edge.to for edge in scenario.edges if edge.source == name]
                targets = [*(routed or [following[name]]), level.escalate_to, level.retry_from]
                pending |= set(filter(None, targets)) - reached
        return _BeforeGate(can_write, _END in reached)

    def _level(self, level: Level) -> _BeforeGate:
        if level.kind == "aggregator":  # A gate among its children does not hold up the others.
            return _BeforeGate(any(self._level(child).can_write for child in level.fan_out))
        if level.kind == "scenario" and (sub_job := self._find(level.scenario)):
            inner = self.scenario(sub_job)
            # The sub-job may fail before it reaches its gate.
            outlives_failure = level.on_fail == "continue" or level.escalate_to is not None
            return _BeforeGate(inner.can_write, inner.can_finish or outlives_failure)
        return _BeforeGate(_may_write(level), can_finish=level.kind != "human_approval")


def _may_write(level: Level) -> bool:
    # A dot marks the tool of a connection or of an MCP server, whose hints are not known here.
    if level.kind == "llm":
        return any("." in t and not matches_tool(t, level.approve_tools) for t in level.tools)
    if level.kind == "tool":
        return "." in level.tool
    return level.kind == "http" and level.is_write
