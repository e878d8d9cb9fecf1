"""Estimating the tokens of a level's attached files, for a dry run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cerebrum.catalog.entries import Model
from cerebrum.errors import InputError
from cerebrum.payloads.messages import FilePart
from cerebrum.payloads.plan import Plan
from cerebrum.policy import attachments
from cerebrum.spec.paths import lookup, parse_path
from cerebrum.spec.scenario import walk

FileSet = tuple[FilePart, ...]


def measure_files(plan: Plan, paths: Sequence[Path]) -> list[FilePart | None]:
    """Measure the job's files, if a level attaches any. None is one that no model can be sent."""
    levels = (level for each in plan.scenarios.values() for level in walk(each.scenario.levels))
    if not any(level.kind == "llm" and level.attach for level in levels):
        return []
    from cerebrum.llm.file_parts import measure

    files: list[FilePart | None] = [None] * len(paths)
    for index, path in enumerate(paths):
        with suppress(InputError, OSError):
            measured = measure(path.name, path.read_bytes()).measurements
            files[index] = FilePart(id=str(index), name=path.name, measurements=measured)
    return files


def possible_sets(attach: str | None, files: Sequence[FilePart | None]) -> list[FileSet]:
    """Return the sets of files that one call could be sent."""
    usable = tuple(filter(None, files))
    if attach is None or not usable:
        return [()]
    root, *rest = parse_path(attach)
    if root == "files" and rest:
        file = lookup(files, rest[:1])
        return [(file,) if isinstance(file, FilePart) else ()]
    singles: list[FileSet] = [(file,) for file in usable]
    return [usable] if root == "files" else singles if root == "item" else [usable, *singles]


def distinct_needs(sets: Sequence[FileSet]) -> list[FileSet]:
    """Keep one of the sets that need the same model features: a batch may have thousands."""
    needs = {
        tuple((file.measurements.kind, file.measurements.pictures) for file in files): files
        for files in sets
    }
    return list(needs.values())


def most_tokens(model: Model, sets: Sequence[FileSet]) -> int:
    return max(
        sum(attachments.token_bound(model, file) for file in attachments.with_forms(model, files))
        for files in sets
    )
