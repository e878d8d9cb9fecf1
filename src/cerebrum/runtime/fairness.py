"""Gives a job's activities and sub-jobs its tenant's fairness key, if the job started with none.

A replay does not compare priorities, and a server without fairness ignores the key.
"""

from dataclasses import replace
from typing import Any

from temporalio import worker, workflow
from temporalio.common import Priority

from cerebrum.payloads.fairness import fairness_key
from cerebrum.runtime.interceptors import OutboundInterceptor
from cerebrum.workflows.job import JobWorkflow


def interceptor() -> worker.Interceptor:
    return OutboundInterceptor(_FairnessOutbound)


class _FairnessOutbound(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        input.priority = _with_key(input.priority)
        return super().start_activity(input)

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        input.priority = _with_key(input.priority)
        return await super().start_child_workflow(input)


def _with_key(priority: Priority) -> Priority:
    job: JobWorkflow = workflow.instance()
    if job.tenant is None or workflow.info().priority.fairness_key:  # Its own key is inherited.
        return priority
    return replace(priority, fairness_key=fairness_key(job.tenant))
