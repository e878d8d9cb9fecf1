"""Finds fixtures, which are in `<id>/golden/` beside their scenario's file."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cerebrum.errors import ErrorCode, InputError
from cerebrum.evals import fixture, job_files
from cerebrum.evals.fixture import Fixture
from cerebrum.jobs import loader
from cerebrum.settings import bundled_dir
from cerebrum.spec import library
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle

_NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class EvalCase:
    path: Path
    fixture: Fixture
    bundle: Bundle


@dataclass(frozen=True)
class FoundCases:
    cases: list[EvalCase]
    lacking: dict[str, Path]
    """Scenarios that were named but have no fixture, each with the folder where it would be."""
    skipped: list[str]
    """Scenarios without a fixture that were found by searching a folder."""


def find(targets: Sequence[str], scenarios_dir: Path | None) -> FoundCases:
    """Find the fixtures. The default target is the user's, the local or the bundled `scenarios`."""
    found, seen = FoundCases([], {}, []), set()
    for target in targets or [f"{_default_folder(scenarios_dir)}{os.sep}"]:
        is_folder = _is_folder(target)
        checks = (
            _check_folder(Path(target), scenarios_dir)
            if is_folder
            else [_check(target, scenarios_dir)]
        )
        for checked in checks:
            bundle = checked.require()
            folder = golden_dir(checked.file, bundle.root)
            paths = [path for path in sorted(folder.glob("*.json")) if path.name[0] != "."]
            if folder.resolve() not in seen:
                found.cases.extend(_load_case(path, bundle) for path in paths)
            seen.add(folder.resolve())
            if not paths and is_folder:
                found.skipped.append(bundle.root)
            elif not paths:
                found.lacking[bundle.root] = folder
        if is_folder and not any(Path(target).glob("*/golden/*.json")):
            found.lacking[target] = Path(target, "<id>", "golden")
    return found


def _load_case(path: Path, bundle: Bundle) -> EvalCase:
    loaded = fixture.load(path)
    for file in loaded.cassette.files:
        job_files.read(file, path)
    return EvalCase(path, loaded, with_scenarios(bundle, loaded.cassette.scenarios.values()))


def with_scenarios(bundle: Bundle, names: Iterable[str]) -> Bundle:
    """Return the Brain's bundle with the scenarios that its steps run, as they are now."""
    folder, scenarios = next(map(Path, bundle.folders), None), dict(bundle.scenarios)
    for name in names:
        scenarios |= loader.load_bundle(name, folder).scenarios
    return bundle.model_copy(update={"scenarios": scenarios})


def _brain(folder: Path | None, scenarios_dir: Path | None) -> loader.LoadResult:
    """The Brain has no file. Its fixtures are kept as if it had one among the team's scenarios."""
    file = (folder or scenarios_dir or Path("scenarios").absolute()) / BRAIN
    return loader.LoadResult(file, [], loader.load_bundle(BRAIN, scenarios_dir))


def golden_dir(scenario_file: Path, scenario_id: str) -> Path:
    return scenario_file.parent / scenario_id / "golden"


def file_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        message = "A fixture's name is up to 100 letters, digits, dots, dashes and underscores."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    return f"{name.removesuffix('.json')}.json"


def scenario_of(
    scenario_id: str, folders: Sequence[str], scenarios_dir: Path | None
) -> loader.LoadResult:
    """Load the scenario file that a job ran, from the folders where the job found it."""
    if scenario_id == BRAIN:
        return _brain(None, scenarios_dir)
    places = library.Library([*map(Path, folders), bundled_dir("scenarios")])
    if (file := places.find(scenario_id)) is None:
        where = ", ".join([*folders, "the bundled scenarios"])
        message = (
            f"The scenario '{scenario_id}' has no file in {where}. Put it back, and try again."
        )
        raise InputError(ErrorCode.UNKNOWN_SCENARIO, message)
    if str(file.path.parent) in folders:
        return loader.check_file(file.path, scenarios_dir)
    return loader.check_id(scenario_id, None)


def _is_folder(target: str) -> bool:
    """Whether it names a folder. A bare name is a scenario's id, even if `<id>/` exists here."""
    is_path = os.sep in target or target == "."
    return Path(target).is_dir() if is_path else bool(library.yaml_files(Path(target)))


def _default_folder(scenarios_dir: Path | None) -> Path:
    if scenarios_dir:
        return scenarios_dir
    local = Path("scenarios")
    is_used = library.yaml_files(local) or (local / BRAIN / "golden").is_dir()
    return local if is_used else bundled_dir("scenarios")


def _check(target: str, scenarios_dir: Path | None) -> loader.LoadResult:
    if target.lower().endswith(library.SUFFIXES) or os.sep in target:
        return loader.check_file(Path(target).expanduser(), scenarios_dir)
    return (
        _brain(None, scenarios_dir) if target == BRAIN else loader.check_id(target, scenarios_dir)
    )


def _check_folder(folder: Path, scenarios_dir: Path | None) -> list[loader.LoadResult]:
    checks = [loader.check_file(path, scenarios_dir) for path in library.yaml_files(folder)]
    if (folder / BRAIN / "golden").is_dir():
        checks.append(_brain(folder, scenarios_dir))
    known = {checked.require().root for checked in checks}
    for path in folder.glob("*/golden/*.json"):
        if (name := path.parent.parent.name) not in known:
            message = f"{path} belongs to no scenario: no file in {folder} has the id '{name}'."
            raise InputError(ErrorCode.INVALID_FIXTURE, f"{message} Move it, or delete it.")
    return checks
