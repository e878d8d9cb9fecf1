"""The activity that calls one tool."""

import asyncio
from dataclasses import replace
from typing import Any

from temporalio import activity

from cerebrum import limits
from cerebrum.activities import effects, writes
from cerebrum.activities.services import Services
from cerebrum.activities.workspaces import check_sandbox
from cerebrum.errors import ErrorCode
from cerebrum.payloads.activities.effects import EffectResult, ToolRequest
from cerebrum.payloads.experiments import PLACEHOLDER
from cerebrum.payloads.value import Value, encode
from cerebrum.spec.json_schema.validator import violations
from cerebrum.spec.names import is_tool_pattern
from cerebrum.store.journal.effects import Effect
from cerebrum.tools.base import Tool, ToolContext, ToolError
from cerebrum.util.secrets import redact_data
from cerebrum.util.values import clean

_MAX_CHANGES = 200


async def run_tool(services: Services, request: ToolRequest) -> EffectResult:
    try:
        plugins = await services.plugins(request.job)
        if request.only_find and is_tool_pattern(request.name):
            await services.toolbox.matching(request.name, services.env)
            return EffectResult()
        tool = await services.toolbox.find(request.name, plugins, services.env)
    except ToolError as error:
        return await _not_found(services, request, error)
    if request.only_find:
        return EffectResult()
    arguments = await services.blobs.load(request.arguments)
    is_request = tool.is_write is not None
    if tool.is_write and not tool.is_write(arguments):
        tool = replace(tool, access="looks_outside", is_write=None, read_only=True)
    if request.job.trial:
        is_plugin = request.name in plugins.tools
        if why := await asyncio.to_thread(_why_simulated, tool, arguments, is_plugin):
            return await _simulate(request, tool, arguments, why, is_request)
    in_sandbox = tool.access != "runs_code" or await check_sandbox(request)
    context = ToolContext(
        tenant=request.job.tenant,
        env=services.env,
        timeout_s=request.timeout_s or limits.PLUGIN_SECONDS,
        database=services.database,
        temporal=activity.client(),
        plan_format=request.plan_format,
        for_model=request.for_model,
        root_id=request.job.owner_id,
    )
    on_files = tool.access not in ("looks_outside", "acts_outside")
    if tool.find_job_files:
        context = replace(context, job_files=await tool.find_job_files(arguments, context))
        on_files = request.workspace is not None and not context.job_files

    async def work(context: ToolContext = context) -> EffectResult:
        await _check_arguments(request, tool, arguments)
        if not on_files:
            return await _run_outside_tool(services, request, tool, arguments, context)
        assert request.workspace is not None
        async with services.workspaces.checkout(request.workspace) as checkout:
            shell = services.shell(checkout.path, request, in_sandbox)
            result = await tool.run(arguments, replace(context, shell=shell))
            outcome = await _store_output(services, request, result, context)
            if tool.access != "reads_files":
                outcome.workspace, changes = await checkout.save(_summary(request, arguments))
                outcome.changes = changes[:_MAX_CHANGES]
        return outcome

    repeatable = tool.access != "acts_outside"
    # A file's id is a hash of its content.
    file_ids = " ".join(file.id for file in context.job_files) or None
    files = request.workspace.snapshot if request.workspace and on_files else file_ids
    effect = Effect(
        request.job, request.path, request.level_id, request.name, arguments, repeatable, files
    )
    if tool.is_write:
        return await writes.send_once(
            services, request, effect, lambda key: work(replace(context, idempotency_key=key))
        )
    return await effects.run_once(services, effect, work)


async def _check_arguments(request: ToolRequest, tool: Tool, arguments: Any) -> None:
    schema = tool.parameters(request.for_model)
    if problems := await asyncio.to_thread(violations, schema, arguments):
        message = f"The arguments do not fit {request.name}: {'; '.join(problems)}"
        raise ToolError(ErrorCode.INVALID_ARGUMENTS, message)


def _why_simulated(tool: Tool, arguments: Any, is_plugin: bool) -> str | None:
    """Return why a trial must not run the tool. None if it only reads, or uses the workspace."""
    if tool.access in ("reads_files", "writes_files", "runs_code"):
        return None
    # Being safe to repeat is not enough: an idempotent write is still a write.
    if tool.access != "looks_outside" or not (tool.read_only or tool.retrieves):
        if is_plugin:
            return "its plugin does not register it with `read_only=True`"
        return "it may change something outside"
    return "it asks about a simulated result" if PLACEHOLDER.encode() in encode(arguments) else None


async def _simulate(
    request: ToolRequest, tool: Tool, arguments: Any, why: str, is_request: bool
) -> EffectResult:
    try:
        await _check_arguments(request, tool, arguments)
    except ToolError as error:
        return _failed(error)
    if not is_request:
        note = f"The tool {request.name} of '{request.level_id}' was not run, as {why}."
        output = Value.of("OK" if request.for_model else None, parsed=True)
        return EffectResult(output=output, simulated=f"{note} It counted as a success.")
    body = arguments.get("body")
    is_echoed = isinstance(body, dict) and not request.arguments.ref
    response: dict[str, Any] = {"status": 200, "headers": {}, "body": body if is_echoed else None}
    note = f"The {arguments['method']} of '{request.level_id}' was not sent, as {why}."
    return EffectResult(output=Value.of(response), simulated=f"{note} It counted as HTTP 200.")


async def _not_found(services: Services, request: ToolRequest, error: ToolError) -> EffectResult:
    if request.only_find or error.outage is None:
        return _failed(error)

    async def fail() -> EffectResult:
        return _failed(error)

    # Check the journal: an earlier attempt of this activity may have reached the tool, in which
    # case the call must not be retried.
    arguments = await services.blobs.load(request.arguments)
    effect = Effect(request.job, request.path, request.level_id, request.name, arguments, False)
    return await effects.run_once(services, effect, fail)


def _failed(error: ToolError) -> EffectResult:
    return effects.failed_outcome(error).model_copy(update={"outage": error.outage})


async def _run_outside_tool(
    services: Services, request: ToolRequest, tool: Tool, arguments: Any, context: ToolContext
) -> EffectResult:
    try:
        async with asyncio.timeout(context.timeout_s):
            result = await tool.run(arguments, context)
    except TimeoutError:
        why = f"it gave no answer within {context.timeout_s:g} s"
        if tool.access == "acts_outside":
            return effects.unknown_outcome(request.name, why)
        raise ToolError(ErrorCode.TOOL_TIMEOUT, f"{request.name} failed: {why}.") from None
    except ToolError as error:
        return _failed(error)
    outcome = await _store_output(services, request, result, context)
    if tool.retrieves:
        outcome.sources = redact_data(clean([hit["source"] for hit in result if hit["source"]]))
    return outcome


async def _store_output(
    services: Services, request: ToolRequest, result: Any, context: ToolContext
) -> EffectResult:
    data = await asyncio.to_thread(lambda: redact_data(clean(result)))
    # A tool's output is not a model's reply, so no verdict is read from its text.
    output = await services.blobs.pack(data, request.inline_bytes, parsed=True)
    return EffectResult(output=output, warnings=context.warnings)


def _summary(request: ToolRequest, arguments: dict[str, Any]) -> str:
    target = " ".join(str(arguments.get("path") or arguments.get("command") or "").split())
    return f"{request.level_id}: {request.name} {target}"[:100]
