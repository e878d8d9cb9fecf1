"""Tenant overrides: validating one, and applying them to a job's scenarios."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cerebrum.catalog.patterns import matches
from cerebrum.errors import ErrorCode, InputError
from cerebrum.llm.config import Config
from cerebrum.plugins.loader import load_plugins
from cerebrum.policy import llm_judge, selection
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.overrides import MergedOverride, OverrideKey, merge, with_scenario
from cerebrum.spec.problems import InvalidFile, Problem, did_you_mean, errors_in, quoted
from cerebrum.spec.scenario import LlmLevel, Scenario, walk
from cerebrum.spec.yaml.reader import Document, read_yaml
from cerebrum.store.database import Database
from cerebrum.store.overrides import OverrideStore

_CACHED_MERGES = 1024


async def bundle_for_tenant(database: Database, bundle: Bundle, tenant: str) -> Bundle:
    """Return the bundle with the tenant's stored overrides merged in, at the cost of one query."""
    sources = await OverrideStore(database).sources(tenant, bundle.scenarios)
    return await asyncio.to_thread(apply_overrides, bundle, tenant, sources) if sources else bundle


def apply_overrides(bundle: Bundle, tenant: str, sources: Mapping[str, str]) -> Bundle:
    """Return the bundle with overrides merged in. `sources` has their YAML, by scenario id."""
    scenarios = dict(bundle.scenarios)
    for name in sorted(sources.keys() & scenarios.keys()):
        base = _MergeKey(scenarios[name].checksum, tuple(bundle.folders), scenarios[name])
        try:
            scenarios[name] = _merge_cached(base, sources[name])
        except InvalidFile as error:
            raise InputError(
                ErrorCode.INVALID_OVERRIDE,
                f"The override of tenant {quoted(tenant)} no longer fits the scenario '{name}':\n"
                f"{error}\nReplace it with `cerebrum tenant set`, or remove it with `unset`.",
            ) from None
    return bundle.model_copy(update={"scenarios": scenarios})


def validate_override(bundle: Bundle, override: Document, config: Config) -> LoadedScenario:
    """Validate a new override, also against the team controls, and return the merged scenario."""
    base = bundle.scenarios[bundle.root]
    merged = _merge(base.scenario, override, bundle.folders)
    problems = [*merged.problems, *_model_problems(base.scenario, merged, override, config)]
    if errors_in(problems):
        raise InvalidFile(ErrorCode.INVALID_OVERRIDE, problems)
    return with_scenario(base, merged.scenario)


@dataclass(frozen=True)
class _MergeKey:
    """A scenario as a cache key. Equality covers its prompts too, which the checksum does not."""

    checksum: str
    folders: tuple[str, ...]
    loaded: LoadedScenario = field(hash=False)


@lru_cache(maxsize=_CACHED_MERGES)
def _merge_cached(base: _MergeKey, source: str) -> LoadedScenario:
    merged = _merge(base.loaded.scenario, read_yaml(source.encode(), "override"), base.folders)
    if errors_in(merged.problems):
        raise InvalidFile(ErrorCode.INVALID_OVERRIDE, merged.problems)
    return with_scenario(base.loaded, merged.scenario)


def _merge(base: Scenario, override: Document, folders: Sequence[str]) -> MergedOverride:
    return merge(base, override, load_plugins([Path(folder) for folder in folders]))


def _model_problems(
    base: Scenario, merged: MergedOverride, override: Document, config: Config
) -> Iterator[Problem]:
    for old, new in zip(walk(base.levels), walk(merged.scenario.levels), strict=True):
        if new.id not in merged.levels:  # Any change is `overridden_with` a level that is checked.
            continue
        pairs = zip(llm_judge.calls_of(old), llm_judge.calls_of(new), strict=True)
        for (_, before), (judge, level) in pairs:
            if level.model_constraint == before.model_constraint:
                continue
            at = merged.levels[new.id]
            at = at / "verifiers" / judge / "params" if judge else at
            for spot, message, fix in _constraint_problems(
                before, level, at / "model_constraint", config
            ):
                yield spot.problem(override, message, fix)


def _constraint_problems(
    before: LlmLevel, level: LlmLevel, at: OverrideKey, config: Config
) -> list[tuple[OverrideKey, str, str]]:
    """List the constraint's problems. A missing API key is not one: the worker may have it."""
    offer = config.offer({})
    denied = {name: why for name, why in offer.unusable.items() if why.startswith("denied")}
    problems = []
    for key in ("allow", "fallback"):
        patterns = getattr(level.model_constraint, key)
        if patterns == getattr(before.model_constraint, key):
            continue
        named = {p: [m.id for m in offer.models if matches(p, m)] for p in patterns}
        ids = [name for names in named.values() for name in names]
        # A wildcard may stand for models that a later catalog will add.
        for pattern in (p for p in patterns if not named[p] and not (ids and "*" in p)):
            fix = did_you_mean(pattern, (m.id for m in offer.models)) or "See `cerebrum models`."
            problems.append((at / key, f"has {quoted(pattern)}, which is not in the catalog", fix))
        if ids and denied.keys() >= set(ids):
            message = f"names only denied models: {ids[0]} is {denied[ids[0]]}"
            problems.append((at / key, message, "Name one that the team allows."))
    for message in selection.cascade_problems(level, offer).values():
        problems.append((at, "cannot be met", f"{message} `cascade: []` removes the cascade."))
    permitted = offer.model_copy(update={"unusable": denied})
    chosen = selection.select(level, selection.ModelRequirements("frontier"), permitted)
    if not problems and not chosen.candidates:
        problems.append(
            (at, "cannot be met", " ".join(selection.no_model_message(level, chosen).split()))
        )
    return problems
