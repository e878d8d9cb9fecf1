"""The warnings of `cerebrum capabilities`, which looks further than routing has time to."""

from collections.abc import Iterator
from pathlib import Path

from cerebrum import settings
from cerebrum.brain.packs.selection import select_operations
from cerebrum.brain.registry.flows import FlowIndex
from cerebrum.brain.registry.merging import MergedRegistry
from cerebrum.brain.registry.shadowed_patterns import find_shadowed, find_shadowed_flows
from cerebrum.errors import InputError


def registry_warnings(merged: MergedRegistry, env: settings.Environment) -> list[str]:
    others = [*merged.outages, *merged.remarks, *_flow_warnings(merged, env)]
    for state in merged.packs:
        if count := len(select_operations(state).skipped):
            name = state.pack.name
            others.append(f"The pack '{name}' skips {count:,}. `cerebrum packs {name}` says why.")
    shadows = [*find_shadowed(merged.file), *find_shadowed_flows(merged)]
    return [*map(str, shadows), *(f"warning: {warning}" for warning in others)]


def _flow_warnings(merged: MergedRegistry, env: settings.Environment) -> Iterator[str]:
    folder = settings.scenarios_dir(env)
    for name in merged.flows.capabilities:
        from cerebrum.jobs.loader import load_bundle

        try:
            load_bundle(name, folder)
        except InputError as error:
            yield f"The flow '{name}' will fail when it is chosen: {error.message.splitlines()[0]}"
    if folder is None:
        for nearby in (Path("scenarios"), Path()):
            if names := list(FlowIndex().read(nearby).capabilities):
                yield (
                    f"The flow '{names[0]}' has anchors, and the Brain does not see it. "
                    f"Export CEREBRUM_SCENARIOS_DIR={nearby.absolute()}"
                )
