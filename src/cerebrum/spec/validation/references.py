"""Resolving and checking a scenario's references to prompt files, rubrics and judged levels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cerebrum.errors import InputError
from cerebrum.spec.bundle import Rubric
from cerebrum.spec.library import PromptFile, find_prompt, read_text_inside
from cerebrum.spec.names import JUDGE
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.plugin_registry import PluginRegistry, load_error_hint
from cerebrum.spec.problems import did_you_mean, quoted, suggest
from cerebrum.spec.scenario import JudgeParams, VerifierUse
from cerebrum.spec.scorers import scorers_of
from cerebrum.spec.validation.draft import Draft, LocatedLevel

_VERSIONED = re.compile(r"(?P<id>\w[\w-]*)_v(?P<version>[0-9]{1,9})")


def find_prompts(
    draft: Draft, plugins: PluginRegistry, folders: list[Path]
) -> dict[str, PromptFile]:
    """Return the prompt files that the levels name, and report problems to the draft."""
    prompts: dict[str, PromptFile] = {}
    for located in draft.levels:
        name, loc = getattr(located.level, "prompt_ref", None), (*located.loc, "prompt_ref")
        if name is None or name in plugins.prompt_builders or name in prompts:
            continue
        try:
            file = find_prompt(name, folders)
        except InputError as error:
            draft.report(loc, error.message, "")
            continue
        if file:
            prompts[name] = file
        else:
            names = sorted(path.stem for folder in folders for path in folder.glob("prompts/*.md"))
            fix = did_you_mean(name, [*plugins.prompt_builders, *names]) or (
                "Add prompts/<name>.md beside the scenario, or register a prompt builder."
            )
            draft.report(loc, f"unknown prompt_ref {quoted(name)}", fix + load_error_hint(plugins))
    return prompts


def find_rubrics(draft: Draft, folders: Sequence[Path]) -> dict[str, Rubric]:
    """Return the rubrics that the judges name, and report problems to the draft."""
    rubrics: dict[str, Rubric] = {}
    for located, loc, params in _judges(draft):
        for key, name in [("of", params.of), *(("given", name) for name in params.given)]:
            if name in draft.by_id and draft.by_id[name].has_item:
                if draft.unreadable_level(name, located):
                    message = f"'{name}' runs once for each item"
                    draft.report((*loc, key), message, "Name its aggregator.")
            elif name is not None and (problem := draft.unreadable_level(name, located)):
                draft.report((*loc, key), *problem)
        known, ref = rubric_files(folders), params.rubric_ref
        if ref not in known:
            fix = f"{suggest(ref, sorted(known))} A rubric is a file rubrics/<id>_v<N>.md."
            draft.report((*loc, "rubric_ref"), f"unknown rubric {quoted(ref)}", fix)
            continue
        try:
            path = known[ref]
            rubrics[ref] = Rubric(name=path.stem, text=read_text_inside(path, path.parent))
        except InputError as error:
            draft.report((*loc, "rubric_ref"), error.message, "")
    return rubrics


def _judges(draft: Draft) -> Iterator[tuple[LocatedLevel | None, KeyPath, JudgeParams]]:
    """Yield each judge with its level, which a scorer does not have."""
    lists: list[tuple[LocatedLevel | None, KeyPath, list[VerifierUse]]] = [
        (located, (*located.loc, "verifiers"), located.level.verifiers) for located in draft.levels
    ]
    for located, loc, uses in [*lists, (None, ("scorers",), scorers_of(draft.scenario))]:
        for index, use in enumerate(uses):
            if use.name == JUDGE:
                with suppress(ValueError):  # The verifier's own check reports invalid params.
                    yield located, (*loc, index, "params"), JudgeParams.model_validate(use.params)


def rubric_files(folders: Sequence[Path]) -> dict[str, Path]:
    """Map rubric names to files. An id with no version means the newest, then the nearest."""
    matches = [
        (int(match["version"]), -distance, match["id"], path)
        for distance, folder in enumerate(folders)
        for path in folder.glob("rubrics/*.md")
        if (match := _VERSIONED.fullmatch(path.stem))
    ]
    return {name: path for *_, bare, path in sorted(matches) for name in (bare, path.stem)}
