"""The activity that gathers a task's arguments, and says what the task will do with them."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from cerebrum.activities import effects
from cerebrum.activities.brain.binding import resolve_target
from cerebrum.activities.brain.decision import load_pinned
from cerebrum.activities.brain.journal import RunEffect, journalled_read
from cerebrum.activities.render import template_text
from cerebrum.activities.services import Services
from cerebrum.brain import grounding
from cerebrum.brain.arguments import argument_names, resolve_arguments
from cerebrum.brain.targets.jobs import PromptedSpec, ScenarioTargetSpec
from cerebrum.brain.targets.openfang import OpenFangSpec, build_handoff
from cerebrum.brain.targets.operations import CerebrumSpec
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.jobs.planning import resolve_inputs
from cerebrum.payloads.activities import brain as defs
from cerebrum.policy import tasks
from cerebrum.spec.capabilities import Capability
from cerebrum.spec.scenario import JsonSchema
from cerebrum.store.journal.brain_steps import reused_effect
from cerebrum.store.journal.effects import Effect
from cerebrum.util.text import clip
from cerebrum.util.values import as_text, clean, preview

if TYPE_CHECKING:
    from cerebrum.brain.operation_requests import OperationRequest

_RESULT_CHARS = 100_000
_QUOTE_CHARS = 500
_PACK_KINDS = ("openapi_operation", "mcp")
_DIRECT = "Answer in words, with no capability."


async def prepare(
    services: Services, request: defs.PrepareRequest, run: RunEffect = effects.run_once
) -> defs.PreparedTask:
    entries, text = await load_pinned(services, request)
    task, schema, pack = request.task, request.arguments, services.blobs.pack
    if task.capability is None:
        return defs.PreparedTask(
            prompt=request.prompt, arguments=await pack({}), understood=_DIRECT
        )
    entry = Capability.model_validate(entries[task.capability])
    _, spec, _ = await resolve_target(services, request.job, entry)
    is_operation = isinstance(spec, CerebrumSpec)
    if request.job.is_retry and (done := await _from_retried_job(services, request, entry, spec)):
        return done
    reading = await asyncio.to_thread(_read, request, entries, text) if is_operation else None
    values = [request.inputs, *request.earlier.values(), *filter(None, [request.extracted])]
    load = await services.blobs.loader(values)
    earlier = {name: load(value) for name, value in request.earlier.items()}
    given, names = dict(tasks.resolve_references(task.arguments, earlier)), argument_names(schema)
    takes_prompt = isinstance(spec, PromptedSpec | OpenFangSpec) and "prompt" not in names
    own_prompt = given.pop("prompt", None) if takes_prompt else None
    prompt = _with_results(as_text(own_prompt or task.request or text), earlier)
    extracted, ignored = load(request.extracted) if request.extracted else {}, ""
    if request.plan_format >= 2:
        given, extracted, ignored = await asyncio.to_thread(
            _screen, request, given, extracted, _with_results(text, earlier), is_operation
        )
    last = reading.arguments if reading else {} if is_operation else {"prompt": prompt}
    fallbacks: list[dict[str, Any]] = [load(request.inputs), extracted, last]
    if request.plan_format >= 2 and request.routing_step == 2 and entry.target.kind in _PACK_KINDS:
        # The router's rules only guess at arguments whose names come from another system.
        given, fallbacks = {}, [*fallbacks[:-1], given, last]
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
        understood=_describe(entry, resolved.arguments) + ignored,
        missing={k: _question(entry.id, schema, k, v) for k, v in resolved.missing.items()},
        problems=resolved.problems,
    )
    is_read = request.routing_step == 1 or (reading and reading.is_complete and not earlier)
    if resolved.unset and request.number == 1 and (resolved.problems or not is_read):
        context = {"capability": entry.id, "description": entry.description, "schema": schema}
        prepared.extraction = await pack(context | {"request": prompt, "today": request.today})
    if resolved.problems or (is_operation and prepared.extraction):
        return prepared
    if isinstance(spec, CerebrumSpec):
        if reading and request.routing_step == 3 and (parts := reading.dropped(resolved.arguments)):
            raise _unsupported(entry.id, ", ".join(parts))
        exact = await _resolve_operation(services, request, run, spec, resolved.arguments, entries)
        return await _operation_task(services, request, exact)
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


def _read(
    request: defs.PrepareRequest, entries: dict[str, Any], text: str
) -> OperationRequest | None:
    """Parse the request without a model, unless a pattern matched or it has several steps."""
    from cerebrum.brain.operation_requests import read_request

    if request.routing_step == 1 or not request.is_whole:
        return None
    reading = read_request(text, request.task.capability or "", entries, request.synonyms)
    if reading.objection and request.routing_step == 3:
        raise CerebrumError(ErrorCode.UNSUPPORTED_REQUEST, f"nothing was done. {reading.objection}")
    return reading


def _screen(
    request: defs.PrepareRequest,
    given: dict[str, Any],
    extracted: dict[str, Any],
    evidence: str,
    is_operation: bool,
) -> tuple[dict[str, Any], dict[str, Any], str]:
    """Drop made-up arguments. Return the plan's, the model's, and a note of any unused."""
    schema, name = request.arguments, request.task.capability
    if refusal := grounding.refusal_in(extracted, schema):
        raise _unsupported(name, refusal)
    found = grounding.screen(extracted, schema, evidence, strict=is_operation)
    left_over = found.left_over
    if request.routing_step == 3:
        own = {key: value for key, value in given.items() if value == request.task.arguments[key]}
        planned = grounding.screen(own, schema, evidence, strict=is_operation)
        given = {key: value for key, value in given.items() if key not in own} | planned.arguments
        left_over = left_over | (planned.left_over if is_operation else {})
    if left_over and is_operation:
        raise _unsupported(name, _pairs(left_over))
    return given, found.arguments, f" It cannot use {_pairs(left_over)}." * bool(left_over)


def _unsupported(capability: str | None, what: str) -> CerebrumError:
    message = f"nothing was done, as {capability} cannot do this part: {clip(what, _QUOTE_CHARS)}"
    return CerebrumError(ErrorCode.UNSUPPORTED_REQUEST, message)


async def _resolve_operation(
    services: Services,
    request: defs.PrepareRequest,
    run: RunEffect,
    spec: CerebrumSpec,
    given: dict[str, Any],
    entries: dict[str, Any],
) -> Any:
    from cerebrum.activities.brain.operations import base, dispatch

    async def resolve() -> Any:
        ctx = await base.OperationContext.load(services, job, request.asker, entries)
        return clean(await dispatch.resolve(ctx, spec, given))

    job, path = request.job, f"{request.path}/(resolve).{request.number}"
    level_id = tasks.level_id(request.task)
    effect = Effect(job, path, level_id, spec.operation, given, True)
    return await journalled_read(services, run, effect, resolve)


async def _operation_task(
    services: Services, request: defs.PrepareRequest, exact: dict[str, Any]
) -> defs.PreparedTask:
    prepared = defs.PreparedTask(prompt=request.prompt, arguments=await services.blobs.pack(exact))
    if unclear := exact.get("unclear"):
        prepared.missing, prepared.problems = unclear, list(unclear.values())
        return prepared
    hidden = ("understood", "approver_role")
    shown = {
        name: value for name, value in exact.items() if name not in hidden and value is not None
    }
    prepared.understood, prepared.approver_role = (
        f"{exact['understood']}.",
        exact.get("approver_role"),
    )
    prepared.shown = await services.blobs.pack(shown)
    return prepared


async def _from_retried_job(
    services: Services, request: defs.PrepareRequest, entry: Capability, spec: object
) -> defs.PreparedTask | None:
    """Return the call that the retried job made. Under the same arguments it is not made again."""
    if isinstance(spec, OpenFangSpec) or request.plan_format < 2:
        return None
    row = await reused_effect(services.database, request.job, f"{request.path}/{entry.id}")
    if row is None:
        return None
    if isinstance(spec, CerebrumSpec) and "understood" in row.request:
        prepared = await _operation_task(services, request, row.request)
    elif isinstance(spec, CerebrumSpec):  # Its target was of another kind then.
        return None
    else:
        prepared = defs.PreparedTask(
            prompt=request.prompt,
            arguments=await services.blobs.pack(row.request),
            understood=_describe(entry, row.request),
        )
    prepared.is_done = row.outcome is not None or not row.repeatable
    return prepared


def _describe(entry: Capability, arguments: dict[str, Any]) -> str:
    named = {name: value for name, value in arguments.items() if name != "prompt"}
    what = clip(entry.description.strip().partition("\n")[0].removesuffix("."), _QUOTE_CHARS)
    return f"{what} ({entry.id}{f', with {_pairs(named)}' if named else ''})."


def _pairs(arguments: dict[str, Any]) -> str:
    return clip(", ".join(f"{k} = {preview(v)}" for k, v in arguments.items()), _QUOTE_CHARS)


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
