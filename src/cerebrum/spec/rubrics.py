"""What a scenario's judges refer to: rubric files, and other levels."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cerebrum.errors import InputError
from cerebrum.spec.bundle import Rubric
from cerebrum.spec.draft import Draft
from cerebrum.spec.scenario import JudgeParams
from cerebrum.spec.library import read_inside
from cerebrum.spec.names import JUDGE
from cerebrum.spec.paths import Steps
from cerebrum.spec.problems import choices, quoted

_VERSIONED = re.compile(r"(?P<id>\w[\w-]*)_v(?P<version>[0-9]{1,9})")


def find_rubrics(draft: Draft, folders: Sequence[Path]) -> dict[str, Rubric]:
    """The rubrics that the judges name. What is wrong goes into the draft."""
    rubrics: dict[str, Rubric] = {}
    for place, params in _judges(draft):
        for key, name in [("of", params.of), *(("given", name) for name in params.given)]:
            if name in draft.by_id and draft.by_id[name].has_item:
                message = f"'{name}' runs once for each item"
                draft.report((*place, key), message, "Name its aggregator.")
            elif name is not None and (problem := draft.unknown_level(name)):
                draft.report((*place, key), *problem)
        known, ref = rubric_files(folders), params.rubric_ref
        if ref not in known:
            fix = f"{choices(ref, sorted(known))} A rubric is a file rubrics/<id>_v<N>.md."
            draft.report((*place, "rubric_ref"), f"unknown rubric {quoted(ref)}", fix)
            continue
        try:
            path = known[ref]
            rubrics[ref] = Rubric(name=path.stem, text=read_inside(path, path.parent))
        except InputError as error:
            draft.report((*place, "rubric_ref"), error.message, "")
    return rubrics


def _judges(draft: Draft) -> Iterator[tuple[Steps, JudgeParams]]:
    for placed in draft.levels:
        for index, use in enumerate(placed.level.verifiers):
            if use.name == JUDGE:
                with suppress(ValueError):  # The verifier's own check reports invalid params.
                    params = JudgeParams.model_validate(use.params)
                    yield (*placed.place, "verifiers", index, "params"), params


def rubric_files(folders: Sequence[Path]) -> dict[str, Path]:
    """By each name that they answer to. A bare id means the newest, and then the nearest."""
    found = [
        (int(named["version"]), -distance, named["id"], path)
        for distance, folder in enumerate(folders)
        for path in folder.glob("rubrics/*.md")
        if (named := _VERSIONED.fullmatch(path.stem))
    ]
    return {name: path for *_, bare, path in sorted(found) for name in (bare, path.stem)}
