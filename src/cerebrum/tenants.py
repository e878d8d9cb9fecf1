"""Checking a tenant's override, and applying it to a job's scenarios."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cerebrum.errors import InputError
from cerebrum.models.config import Config
from cerebrum.models.patterns import matches
from cerebrum.plugins.loading import load_plugins
from cerebrum.policy import judging, selection
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.overrides import Merged, Spot, merge, with_scenario
from cerebrum.spec.problems import InvalidFile, Problem, did_you_mean, errors_in, quoted
from cerebrum.spec.scenario import LlmLevel, Scenario, walk
from cerebrum.spec.yaml_reader import Document, read_yaml
from cerebrum.store.database import Database
from cerebrum.store.overrides import Overrides

INVALID = "invalid_override"
_CACHED_MERGES = 1024


async def for_tenant(database: Database, bundle: Bundle, tenant: str) -> Bundle:
    """The bundle with the tenant's stored overrides merged in, at the cost of one query."""
    sources = await Overrides(database).sources(tenant, bundle.scenarios)
    return await asyncio.to_thread(overridden, bundle, tenant, sources) if sources else bundle


def overridden(bundle: Bundle, tenant: str, sources: Mapping[str, str]) -> Bundle:
    """The bundle with overrides merged in. `sources` has their YAML, by scenario id."""
    scenarios = dict(bundle.scenarios)
    for name in sorted(sources.keys() & scenarios.keys()):
        try:
            scenarios[name] = _merged(_Base.of(bundle, name), sources[name])
        except InvalidFile as error:
            raise InputError(
                INVALID,
                f"The override of tenant {quoted(tenant)} no longer fits the scenario '{name}':\n"
                f"{error}\nReplace it with `cerebrum tenant set`, or remove it with `unset`.",
            ) from None
    return bundle.model_copy(update={"scenarios": scenarios})


def checked(bundle: Bundle, override: Document, config: Config) -> LoadedScenario:
    """The root scenario under a new override, which must also keep within the team controls."""
    base = bundle.scenarios[bundle.root]
    merged = _merge(base.scenario, override, bundle.folders)
    problems = [*merged.problems, *_model_problems(base.scenario, merged, override, config)]
    if errors_in(problems):
        raise InvalidFile(INVALID, problems)
    return with_scenario(base, merged.scenario)


@dataclass(frozen=True)
class _Base:
    """A scenario as a cache key. Equality covers its prompts too, which the checksum does not."""

    checksum: str
    folders: tuple[str, ...]
    loaded: LoadedScenario = field(hash=False)

    @classmethod
    def of(cls, bundle: Bundle, name: str) -> _Base:
        loaded = bundle.scenarios[name]
        return cls(loaded.checksum, tuple(bundle.folders), loaded)


@lru_cache(maxsize=_CACHED_MERGES)
def _merged(base: _Base, source: str) -> LoadedScenario:
    merged = _merge(base.loaded.scenario, read_yaml(source.encode(), "override"), base.folders)
    if errors_in(merged.problems):
        raise InvalidFile(INVALID, merged.problems)
    return with_scenario(base.loaded, merged.scenario)


def _merge(base: Scenario, override: Document, folders: Sequence[str]) -> Merged:
    return merge(base, override, load_plugins([Path(folder) for folder in folders]))


def _model_problems(
    base: Scenario, merged: Merged, override: Document, config: Config
) -> Iterator[Problem]:
    for old, new in zip(walk(base.levels), walk(merged.scenario.levels), strict=True):
        pairs = zip(judging.calls_of(old), judging.calls_of(new), strict=True)
        for (_, before), (judge, level) in pairs:
            if level.model_constraint == before.model_constraint:
                continue
            at = merged.levels[new.id]
            at = at / "verifiers" / judge / "params" if judge else at
            for spot, message, fix in _unusable(before, level, at / "model_constraint", config):
                yield spot.problem(override, message, fix)


def _unusable(
    before: LlmLevel, level: LlmLevel, at: Spot, config: Config
) -> list[tuple[Spot, str, str]]:
    """A missing key is no fault of the override: the worker may have it, or get it later."""
    offer = config.offer({})
    denied = {name: why for name, why in offer.unusable.items() if why.startswith("denied")}
    found = []
    for key in ("allow", "fallback"):
        patterns = getattr(level.model_constraint, key)
        if patterns == getattr(before.model_constraint, key):
            continue
        named = {p: [m.id for m in offer.models if matches(p, m)] for p in patterns}
        ids = [name for names in named.values() for name in names]
        # A wildcard may stand for models that this catalog has yet to get.
        for pattern in (p for p in patterns if not named[p] and not (ids and "*" in p)):
            fix = did_you_mean(pattern, (m.id for m in offer.models)) or "See `cerebrum models`."
            found.append((at / key, f"has {quoted(pattern)}, which is not in the catalog", fix))
        if ids and denied.keys() >= set(ids):
            message = f"names only denied models: {ids[0]} is {denied[ids[0]]}"
            found.append((at / key, message, "Name one that the team allows."))
    permitted = offer.model_copy(update={"unusable": denied})
    chosen = selection.select(level, selection.Casting("frontier"), permitted)
    if not found and not chosen.candidates:
        found.append((at, "cannot be met", " ".join(selection.why_none(level, chosen).split())))
    return found
