"""The activities that evaluate templates, conditions and paths, fetching large values first."""

import asyncio
import re
from typing import Any

from cerebrum import limits
from cerebrum.activities.services import Services
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.planning import resolve_inputs
from cerebrum.payloads.activities import core
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.state.job import JobRef
from cerebrum.plugins.runner import run_prompt_builder
from cerebrum.policy import llm_judge, lookups
from cerebrum.spec.conditions.evaluator import evaluate
from cerebrum.spec.paths import MISSING, lookup
from cerebrum.spec.templates import renderer
from cerebrum.util.secrets import redact
from cerebrum.util.text import storable
from cerebrum.util.values import clean

_SHORT_CHARS = 8_000
_TAG_WITH_CODE = re.compile(r"\{%|\{\{(?!\s*[A-Za-z_][\w.]*\s*\}\})")


async def load_scope(
    services: Services,
    request: core.CallRequest | core.RenderRequest | core.LookUpRequest | core.VerifyRequest,
) -> dict[str, Any]:
    scope = request.scope
    names = scope.names(await services.blobs.loader(scope.values()))
    if view := scope.workspace:
        is_current = request.plan_format >= 2
        fields = [name for name in view.fields if is_current or name != "instructions"]
        names["workspace"] = await services.workspaces.view(
            view.workspace, fields, name_all=is_current, request=names.get("prompt", "")
        )
    return names


async def prompt_text(
    services: Services, job: JobRef, wording: PromptSpec, names: dict[str, Any]
) -> str:
    if wording.rubric is not None:
        return await asyncio.to_thread(_judge_prompt, wording.rubric, names)
    if wording.builder:
        plugins = await services.plugins(job)
        text = await run_prompt_builder(plugins, wording.builder, names, limits.PLUGIN_SECONDS)
    else:
        text = await template_text(wording.template or "", names)
    if wording.adds_context and names["context"] not in text:
        text = f"{names['context']}\n\n{text}"
    feedback = names["feedback"]
    placed = feedback in text if wording.builder else ("feedback",) in wording.reads
    if feedback and not placed:
        text = f"{text.rstrip()}\n\n{feedback}"
    return redact(text) if len(text) <= _SHORT_CHARS else await asyncio.to_thread(redact, text)


def _judge_prompt(rubric: str, names: dict[str, Any]) -> str:
    return redact(llm_judge.prompt(rubric, names))


async def template_text(template: str, names: dict[str, Any]) -> str:
    if _is_quick(template, names):
        text = storable(renderer.render(template, names))
    else:
        text = storable(await asyncio.to_thread(renderer.render, template, names))
    if (size := len(text.encode())) > limits.MAX_PROMPT_BYTES:
        message = f"its prompt has {size:,} bytes, and the limit is {limits.MAX_PROMPT_BYTES:,}."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
    return text


def _is_quick(template: str, names: dict[str, Any]) -> bool:
    """Whether the template only fills in short texts, which costs less than starting a thread."""
    if len(template) > _SHORT_CHARS or _TAG_WITH_CODE.search(template):
        return False
    values = (lookup(names, path) for path in renderer.paths_read(template))
    return all(isinstance(value, str) and len(value) <= _SHORT_CHARS for value in values)


async def render(services: Services, request: core.RenderRequest) -> core.RenderResult:
    names = await load_scope(services, request)
    wording = request.wording
    prompt = await prompt_text(services, request.job, wording, names) if wording else ""
    inputs = await asyncio.to_thread(
        lambda: resolve_inputs(request.inputs_schema, clean(_render_inputs(request, names)))
    )
    return core.RenderResult(
        prompt=await services.blobs.pack(prompt), inputs=await services.blobs.pack(inputs)
    )


def _render_inputs(request: core.RenderRequest, names: dict[str, Any]) -> Any:
    plain = {key: value for key, value in request.inputs.items() if key not in request.escapes}
    return renderer.render_value(plain, names) | {
        key: renderer.render_escaped(request.inputs[key], names, escape)
        for key, escape in request.escapes.items()
    }


async def look_up(services: Services, request: core.LookUpRequest) -> core.LookUpResult:
    names = await load_scope(services, request)
    found = lookups.read(request.paths, names)
    truths = await asyncio.to_thread(
        lambda: [evaluate(test, names, strict=request.strict) for test in request.conditions]
    )
    return core.LookUpResult(
        truths=truths,
        value=None if found is MISSING else await services.blobs.pack(found),
        length=len(found) if isinstance(found, list) else None,
    )
