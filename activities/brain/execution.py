"""The activities that gather a task's arguments and call its target."""

import asyncio
import inspect
from copy import deepcopy
from typing import Any

from cerebrum.activities import effects
from cerebrum.activities.brain.binding import resolve_target
from cerebrum.activities.brain.decision import load_pinned
from cerebrum.activities.render import template_text
from cerebrum.activities.services import Services
from cerebrum.brain.arguments import argument_names, resolve_arguments
from cerebrum.brain.targets.base import BuiltInCall, BuiltInKind
from cerebrum.brain.targets.database import DatabaseSpec
from cerebrum.brain.targets.http import ServiceSpec
from cerebrum.brain.targets.jobs import PromptedSpec, ScenarioTargetSpec
from cerebrum.brain.targets.openfang import OpenFangSpec, build_handoff
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.jobs.planning import resolve_inputs
from cerebrum.payloads.activities import brain as defs
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.plugins.registry import describe_error
from cerebrum.plugins.targets import TargetCall, TargetKind
from cerebrum.plugins.threads import DaemonThreads
from cerebrum.policy import tasks
from cerebrum.spec.capabilities import Capability
from cerebrum.spec.scenario import JsonSchema
from cerebrum.store.journal.effects import Effect
from cerebrum.util.secrets import redact_data
from cerebrum.util.text import clip
from cerebrum.util.values import as_text, clean

_THREADS = DaemonThreads()
_RESULT_CHARS = 100_000


async def prepare(services: Services, request: defs.PrepareRequest) -> defs.PreparedTask:
    entries, text = await load_pinned(services, request)
    task, schema, pack = request.task, request.arguments, services.blobs.pack
    if task.capability is None:
        return defs.PreparedTask(prompt=request.prompt, arguments=await pack({}))
    entry = Capability.model_validate(entries[task.capability])
    _, spec, _ = await resolve_target(services, request.job, entry)
    values = [request.inputs, *request.earlier.values(), *filter(None, [request.extracted])]
    load = await services.blobs.loader(values)
    earlier = {name: load(value) for name, value in request.earlier.items()}
    given, names = dict(tasks.resolve_references(task.arguments, earlier)), argument_names(schema)
    takes_prompt = isinstance(spec, PromptedSpec | OpenFangSpec) and "prompt" not in names
    own_prompt = given.pop("prompt", None) if takes_prompt else None
    prompt = _with_results(as_text(own_prompt or task.request or text), earlier)
    extracted = load(request.extracted) if request.extracted else {}
    fallbacks: list[dict[str, Any]] = [load(request.inputs), extracted, {"prompt": prompt}]
    sources = [
        spec.inputs if isinstance(spec, ScenarioTargetSpec) else {},
        request.answers,
        given,
        *({name: source.get(name) for name in names} for source in fallbacks),
    ]
    resolved = await asyncio.to_thread(resolve_arguments, schema, sources)
    prepared = defs.PreparedTask(
        prompt=await pack(prompt),
        arguments=await pack(resolved.arguments),
        missing={k: _question(entry.id, schema, k, v) for k, v in resolved.missing.items()},
        problems=resolved.problems,
    )
    if resolved.unset:
        context = {"capability": entry.id, "description": entry.description, "schema": schema}
        prepared.extraction = await pack(context | {"request": prompt})
    if resolved.problems:
        return prepared
    if request.inputs_schema not in (None, schema):
        inputs = await asyncio.to_thread(resolve_inputs, request.inputs_schema, resolved.arguments)
        prepared.arguments = await pack(inputs)
    if isinstance(spec, PromptedSpec) and spec.prompt:
        variables = {"arguments": resolved.arguments, "prompt": prompt, **resolved.arguments}
        prepared.prompt = await pack(await template_text(spec.prompt, variables))
    elif isinstance(spec, OpenFangSpec):
        bundle = build_handoff(spec, resolved.arguments, prompt)
        prepared.arguments = await pack(bundle.model_dump(exclude_defaults=True))
        prepared.criteria = [c for c in bundle.acceptance_criteria if isinstance(c, str)]
        prepared.checks = [c for c in bundle.acceptance_criteria if not isinstance(c, str)]
    return prepared


async def call(services: Services, request: defs.TargetRequest) -> EffectResult:
    entries, prompt = await load_pinned(services, request)
    entry, job = Capability.model_validate(entries[request.capability]), request.job
    kind, spec, worker = await resolve_target(services, job, entry)
    arguments = await services.blobs.load(request.arguments)
    fields = (entry.id, *deepcopy((entry.target.fields, arguments)), prompt, job.tenant, job.job_id)
    # These kinds enforce their own timeout, and report it in more detail.
    timeout_s = None if isinstance(spec, ServiceSpec | DatabaseSpec) else worker.setting.timeout_s

    async def work() -> EffectResult:
        try:
            async with asyncio.timeout(timeout_s):
                if isinstance(kind, BuiltInKind):
                    result = await kind.run(BuiltInCall(*fields, worker))
                else:
                    result = await _run_plugin(kind, TargetCall(*fields))
        except TimeoutError:
            reason = f"it gave no answer within {worker.setting.timeout_s:g} s"
            if request.changes:
                return effects.unknown_outcome(entry.id, reason)
            raise CerebrumError(ErrorCode.TARGET_TIMEOUT, f"{reason}.") from None
        data = await asyncio.to_thread(lambda: redact_data(clean(result)))
        return EffectResult(
            output=await services.blobs.pack(data, parsed=not isinstance(data, str))
        )

    effect = Effect(job, request.path, request.level_id, entry.id, arguments, not request.changes)
    return await effects.run_once(services, effect, work)


async def _run_plugin(kind: TargetKind, call: TargetCall) -> Any:
    try:
        result = await asyncio.wrap_future(_THREADS.submit(kind.run, call))
        return await result if inspect.isawaitable(result) else result
    except CerebrumError:
        raise
    except (Exception, SystemExit) as error:
        place, cause = describe_error(error)
        raise CerebrumError(ErrorCode.PLUGIN_ERROR, f"its kind ({place}) raised {cause}") from None


def _with_results(prompt: str, earlier: dict[str, Any]) -> str:
    results = (
        f'\n\n<result step="{name}">\n{clip(as_text(result), _RESULT_CHARS)}\n</result>'
        for name, result in earlier.items()
    )
    return prompt + "".join(results)


def _question(capability: str, schema: JsonSchema | None, name: str, error: str) -> str:
    part = (schema or {}).get("properties", {}).get(name)
    description = part.get("description", "") if isinstance(part, dict) else ""
    return " ".join(filter(None, (f"What is `{name}` for {capability}?", description, error)))
