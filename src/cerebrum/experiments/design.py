"""An experiment's design: its variants and rows, checked before any model is called."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.scorers import needs_expected
from cerebrum.jobs.planning import plugins_for, resolve_inputs, validate_input
from cerebrum.llm.config import Config
from cerebrum.payloads.experiments import EXPERIMENT, DataRow
from cerebrum.payloads.job import JobInput, Project
from cerebrum.settings import Environment
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.problems import did_you_mean, quoted, suggest
from cerebrum.spec.scenario import Compute, Scenario, walk
from cerebrum.util.values import clean
from cerebrum.workspace.projects import check_project

_ROWS = TypeAdapter(list[DataRow])
_NOT_RUN: Any = {"folders": True, "scenarios": {"__all__": {"checksum", "effective_checksum"}}}


@dataclass(frozen=True)
class VariantSource:
    """A variant, with the files that it runs. `model` and `level` are as in `Variant`."""

    name: str
    bundle: Bundle
    model: str | None = None
    level: str | None = None


@dataclass(frozen=True)
class ExperimentDesign:
    bundle: Bundle
    """The scenario whose scorers score every variant."""
    variants: Sequence[VariantSource]
    rows: Sequence[DataRow]
    max_cost_usd: float
    repeat: int = 1
    tenant: str = "default"
    compute: Compute = "cheap"
    parallel: int = 8
    labels: dict[str, str] = field(default_factory=dict)
    repo: str | None = None
    """It is cloned once, at `ref`, and each trial starts from that commit."""
    ref: str | None = None

    @property
    def project(self) -> Project | None:
        is_unset = self.repo is None and self.ref is None
        return None if is_unset else Project(repo=self.repo, ref=self.ref)

    @cached_property
    def rows_json(self) -> bytes:
        return _ROWS.dump_json([DataRow(**clean(dict(row))) for row in self.rows])

    def fingerprint(self) -> str:
        """Hash what decides the results, which the budget does not."""
        bundles = (self.bundle, *(variant.bundle for variant in self.variants))
        parts = [
            *(bundle.model_dump_json(exclude=_NOT_RUN) for bundle in bundles),
            *(repr((variant.name, variant.model, variant.level)) for variant in self.variants),
            repr((self.repeat, self.tenant, self.compute, self.repo, self.ref)),
        ]
        return hashlib.sha256("\n".join(parts).encode() + self.rows_json).hexdigest()

    def job_input(self, experiment_id: str) -> JobInput:
        fields = {
            "prompt": f"Measure {self.bundle.root} on {len(self.rows):,} rows.",
            "tenant": self.tenant,
            "compute": self.compute,
            "budget": {"max_cost_usd": self.max_cost_usd},
            "project": self.project,
            "labels": self.labels | {EXPERIMENT: experiment_id},
        }
        return validate_input(JobInput, fields)


def scenario_of(bundle: Bundle) -> Scenario:
    return bundle.scenarios[bundle.root].scenario


def name_variants(
    scenario: tuple[str, Bundle], models: Sequence[str], against: Sequence[tuple[str, Bundle]]
) -> list[VariantSource]:
    """Return a variant for each scenario and model. A scenario comes with the name of its file."""
    files = [scenario, *against]
    choices = (
        [bundle.root for _, bundle in files],
        [f"{bundle.root}@{scenario_of(bundle).version}" for _, bundle in files],
        [file.replace("\\", "/").rpartition("/")[2] for file, _ in files],
        [file for file, _ in files],
        [f"{file} ({number})" for number, (file, _) in enumerate(files, 1)],
    )
    names = next(names for names in choices if len(set(names)) == len(names))
    if not models:
        return [VariantSource(name, file[1]) for name, file in zip(names, files, strict=True)]
    return [
        VariantSource(f"{name} on {model}" if against else model, bundle, model)
        for name, (_, bundle) in zip(names, files, strict=True)
        for model in dict.fromkeys(models)
    ]


def check_design(design: ExperimentDesign, config: Config, env: Environment) -> None:
    """Raise if a variant or a row cannot be run. Whether a model has its key is not checked."""
    design.job_input(EXPERIMENT)
    check_project(design.project)
    _check_size(design)
    for variant in design.variants:
        _check_variant(variant, config)
    must_expect = needs_expected(
        scenario_of(design.bundle), plugins_for(design.bundle.folders, env)
    )
    schemas = {repr(scenario_of(v.bundle).inputs): v for v in reversed(design.variants)}
    for number, row in enumerate(design.rows, 1):
        if must_expect and "expected" not in row.model_fields_set:
            raise _invalid(f"Row {number} has no `expected`, which the scorers need.")
        if len(row.prompt.encode(errors="replace")) > limits.MAX_PROMPT_BYTES:
            message = f"Row {number} has a prompt of over {limits.MAX_PROMPT_BYTES:,} bytes."
            raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
        for variant in schemas.values():
            try:
                resolve_inputs(scenario_of(variant.bundle).inputs, row.inputs)
            except InputError as error:
                raise _invalid(f"Row {number}, for {variant.name}: {error.message}") from None


def _check_size(design: ExperimentDesign) -> None:
    names = [variant.name for variant in design.variants]
    if not design.rows or not names or len(set(names)) < len(names):
        raise _invalid("An experiment needs rows, and variants with distinct names.")
    if design.repeat < 1 or not 1 <= design.parallel <= limits.MAX_PARALLEL:
        raise _invalid(f"`repeat` is at least 1, and `parallel` from 1 to {limits.MAX_PARALLEL}.")
    if len(names) > limits.MAX_VARIANTS:
        message = f"There are {len(names):,} variants, and the limit is {limits.MAX_VARIANTS}."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
    if (jobs := len(design.rows) * len(names) * design.repeat) > limits.MAX_TRIALS:
        message = f"That is {jobs:,} jobs, and the limit is {limits.MAX_TRIALS:,} in an experiment."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)


def _check_variant(variant: VariantSource, config: Config) -> None:
    if variant.bundle.root == BRAIN:
        raise _invalid("The Brain chooses its steps as it goes, so an experiment cannot run it.")
    if variant.model is None:
        return
    known = [model.id for model in config.catalog.models]
    if variant.model not in known:
        fix = did_you_mean(variant.model, known) or "`cerebrum models` lists them."
        message = f"The catalog has no model {quoted(variant.model)}. {fix}"
        raise InputError(ErrorCode.NO_MODEL, message)
    root = variant.bundle.root
    llm_levels = [
        level.id
        for name, loaded in variant.bundle.scenarios.items()
        for level in walk(loaded.scenario.levels)
        if level.kind == "llm" and (name == root or variant.level is None)
    ]
    if not llm_levels:
        raise _invalid(f"'{root}' has no `llm` level, so a model makes no difference to it.")
    if variant.level not in (None, *llm_levels):
        fix = suggest(str(variant.level), llm_levels)
        raise _invalid(f"'{root}' has no `llm` level {quoted(variant.level)}. {fix}")


def _invalid(message: str) -> InputError:
    return InputError(ErrorCode.INVALID_INPUT, message)
