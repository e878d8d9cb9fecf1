"""The capabilities that come from the team's scenarios with `anchors`."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

from cerebrum.brain.registry.file_stamps import stamp
from cerebrum.brain.registry.flow_writes import writes_before_gate
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec import files
from cerebrum.spec.capabilities import Capability, CapabilityTarget
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.spec.library import Library, ScenarioFile, read_file, yaml_files
from cerebrum.spec.problems import InvalidFile, Problem, errors_in, quoted
from cerebrum.spec.scenario import Scenario
from cerebrum.spec.validation.anchors import check_anchors
from cerebrum.spec.validation.draft import read_draft


@dataclass(frozen=True)
class Flows:
    capabilities: dict[str, Capability] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class FlowIndex:
    """Finds the flows in a folder. While no file changes, that costs one `stat` for each."""

    def __init__(self) -> None:
        self._stamps: list[object] = []
        self._flows = Flows()

    def read(self, folder: Path | None) -> Flows:
        paths = yaml_files(folder) if folder else []
        stamps = [stamp(path) for path in paths]
        if stamps != self._stamps or None in stamps:
            self._flows, self._stamps = _find_flows(paths), stamps
        return self._flows


def _find_flows(paths: list[Path]) -> Flows:
    flows, first_of_id = Flows(), dict[str, Path]()
    library = Library([path.parent for path in paths[:1]])
    for path in filter(_mentions_anchors, paths):
        try:
            file = read_file(path)
            data = file.document.data
            if isinstance(data, dict) and not data.get("anchors"):
                continue
            scenario = _parse(file)
            if not (first := first_of_id.setdefault(scenario.id, path)).samefile(path):
                flows.capabilities.pop(scenario.id, None)
                message = f"the id {quoted(scenario.id)} is also used by {first}."
                raise InputError(ErrorCode.INVALID_SCENARIO, message)
        except (InputError, OSError) as error:
            reason = str(getattr(error, "message", error)).partition("\n")[0]
            flows.warnings.append(f"The flow {path.name} is left out: {reason}")
            continue
        flows.paths[scenario.id] = path
        flows.capabilities[scenario.id] = Capability(
            id=scenario.id,
            description=scenario.description.strip() or scenario.id.replace("_", " "),
            anchors=scenario.anchors,
            arguments=scenario.inputs,
            confirm=writes_before_gate(scenario, partial(_find_sub_job, library)) or None,
            target=CapabilityTarget.model_validate({"kind": "scenario", "scenario": scenario.id}),
        )
    return flows


def _mentions_anchors(path: Path) -> bool:
    """A quick check, so that scenarios that are not capabilities need not be parsed."""
    with suppress(InputError):
        content = files.read_bytes(path, ErrorCode.INVALID_SCENARIO)
        return "anchors" in files.decode_spec_file(content)
    return False


@lru_cache(maxsize=1024)
def _parse(file: ScenarioFile) -> Scenario:
    """Check what a capability is made of. The levels are checked in full when it is chosen."""
    draft, problems = read_draft(file.document)
    if draft:
        check_anchors(draft := replace(draft, problems=problems))
        for problem in schema_problems(draft.scenario.inputs) if draft.scenario.inputs else ():
            problems.append(Problem(str(file.path), file.document.line(("inputs",)), problem))
    if draft is None or errors_in(problems):
        raise InvalidFile(ErrorCode.INVALID_SCENARIO, problems)
    return draft.scenario


def _find_sub_job(library: Library, scenario_id: str) -> Scenario | None:
    with suppress(InputError):  # A broken sub-job fails the flow before it starts.
        if file := library.find(scenario_id):
            return _parse(file)
    return None
