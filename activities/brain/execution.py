"""The activity that calls a task's target."""

import asyncio
import inspect
from copy import deepcopy
from typing import Any

from cerebrum.activities import effects
from cerebrum.activities.brain.binding import resolve_target
from cerebrum.activities.brain.decision import load_pinned
from cerebrum.activities.brain.journal import RunEffect
from cerebrum.activities.services import Services
from cerebrum.brain.targets.base import BuiltInCall, BuiltInKind
from cerebrum.brain.targets.database import DatabaseSpec
from cerebrum.brain.targets.http import ServiceSpec
from cerebrum.brain.targets.operations import CerebrumSpec
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import brain as defs
from cerebrum.payloads.activities.effects import EffectResult
from cerebrum.plugins.registry import describe_error
from cerebrum.plugins.targets import TargetCall, TargetKind
from cerebrum.plugins.threads import DaemonThreads
from cerebrum.spec.capabilities import Capability
from cerebrum.store.journal.effects import Effect
from cerebrum.util.secrets import redact_data
from cerebrum.util.values import clean

_THREADS = DaemonThreads()


async def call(
    services: Services, request: defs.TargetRequest, run: RunEffect = effects.run_once
) -> EffectResult:
    entries, prompt = await load_pinned(services, request)
    entry, job = Capability.model_validate(entries[request.capability]), request.job
    kind, spec, resources = await resolve_target(services, job, entry)
    arguments = await services.blobs.load(request.arguments)
    fields = (entry.id, *deepcopy((entry.target.fields, arguments)), prompt, job.tenant, job.job_id)
    # These kinds enforce their own timeout, and report it in more detail.
    timeout_s = (
        None if isinstance(spec, ServiceSpec | DatabaseSpec) else resources.context.timeout_s
    )
    repeatable = not request.changes
    if isinstance(spec, CerebrumSpec):
        from cerebrum.activities.brain.operations import base, dispatch

        repeatable = dispatch.OPERATIONS[spec.operation].repeatable

    async def work() -> EffectResult:
        try:
            async with asyncio.timeout(timeout_s):
                if isinstance(spec, CerebrumSpec):
                    ctx = await base.OperationContext.load(services, job, request.asker, entries)
                    result: Any = await dispatch.run(ctx, spec, arguments)
                elif isinstance(kind, BuiltInKind):
                    result = await kind.run(BuiltInCall(*fields, resources))
                else:
                    result = await _run_plugin(kind, TargetCall(*fields))
        except TimeoutError:
            reason = f"it gave no answer within {resources.context.timeout_s:g} s"
            if request.changes:
                return effects.unknown_outcome(entry.id, reason)
            raise CerebrumError(ErrorCode.TARGET_TIMEOUT, f"{reason}.") from None
        data = await asyncio.to_thread(lambda: redact_data(clean(result)))
        return EffectResult(
            output=await services.blobs.pack(data, parsed=not isinstance(data, str))
        )

    effect = Effect(job, request.path, request.level_id, entry.id, arguments, repeatable)
    return await run(services, effect, work)


async def _run_plugin(kind: TargetKind, call: TargetCall) -> Any:
    try:
        result = await asyncio.wrap_future(_THREADS.submit(kind.run, call))
        return await result if inspect.isawaitable(result) else result
    except CerebrumError:
        raise
    except (Exception, SystemExit) as error:
        place, cause = describe_error(error)
        raise CerebrumError(ErrorCode.PLUGIN_ERROR, f"its kind ({place}) raised {cause}") from None
