"""Loading a scenario by id or file, with its prompts, rubrics, plugins and sub-scenarios."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.plugins.loader import Plugins, load_plugins
from cerebrum.settings import bundled_dir
from cerebrum.spec.brain import BRAIN, brain_bundle
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.library import Library, PromptFile, ScenarioFile, read_file
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.problems import InvalidFile, Problem, errors_in
from cerebrum.spec.validation.anchors import check_anchors
from cerebrum.spec.validation.attachments import check_attachments
from cerebrum.spec.validation.conditions import check_conditions
from cerebrum.spec.validation.draft import Draft, read_draft
from cerebrum.spec.validation.flow import check_flow
from cerebrum.spec.validation.forms import check_forms
from cerebrum.spec.validation.levels import check_levels
from cerebrum.spec.validation.references import find_prompts, find_rubrics
from cerebrum.spec.validation.scorers import check_scorers
from cerebrum.spec.validation.shapes import NameScope
from cerebrum.spec.validation.templates import check_templates

_BUNDLED = bundled_dir("scenarios")
_read_draft = lru_cache(maxsize=256)(read_draft)


@dataclass(frozen=True)
class LoadResult:
    file: Path
    problems: list[Problem]
    bundle: Bundle | None
    """None if any problem is an error."""

    def require(self) -> Bundle:
        if self.bundle is None:
            raise InvalidFile(ErrorCode.INVALID_SCENARIO, self.problems)
        return self.bundle


def load_bundle(reference: str, scenarios_dir: Path | None) -> Bundle:
    if reference == BRAIN:
        return brain_bundle(scenarios_dir)
    return check_id(reference, scenarios_dir).require()


def load_bundle_file(path: Path, scenarios_dir: Path | None) -> Bundle:
    return check_file(path, scenarios_dir).require()


def known_ids(scenarios_dir: Path | None) -> list[str]:
    return _BundleLoader(scenarios_dir).library.ids()


def check_id(reference: str, scenarios_dir: Path | None) -> LoadResult:
    loader = _BundleLoader(scenarios_dir)
    if file := loader.library.find(reference):
        return loader.check(file)
    message, fix = loader.library.describe_unknown(reference)
    raise InputError(ErrorCode.UNKNOWN_SCENARIO, f"{message}. {fix}")


def check_file(path: Path, scenarios_dir: Path | None) -> LoadResult:
    return _BundleLoader(path.parent, scenarios_dir).check(read_file(path))


class _BundleLoader:
    def __init__(self, *folders: Path | None) -> None:
        self._folders = list(dict.fromkeys(folder.absolute() for folder in folders if folder))
        self.library = Library([*self._folders, _BUNDLED])
        self._scenarios: dict[str, LoadedScenario] = {}
        self._problems: set[Problem] = set()
        self._visited: set[tuple[str, int]] = set()

    def check(self, file: ScenarioFile) -> LoadResult:
        plugins = load_plugins(self._folders)
        self._visit(file, plugins, ())
        for error in plugins.errors:
            message = f"a plugin failed to load: {error}"
            self._problems.add(Problem(str(file.path), 1, message, "", "warning"))
        problems = sorted(self._problems)
        if errors_in(problems):
            return LoadResult(file.path, problems, None)
        folders = [str(folder) for folder in self._folders]
        bundle = Bundle(root=str(file.id), scenarios=self._scenarios, folders=folders)
        return LoadResult(file.path, problems, bundle)

    def _visit(self, file: ScenarioFile, plugins: Plugins, callers: tuple[str, ...]) -> None:
        cached, problems = _read_draft(file.document)
        self._problems.update(problems)
        if cached is None:
            return
        draft = replace(cached, problems=[])
        prompts = find_prompts(draft, plugins, [file.path.parent, _BUNDLED])
        loaded, problems = _check(cached, plugins, tuple(prompts.items()))
        if rubrics := find_rubrics(draft, [file.path.parent, *self._folders, _BUNDLED]):
            loaded = loaded.model_copy(update={"rubrics": rubrics})
        self._scenarios[draft.scenario.id] = loaded
        chain = (*callers, draft.scenario.id)
        for located in cached.levels:
            if located.level.kind == "scenario":
                loc = (*located.loc, "scenario")
                self._visit_sub_job(draft, plugins, loc, (*chain, located.level.scenario))
        self._problems.update(problems, draft.problems)

    def _visit_sub_job(
        self, draft: Draft, plugins: Plugins, loc: KeyPath, chain: tuple[str, ...]
    ) -> None:
        callers, name, route = chain[:-1], chain[-1], " -> ".join(chain)
        if name in callers:
            draft.report(loc, f"sub-jobs form a cycle: {route}", "Loop with an edge instead.")
        elif len(callers) > limits.MAX_SUB_JOB_DEPTH:
            message = f"sub-jobs nest more than {limits.MAX_SUB_JOB_DEPTH} deep: {route}"
            draft.report(loc, message, "Move one scenario's levels into its caller.")
        else:
            try:
                file = self.library.find(name)
            except InvalidFile as error:
                self._problems.update(error.problems)
            else:
                if file is None:
                    draft.report(loc, *self.library.describe_unknown(name))
                elif (name, len(callers)) not in self._visited:
                    self._visited.add((name, len(callers)))
                    self._visit(file, plugins, callers)


@lru_cache(maxsize=256)
def _check(
    cached: Draft, plugins: Plugins, prompts: tuple[tuple[str, PromptFile], ...]
) -> tuple[LoadedScenario, list[Problem]]:
    """Run the checks that depend only on these arguments. Callers must not change the result."""
    draft = replace(cached, problems=[])
    scope = NameScope(draft)
    check_flow(draft)
    check_levels(draft, plugins)
    check_scorers(draft, plugins)
    check_forms(draft)
    check_anchors(draft)
    check_conditions(draft, scope)
    check_attachments(draft, scope)
    check_templates(draft, scope, dict(prompts))
    texts = {name: prompt.text for name, prompt in prompts}
    loaded = LoadedScenario(scenario=draft.scenario, checksum=draft.checksum(), prompts=texts)
    return loaded, draft.problems
