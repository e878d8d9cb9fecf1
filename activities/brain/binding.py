"""The activity that resolves each task's target. A target that cannot run fails only its task."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from temporalio import activity

from cerebrum import limits, settings
from cerebrum.activities import effects
from cerebrum.activities.brain.decision import load_pinned
from cerebrum.activities.brain.journal import RunEffect, journalled_read
from cerebrum.activities.services import Services
from cerebrum.brain.registry.target_validation import verifier_problem
from cerebrum.brain.targets.base import BuiltInKind, TargetResources, TargetTraits, TimedSpec
from cerebrum.brain.targets.jobs import LlmTargetSpec, ScenarioTargetSpec
from cerebrum.brain.targets.openfang import OpenFangSpec
from cerebrum.brain.targets.operations import CerebrumSpec
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.jobs.loader import load_bundle
from cerebrum.jobs.planning import compile_plan
from cerebrum.jobs.tenants import bundle_for_tenant
from cerebrum.payloads.activities import brain as defs
from cerebrum.payloads.job import JobInput
from cerebrum.payloads.state.brain import Binding, SubJobBinding, Task
from cerebrum.payloads.state.job import JobRef
from cerebrum.plugins.loader import Plugins
from cerebrum.plugins.registry import describe_error
from cerebrum.plugins.targets import TargetKind
from cerebrum.policy.tasks import level_id
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle, Rubric
from cerebrum.spec.capabilities import Capability
from cerebrum.spec.library import read_text_inside
from cerebrum.spec.names import JUDGE
from cerebrum.spec.plugin_registry import load_error_hint
from cerebrum.spec.problems import quoted, suggest
from cerebrum.spec.scenario import LlmLevel, StrictModel, VerifierUse, walk
from cerebrum.spec.validation.references import rubric_files
from cerebrum.store.journal.effects import Effect
from cerebrum.tools.base import ToolContext

LoadBundle = Callable[[Any, str, str], Awaitable[Bundle]]
"""Takes the worker's services, a tenant and a scenario's id."""


async def _load_for_tenant(services: Services, tenant: str, scenario_id: str) -> Bundle:
    bundle = await asyncio.to_thread(load_bundle, scenario_id, settings.scenarios_dir(services.env))
    return await bundle_for_tenant(services.database, bundle, tenant)


async def bind(
    services: Services,
    request: defs.BindRequest,
    run: RunEffect = effects.run_once,
    load: LoadBundle = _load_for_tenant,
) -> defs.BindResult:
    entries, _ = await load_pinned(services, request)

    async def bind_task(task: Task) -> Binding:
        if task.capability is None:
            return Binding(how="model")
        try:
            if task.capability not in entries:
                raise _config_error("it is no longer in the registry.")
            entry = Capability.model_validate(entries[task.capability])
            return await _bind(services, request, task, entry, run, load)
        except CerebrumError as error:
            return Binding(error=effects.failed_outcome(error).error)

    bindings = await asyncio.gather(*map(bind_task, request.tasks))
    return defs.BindResult(bindings=dict(zip((t.id for t in request.tasks), bindings, strict=True)))


async def resolve_target(
    services: Services, job: JobRef, entry: Capability
) -> tuple[TargetKind, StrictModel | None, TargetResources]:
    """Return the target's kind, its parsed fields if it is built in, and the worker's resources."""
    _, env = services.reread_config()
    plugins, name = await services.plugins(job), entry.target.kind
    if (kind := plugins.targets.get(name)) is None:
        raise _config_error(f"there is no target kind {quoted(name)}.{load_error_hint(plugins)}")
    spec = kind.spec(entry.target.fields) if isinstance(kind, BuiltInKind) else None
    timeout_s = spec.timeout_s if isinstance(spec, TimedSpec) else limits.PLUGIN_SECONDS
    context = ToolContext(job.tenant, env, timeout_s, services.database, activity.client())
    return kind, spec, TargetResources(context, plugins, services.toolbox)


async def _bind(
    services: Services,
    request: defs.BindRequest,
    task: Task,
    entry: Capability,
    run: RunEffect,
    load: LoadBundle,
) -> Binding:
    job = request.job
    kind, spec, resources = await resolve_target(services, job, entry)

    async def read_traits() -> dict[str, Any]:
        if isinstance(kind, BuiltInKind):
            return vars(await kind.traits(spec, resources))
        return vars(await asyncio.to_thread(_plugin_traits, kind, entry.target.fields))

    if isinstance(spec, TimedSpec) and request.plan_format >= 2:
        # These may come from a server, which a replay does not ask.
        path = f"{job.path}{level_id(task)}/(traits)"
        effect = Effect(job, path, level_id(task), entry.id, None, True)
        traits = TargetTraits(**await journalled_read(services, run, effect, read_traits))
    else:
        traits = TargetTraits(**await read_traits())
    binding = Binding(
        arguments=traits.arguments,
        changes=traits.changes,
        confirm=traits.changes if entry.confirm is None else entry.confirm,
        is_operation=isinstance(spec, CerebrumSpec),
    )
    if isinstance(spec, ScenarioTargetSpec):
        sub = binding.sub_job = await _compile_sub_job(services, request, spec, load)
        binding.how, binding.arguments = "sub_job", sub.plan.scenarios[sub.scenario].scenario.inputs
    elif isinstance(spec, LlmTargetSpec):
        fields = {name: value for name, value in spec if name != "prompt"}
        binding.how, binding.level = "model", LlmLevel(id="answer", **fields)
    elif isinstance(spec, OpenFangSpec):
        binding.how = "handoff"
    binding.arguments = entry.arguments or binding.arguments
    binding.verifiers = [entry.validator] if entry.validator else []
    for use in [*binding.verifiers, *(spec.verifiers if isinstance(spec, OpenFangSpec) else ())]:
        binding.rubrics |= await asyncio.to_thread(
            _check_verifier, use, resources.plugins, services
        )
    return binding


def _plugin_traits(kind: TargetKind, fields: dict[str, Any]) -> TargetTraits:
    try:
        return TargetTraits(bool(kind.changes(fields)), kind.arguments(fields))
    except Exception as error:
        raise CerebrumError(
            ErrorCode.PLUGIN_ERROR, f"its kind raised {describe_error(error)[1]}"
        ) from None


async def _compile_sub_job(
    services: Services, request: defs.BindRequest, spec: ScenarioTargetSpec, load: LoadBundle
) -> SubJobBinding:
    if spec.scenario == BRAIN:
        raise _config_error("the Brain cannot be its own target.")
    config, env = services.reread_config()
    bundle = await load(services, request.job.tenant, spec.scenario)
    if _depth(bundle, bundle.root) > limits.MAX_SUB_JOB_DEPTH:
        message = f"as a target, '{bundle.root}' would nest sub-jobs more than"
        raise CerebrumError(ErrorCode.LIMIT_EXCEEDED, f"{message} {limits.MAX_SUB_JOB_DEPTH} deep.")
    job_input = JobInput(prompt="", compute=request.compute, project=spec.project)
    plan = await asyncio.to_thread(
        compile_plan, bundle, job_input, config, env, searchable=services.searchable
    )
    return SubJobBinding(scenario=bundle.root, plan=plan, project=spec.project)


def _depth(bundle: Bundle, name: str) -> int:
    levels = walk(bundle.scenarios[name].scenario.levels)
    return 1 + max((_depth(bundle, x.scenario) for x in levels if x.kind == "scenario"), default=0)


def _check_verifier(use: VerifierUse, plugins: Plugins, services: Services) -> dict[str, Rubric]:
    """Check a verifier before the target runs, and return any rubric that it needs."""
    if reason := verifier_problem(use, plugins):
        raise _config_error(reason)
    if use.name != JUDGE:
        return {}
    folders = (settings.scenarios_dir(services.env), settings.bundled_dir("scenarios"))
    known = rubric_files([folder for folder in folders if folder])
    if (path := known.get(ref := use.params["rubric_ref"])) is None:
        raise _config_error(f"the rubric {quoted(ref)} is unknown. {suggest(ref, known)}")
    return {ref: Rubric(name=path.stem, text=read_text_inside(path, path.parent))}


def _config_error(reason: str) -> CerebrumError:
    return CerebrumError(ErrorCode.INVALID_CONFIG, reason)
