"""Starting a workflow through Temporal's service API.

The SDK's `Client.start_workflow` sends the same request, but importing `temporalio.client` would
take a sixth of `cerebrum run`'s time.
"""

import json
import uuid
from collections.abc import Mapping
from datetime import timedelta

from temporalio.api.common.v1 import Memo, Payloads, Priority, WorkflowType
from temporalio.api.common.v1 import Payload as Wire
from temporalio.api.enums.v1 import WorkflowIdReusePolicy
from temporalio.api.sdk.v1 import UserMetadata
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.service import RPCError, RPCStatusCode, ServiceClient

from cerebrum.settings import TASK_QUEUE, TASK_TIMEOUT


async def start_workflow(
    service: ServiceClient,
    namespace: str,
    workflow_type: str,
    argument: object,
    *,
    workflow_id: str,
    may_reuse_id: bool,
    fairness_key: str,
    memo: Mapping[str, object],
    summary: str,
    details: str,
    timeout: timedelta,
) -> str | None:
    """Start it on the jobs' task queue. Return its first run's id, or None if its id is taken."""
    request = StartWorkflowExecutionRequest(
        namespace=namespace,
        workflow_id=workflow_id,
        workflow_type=WorkflowType(name=workflow_type),
        task_queue=TaskQueue(name=TASK_QUEUE),
        input=Payloads(payloads=[_encode(argument)]),
        identity=service.config.identity,
        request_id=str(uuid.uuid4()),  # Makes the SDK's retries of this request safe.
        workflow_id_reuse_policy=WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
        if may_reuse_id
        else WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
        memo=Memo(fields={name: _encode(value) for name, value in memo.items()}) if memo else None,
        user_metadata=UserMetadata(summary=_encode(summary), details=_encode(details)),
        priority=Priority(fairness_key=fairness_key),
    )
    request.workflow_task_timeout.FromTimedelta(TASK_TIMEOUT)
    try:
        started = await service.workflow_service.start_workflow_execution(
            request, retry=True, timeout=timeout
        )
    except RPCError as error:
        if error.status == RPCStatusCode.ALREADY_EXISTS:
            return None
        raise
    return started.first_execution_run_id or started.run_id


def _encode(value: object) -> Wire:
    text = json.dumps(value, separators=(",", ":"), sort_keys=True)
    return Wire(metadata={"encoding": b"json/plain"}, data=text.encode())
