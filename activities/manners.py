"""Wraps every activity with heartbeats, telemetry and non-retryable errors."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from cerebrum.activities.heartbeats import heartbeating
from cerebrum.errors import CerebrumError
from cerebrum.payloads import steps
from cerebrum.secrets import redact
from cerebrum.spec.json_replies import guessing
from cerebrum.telemetry.steps import observed
from cerebrum.text import clip, storable

_log = logging.getLogger(__name__)
_MESSAGE_CHARS = 8_000


def define(
    step: steps.Step[steps.Request, steps.Result],
    handler: Callable[[steps.Request], Awaitable[steps.Result]],
) -> Callable[..., Any]:
    async def run(request: Any) -> Any:
        guessing.set(isinstance(request, steps.StepRequest) and request.plan_format == 1)
        try:
            with heartbeating():
                return await observed(step.name, handler, request)
        except asyncio.CancelledError:
            if (details := activity.cancellation_details()) and details.not_found:
                activity.raise_complete_async()  # Temporal has dropped it, and takes no result.
            raise
        except CerebrumError as error:
            raise _non_retryable(error.code, error.message) from None
        except Exception as error:
            _log.exception("Step %s failed", step.name)
            raise _non_retryable("internal_error", f"{type(error).__name__}: {error}") from None

    run.__annotations__ = {"request": step.request, "return": step.result}
    return activity.defn(name=step.name)(run)


def _non_retryable(code: str, message: str) -> ApplicationError:
    """A Temporal retry would fail the same way. The level's own rules decide what comes next."""
    return ApplicationError(
        clip(redact(storable(message)), _MESSAGE_CHARS),
        type=code,
        non_retryable=True,
        category=ApplicationErrorCategory.BENIGN,
    )
