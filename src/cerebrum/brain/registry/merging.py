"""Merge the entries of capabilities.yaml, the team's flows and the packs into one registry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cerebrum.brain.packs.listings import PackState
from cerebrum.brain.packs.selection import select_operations
from cerebrum.brain.registry.file import RegistryFile
from cerebrum.brain.registry.flows import Flows
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.spec.problems import Problem, did_you_mean, quoted

_DEFAULT_SCENARIOS = {"coding": "code_build", "research": "research_brief"}


@dataclass(frozen=True)
class MergedRegistry:
    registry: CapabilityRegistry
    file: RegistryFile
    flows: Flows
    packs: Sequence[PackState]
    sources: dict[str, str]
    """Where each capability comes from: `registry`, `flow` or `pack:<name>`."""
    outages: list[str]
    """Why capabilities are missing or out of date. Every decision carries these."""
    remarks: list[str]
    """Likely mistakes in the configuration."""
    unmatched: list[Problem]
    """The entries that have no target, and no capability to adjust."""


def merge(file: RegistryFile, flows: Flows, packs: Sequence[PackState]) -> MergedRegistry:
    entries = {entry.id: entry for entry in file.registry.capabilities}
    sources, remarks = dict.fromkeys(entries, "registry"), []
    for name, flow in flows.capabilities.items():
        entry = entries.get(name)
        if entry and _scenario_of(entry) == name:
            entries[name] = _with_flow(entry, flow, file.is_bundled(name))
        elif entry is None or file.is_bundled(name):
            entries[name], sources[name] = flow, "flow"
        else:
            remarks.append(f"The entry {quoted(name)} hides the flow in {flows.paths[name]}.")
    for state in packs:
        selection = select_operations(state)
        remarks += selection.remarks
        for entry in selection.capabilities:
            if entry.id not in entries:
                entries[entry.id], sources[entry.id] = entry, f"pack:{state.pack.name}"
            else:
                remarks.append(
                    f"{quoted(entry.id)} of the pack {quoted(state.pack.name)} is left out, as "
                    "that id is taken. Give the pack another prefix, or exclude it."
                )
    unmatched = []
    for index, change in file.adjustments.items():
        if base := entries.get(change.id):
            fields: dict[str, Any] = {key: getattr(change, key) for key in change.model_fields_set}
            fields["anchors"] = [*change.anchors, *base.anchors]
            entries[change.id] = base.model_copy(update=fields)
        else:
            message = (
                f"the keys 'description' and 'target' are missing, and there is no capability "
                f"{quoted(change.id)} to adjust"
            )
            fix = did_you_mean(change.id, entries) or "Add them, or remove the entry."
            line = file.document.line(("capabilities", index))
            unmatched.append(Problem(file.document.file, line, message, fix))
    registry = file.registry
    if (merged := list(entries.values())) != registry.capabilities:
        registry = registry.model_copy(update={"capabilities": merged})
    outages = [*flows.warnings, *(state.warning for state in packs if state.warning)]
    if outages:  # What they adjust may be among the missing.
        unmatched = []
    return MergedRegistry(registry, file, flows, packs, sources, outages, remarks, unmatched)


def _scenario_of(entry: Capability) -> object:
    return entry.target.fields.get("scenario") or _DEFAULT_SCENARIOS.get(entry.target.kind)


def _with_flow(entry: Capability, flow: Capability, is_bundled: bool) -> Capability:
    """Add a flow's anchors to its entry. A bundled entry describes the flow that was replaced."""
    fields: dict[str, Any] = {"anchors": list(dict.fromkeys([*flow.anchors, *entry.anchors]))}
    if is_bundled:
        own = ("description", "arguments", "confirm", "validator")
        fields |= {key: getattr(flow, key) for key in own}
    return entry.model_copy(update=fields)
