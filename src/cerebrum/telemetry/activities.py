"""The log fields, metrics and span of each activity."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext

from cerebrum.payloads.activities import core
from cerebrum.payloads.activities.effects import ToolRequest
from cerebrum.payloads.state.job import JobRef
from cerebrum.telemetry import logs, metrics, traces

_log = logging.getLogger("cerebrum.jobs")


async def observe_activity(
    name: str, work: Callable[[core.Request], Awaitable[core.Result]], request: core.Request
) -> core.Result:
    job: JobRef | None = getattr(request, "job", None)
    candidates = {
        "step": name,
        "job_id": getattr(job or request, "job_id", None),
        "tenant": job and job.tenant,
        "level_id": getattr(request, "level_id", None),
    }
    fields = {key: value for key, value in candidates.items() if isinstance(value, str)}
    logs.context.set(fields)  # Each activity is a task, with a context of its own.
    began, outcome = time.monotonic(), "ok"
    try:
        with metrics.ACTIVITIES_RUNNING.track_inprogress(), _span(request, job, fields):
            result = await work(request)
    except BaseException as error:
        outcome = metrics.outcome_label(error)
        raise
    finally:
        metrics.ACTIVITY_SECONDS.labels(name, outcome).observe(time.monotonic() - began)
    _log_job_boundary(result)
    return result


def _span(
    request: object, job: JobRef | None, fields: dict[str, str]
) -> AbstractContextManager[object]:
    attributes = {f"cerebrum.{key}": value for key, value in fields.items()}
    if isinstance(request, core.OpenRequest):
        attributes["gen_ai.operation.name"] = "invoke_workflow"
        attributes["gen_ai.workflow.name"] = request.scenario_id
        name = f"invoke_workflow {request.scenario_id}"
        return traces.span(name, attributes, root_run=request.root_run, is_root=True)
    name = fields["step"]
    if isinstance(request, ToolRequest):
        attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": request.name}
        name = f"execute_tool {request.name}"
    return traces.span(name, attributes, root_run=job.root_run) if job else nullcontext()


def _log_job_boundary(result: object) -> None:
    if isinstance(result, core.OpenResult):
        extra = {"job_id": result.job.job_id}
        _log.info("Opened a job of the scenario '%s'.", result.job.scenario_id, extra=extra)
    elif isinstance(result, core.EndResult):
        ended = result.result
        metrics.JOBS_ENDED.labels(ended.status).inc()
        _log.info("The job ended: %s.", ended.error.code if ended.error else ended.status)
