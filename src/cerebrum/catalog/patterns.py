"""Patterns that match models, as in the team controls' `allow` and `deny`."""

from fnmatch import fnmatchcase

from cerebrum.catalog.entries import Model

POOLS = ("free", "paid")


def matches(pattern: str, model: Model) -> bool:
    """Whether the model matches. `free:` and `paid:` select by tier; others are globs on the id."""
    pool, colon, name = pattern.partition(":")
    if colon and pool in POOLS:
        in_pool = (model.tier == "free") == (pool == "free")
        return in_pool and (_matches_glob(model.wire_name, name) or _matches_glob(model.id, name))
    return _matches_glob(model.id, pattern)


def _matches_glob(name: str, glob: str) -> bool:
    # A name may itself hold brackets, which a glob would read as a set.
    return name == glob or fnmatchcase(name, glob)
