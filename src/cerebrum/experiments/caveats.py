"""Warnings, given before an experiment starts, of how its trials differ from real jobs."""

from collections.abc import Iterator

from cerebrum.experiments.design import ExperimentDesign
from cerebrum.jobs.planning import plugins_for, tool_names
from cerebrum.settings import Environment
from cerebrum.spec.scenario import walk


def caveats(design: ExperimentDesign, env: Environment) -> Iterator[str]:
    simulated: set[str] = set()
    offline: set[str] = set()
    edits_files = False
    for variant in design.variants:
        plugins = plugins_for(variant.bundle.folders, env).tools
        for loaded in variant.bundle.scenarios.values():
            for level in walk(loaded.scenario.levels):
                tools = set(tool_names(level))
                own = tools & plugins.keys()
                simulated |= {
                    name for name in own if not getattr(plugins[name], "read_only", False)
                }
                offline |= {level.id} if level.network else set()
                edits_files |= "edit_file" in tools
    if simulated:
        yield (
            f"These plugin tools may have effects, and will not be run: {_listed(simulated)}. "
            "If one only reads, say so with `register_tool(NAME, read_only=True)`."
        )
    if offline:
        yield f"These levels will have no network to install packages from: {_listed(offline)}."
    if edits_files and not design.repo:
        yield "Each job will start with no files. To work on a repository, give --repo."


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
