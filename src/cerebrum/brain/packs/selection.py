"""Choose a pack's operations by `include` and `exclude`, and make each a capability."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from cerebrum.brain.packs.listings import PackState
from cerebrum.brain.packs.operations import PackCapability, PackOperation
from cerebrum.brain.packs.phrases import describe, routing_phrases
from cerebrum.spec.capabilities import Capability, CapabilityTarget
from cerebrum.spec.packs import OperationOverride, PackSpec
from cerebrum.spec.problems import did_you_mean, quoted
from cerebrum.spec.scenario import VerifierUse


@dataclass
class PackSelection:
    capabilities: list[Capability] = field(default_factory=list)
    operations: dict[str, PackOperation] = field(default_factory=dict)
    """Those that were taken, by the capability's id."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The ids of those that were asked for and not taken, each with the reason."""
    remarks: list[str] = field(default_factory=list)


def select_operations(state: PackState) -> PackSelection:
    pack, selection = state.pack, PackSelection()
    if state.listing is None:
        return selection
    unused = dict.fromkeys([*pack.include, *pack.exclude, *pack.overrides])
    for operation in state.listing.operations:
        name = pack.id_of(operation.name)
        names = [name, operation.name, *filter(None, operation.labels)]
        included, excluded = _matching(pack.include, names), _matching(pack.exclude, names)
        overridden = [key for key in names if key in pack.overrides]
        for key in (*included, *excluded, *overridden):
            unused.pop(key, None)
        if excluded or not included:
            continue
        is_named = any(key in names[:3] for key in (*included, *overridden))
        if operation.unsupported:
            selection.skipped[name] = operation.unsupported
        elif operation.deprecated and not is_named:
            selection.skipped[name] = "it is deprecated, and `include` does not name it"
        else:
            overrides = [pack.overrides[key] for key in dict.fromkeys(reversed(overridden))]
            selection.capabilities.append(_capability(pack, operation, overrides))
            selection.operations[name] = operation
    known = [operation.name for operation in state.listing.operations]
    for key in unused:
        message = f"The pack {quoted(pack.name)} has no operation that matches {quoted(key)}."
        selection.remarks.append(f"{message} {did_you_mean(key, known)}".rstrip())
    return selection


def _matching(patterns: list[str], names: list[str]) -> list[str]:
    lowered = [name.lower() for name in names]
    return [p for p in patterns if any(fnmatchcase(name, p.lower()) for name in lowered)]


def _capability(
    pack: PackSpec, operation: PackOperation, overrides: list[OperationOverride]
) -> Capability:
    target = operation.target | {"timeout_s": pack.timeout_s}
    if pack.connection:
        target["connection"] = pack.connection
    # A server is asked again, before each call, whether its tool still only reads.
    if pack.connection or operation.writes:
        target["read_only"] = not operation.writes
    fields: dict[str, Any] = {
        "id": pack.id_of(operation.name),
        "description": describe(operation),
        "anchors": routing_phrases(operation, pack.name),
        "arguments": operation.arguments,
    }
    if operation.result and pack.check_results:
        fields["validator"] = VerifierUse(name="schema", params={"schema": operation.result})
    for override in overrides:
        changes = {key: getattr(override, key) for key in override.model_fields_set}
        if (read_only := changes.pop("read_only", None)) is not None:
            target["read_only"] = read_only
        fields |= changes | {
            "description": override.description or fields["description"],
            "anchors": [*override.anchors, *fields["anchors"]],
        }
    return PackCapability.model_construct(**fields, target=CapabilityTarget.model_validate(target))
