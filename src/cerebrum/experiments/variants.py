"""Compiles an experiment: each variant with its models pinned, and the scenario that scores."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.experiments.design import VariantSource, scenario_of
from cerebrum.jobs.planning import compile_plan
from cerebrum.llm.config import Config
from cerebrum.payloads.experiments import EXPERIMENT
from cerebrum.payloads.job import JobInput
from cerebrum.payloads.plan import AvailableModels, Plan
from cerebrum.policy import llm_judge
from cerebrum.policy.selection import ROLES, ModelRequirements, select
from cerebrum.settings import Environment
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.names import JUDGE
from cerebrum.spec.overrides import with_scenario
from cerebrum.spec.scenario import (
    Budget,
    Compute,
    Level,
    ModelConstraint,
    Scenario,
    VerifyLevel,
    walk,
)
from cerebrum.spec.scorers import scorers_of

_ONE_ATTEMPT: dict[str, object] = {
    "max_retries": 0,
    "retry_from": None,
    "escalate_to": None,
    "escalation_lifts": [],
}


@dataclass(frozen=True)
class CompiledVariants:
    plans: list[Plan]
    scoring: Bundle
    """The scenario of the experiment's own job: one `verify` level with the scorers."""
    scoring_plan: Plan


def compile_variants(
    bundle: Bundle,
    variants: Sequence[VariantSource],
    job_input: JobInput,
    config: Config,
    env: Environment,
    *,
    searchable: bool = False,
) -> CompiledVariants:
    """Raise if a variant has a level that no usable model can run."""
    offer, compute = config.offer(env), job_input.compute
    bundles = [_with_model(variant) for variant in variants]
    authors = {model for each in bundles for model in _first_choices(each, offer, compute)}

    def fix_judges(level: Level) -> Level:
        return _with_fixed_judges(level, offer, compute, authors)

    plans = []
    for variant, pinned in zip(variants, bundles, strict=True):
        # With a `level`, its judges are chosen as they will be once it has a cascade.
        if variant.model and not variant.level:
            pinned = with_levels(pinned, pinned.scenarios, fix_judges)
        try:
            plans.append(compile_plan(pinned, job_input, config, env, searchable=searchable))
        except InputError as error:
            raise InputError(error.code, f"{variant.name}: {error.message}") from None
    scoring = _scoring_bundle(bundle, fix_judges)
    return CompiledVariants(plans, scoring, compile_plan(scoring, job_input, config, env))


def _with_model(variant: VariantSource) -> Bundle:
    if variant.model is None:
        return variant.bundle
    pin = {"model_constraint": ModelConstraint(allow=[variant.model])}

    def change(level: Level) -> Level:
        if level.kind != "llm" or variant.level not in (None, level.id):
            return level
        return level.model_copy(update=pin | _ONE_ATTEMPT if variant.level else pin)

    bundle = variant.bundle
    return with_levels(bundle, [bundle.root] if variant.level else bundle.scenarios, change)


def with_levels(bundle: Bundle, ids: Collection[str], change: Callable[[Level], Level]) -> Bundle:
    def changed(level: Level) -> Level:
        if level.kind == "aggregator":
            level = level.model_copy(update={"fan_out": list(map(changed, level.fan_out))})
        return change(level)

    scenarios = dict(bundle.scenarios)
    for name in ids:
        scenario = scenarios[name].scenario
        levels = list(map(changed, scenario.levels))
        scenarios[name] = with_scenario(
            scenarios[name], scenario.model_copy(update={"levels": levels})
        )
    return bundle.model_copy(update={"scenarios": scenarios})


def _first_choices(bundle: Bundle, offer: AvailableModels, compute: Compute) -> list[str]:
    return [
        model.id
        for loaded in bundle.scenarios.values()
        for level in walk(loaded.scenario.levels)
        if level.kind == "llm"
        for role in [role for role in ROLES if role == level.role] or ROLES
        for model in select(level, ModelRequirements(compute, role), offer).candidates[:1]
    ]


def _with_fixed_judges(
    level: Level, offer: AvailableModels, compute: Compute, authors: Collection[str]
) -> Level:
    """Give each judge one model: if its tier has one, a model that no variant answers with."""
    uses = []
    for use in level.verifiers:
        if use.name == JUDGE:
            needs = ModelRequirements(compute, llm_judge.ROLE)
            if models := select(llm_judge.as_level(level, use), needs, offer).candidates:
                others = (m for m in models if m.tier == models[0].tier and m.id not in authors)
                constraint = {"model_constraint": {"allow": [next(others, models[0]).id]}}
                use = use.model_copy(update={"params": use.params | constraint})
        uses.append(use)
    return level.model_copy(update={"verifiers": uses})


def _scoring_bundle(bundle: Bundle, fix_judges: Callable[[Level], Level]) -> Bundle:
    loaded = bundle.scenarios[bundle.root]
    # With `continue`, one scorer's failure does not keep the others from running.
    uses = [use.model_copy(update={"on_fail": "continue"}) for use in scorers_of(loaded.scenario)]
    scenario = Scenario(
        id=EXPERIMENT,
        version=scenario_of(bundle).version,
        # The experiment's own `max_cost_usd` lowers this, and is its only limit.
        budget=Budget(max_cost_usd=1e9, max_tokens=10**15, max_duration_s=limits.MAX_SECONDS),
        levels=[fix_judges(VerifyLevel(id="score", kind="verify", verifiers=uses))],
    )
    scoring = LoadedScenario(scenario=scenario, checksum=loaded.checksum, rubrics=loaded.rubrics)
    return Bundle(root=EXPERIMENT, scenarios={EXPERIMENT: scoring}, folders=bundle.folders)
