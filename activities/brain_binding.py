"""The activity that resolves each task's target. A target that cannot run fails only its task."""

import asyncio
from typing import Any

from temporalio import activity

from cerebrum import limits, settings
from cerebrum.activities import effects
from cerebrum.activities.brain_deciding import pinned
from cerebrum.activities.services import Services
from cerebrum.brain.target_check import verifier_problem
from cerebrum.brain.targets.base import BuiltIn, Timed, Traits, Worker
from cerebrum.brain.targets.jobs import Answer, Flow
from cerebrum.brain.targets.openfang import Agent
from cerebrum.errors import CerebrumError
from cerebrum.payloads import brain_steps as steps
from cerebrum.payloads.brain import Binding, SubJob
from cerebrum.payloads.job import JobInput
from cerebrum.payloads.routing_registry import Capability
from cerebrum.payloads.state import JobRef
from cerebrum.planning import compile_plan
from cerebrum.plugins.declarations import explain
from cerebrum.plugins.loading import Plugins
from cerebrum.plugins.targets import TargetKind
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle, Rubric
from cerebrum.spec.check_levels import load_failures
from cerebrum.spec.library import read_inside
from cerebrum.spec.loader import load_bundle
from cerebrum.spec.names import JUDGE
from cerebrum.spec.problems import choices, quoted
from cerebrum.spec.rubrics import rubric_files
from cerebrum.spec.scenario import LlmLevel, Strict, VerifierUse, walk
from cerebrum.tenants import for_tenant
from cerebrum.tools.api import Setting


async def bind(services: Services, request: steps.BindRequest) -> steps.Bound:
    entries, _ = await pinned(services, request)

    async def bind_task(name: str | None) -> Binding:
        if name is None:
            return Binding(how="model")
        try:
            return await _bind(services, request, Capability.model_validate(entries[name]))
        except CerebrumError as error:
            return Binding(error=effects.failed(error).error)

    bindings = await asyncio.gather(*(bind_task(task.capability) for task in request.tasks))
    return steps.Bound(bindings=dict(zip((t.id for t in request.tasks), bindings, strict=True)))


async def target_of(
    services: Services, job: JobRef, entry: Capability
) -> tuple[TargetKind, Strict | None, Worker]:
    """Return the target's kind, its parsed fields if it is built in, and the worker's resources."""
    _, env = services.reread_config()
    plugins, name = await services.plugins(job), entry.target.kind
    if (kind := plugins.targets.get(name)) is None:
        raise _config_error(f"there is no target kind {quoted(name)}.{load_failures(plugins)}")
    spec = kind.spec(entry.target.fields) if isinstance(kind, BuiltIn) else None
    timeout_s = spec.timeout_s if isinstance(spec, Timed) else limits.PLUGIN_SECONDS
    setting = Setting(job.tenant, env, timeout_s, services.database, activity.client())
    return kind, spec, Worker(setting, plugins, services.toolbox)


async def _bind(services: Services, request: steps.BindRequest, entry: Capability) -> Binding:
    kind, spec, worker = await target_of(services, request.job, entry)
    if isinstance(kind, BuiltIn):
        traits = await kind.traits(spec, worker)
    else:
        traits = await asyncio.to_thread(_plugin_traits, kind, entry.target.fields)
    binding = Binding(
        arguments=traits.arguments,
        changes=traits.changes,
        confirm=traits.changes if entry.confirm is None else entry.confirm,
    )
    if isinstance(spec, Flow):
        sub = binding.sub_job = await _compile_sub_job(services, request, spec)
        binding.how, binding.arguments = "sub_job", sub.plan.scenarios[sub.scenario].scenario.inputs
    elif isinstance(spec, Answer):
        fields = {name: value for name, value in spec if name != "prompt"}
        binding.how, binding.level = "model", LlmLevel(id="answer", **fields)
    elif isinstance(spec, Agent):
        binding.how = "handoff"
    binding.arguments = entry.arguments or binding.arguments
    binding.verifiers = [entry.validator] if entry.validator else []
    for use in [*binding.verifiers, *(spec.verifiers if isinstance(spec, Agent) else ())]:
        binding.rubrics |= await asyncio.to_thread(_check_verifier, use, worker.plugins, services)
    return binding


def _plugin_traits(kind: TargetKind, fields: dict[str, Any]) -> Traits:
    try:
        return Traits(bool(kind.changes(fields)), kind.arguments(fields))
    except Exception as error:
        raise CerebrumError("plugin_error", f"its kind raised {explain(error)[1]}") from None


async def _compile_sub_job(services: Services, request: steps.BindRequest, spec: Flow) -> SubJob:
    if spec.scenario == BRAIN:
        raise _config_error("the Brain cannot be its own target.")
    config, env = services.reread_config()
    bundle = await asyncio.to_thread(load_bundle, spec.scenario, settings.scenarios_dir(env))
    if _depth(bundle, bundle.root) > limits.MAX_SUB_JOB_DEPTH:
        message = f"as a target, '{bundle.root}' would nest sub-jobs more than"
        raise CerebrumError("limit_exceeded", f"{message} {limits.MAX_SUB_JOB_DEPTH} deep.")
    bundle = await for_tenant(services.database, bundle, request.job.tenant)
    job_input = JobInput(prompt="", compute=request.compute, project=spec.project)
    plan = await asyncio.to_thread(
        compile_plan, bundle, job_input, config, env, searchable=services.searchable
    )
    return SubJob(scenario=bundle.root, plan=plan, project=spec.project)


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
        raise _config_error(f"the rubric {quoted(ref)} is unknown. {choices(ref, known)}")
    return {ref: Rubric(name=path.stem, text=read_inside(path, path.parent))}


def _config_error(reason: str) -> CerebrumError:
    return CerebrumError("invalid_config", reason)
