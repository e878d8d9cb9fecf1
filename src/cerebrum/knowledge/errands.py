"""Having a role other than the jobs role do one step, and waiting for its result."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads import knowledge_steps, routing, steps

_ABSENT_S = 45
_LOOK_S = 0.5
_QUEUES = knowledge_steps.QUEUES | routing.QUEUES
_MISTAKES = (
    "invalid_input",
    "invalid_config",
    "embedder_mismatch",
    "unknown_decision",
    "unknown_capability",
    "unknown_checkpoint",
)


async def run_errand(
    client: Client,
    step: steps.Step[steps.Request, steps.Result],
    request: steps.Request,
    show: Callable[[str], None] = lambda _: None,
) -> steps.Result:
    queue = _QUEUES[step.name]
    try:
        handle = await client.start_workflow(
            step.name,
            request,
            id=f"{step.name}-{secrets.token_hex(6)}",
            task_queue=queue,
            result_type=step.result,
        )
        ending = asyncio.ensure_future(handle.result())
        try:
            await _watch(handle, ending, queue, show)
        except BaseException:
            ending.cancel()
            with suppress(RPCError):
                await handle.terminate(reason="Nobody is waiting for it any more.")
            raise
        result: steps.Result = ending.result()
        return result
    except RPCError as error:
        raise CerebrumError("service_unreachable", f"Temporal says: {error}") from None
    except WorkflowFailureError as error:
        cause = getattr(error.cause, "cause", None) or error.cause
        if not isinstance(cause, ApplicationError):
            raise CerebrumError("step_lost", f"{step.name} was stopped: {cause}") from None
        kind = InputError if cause.type in _MISTAKES else CerebrumError
        raise kind(cause.type or "internal_error", cause.message) from None


async def _watch(
    handle: WorkflowHandle[Any, Any],
    ending: asyncio.Future[Any],
    queue: str,
    show: Callable[[str], None],
) -> None:
    last_seen = time.monotonic()
    while not (await asyncio.wait([ending], timeout=_LOOK_S))[0]:
        for pending in (await handle.describe()).raw_description.pending_activities:
            if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
                last_seen = time.monotonic()
            for detail in pending.heartbeat_details.payloads:
                show(json.loads(detail.data))
        if time.monotonic() - last_seen > _ABSENT_S:
            raise CerebrumError(
                "client_unavailable",
                f"No worker has served the task queue {queue} for {_ABSENT_S} s. "
                "See `cerebrum doctor`.",
            )
