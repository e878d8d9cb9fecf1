from datetime import timedelta
from unittest.mock import patch

from temporalio.common import Priority, WorkflowIDReusePolicy

from cerebrum.settings import TASK_QUEUE, TASK_TIMEOUT
from cerebrum.store.workflow_start import start_workflow
from tests.support.engine import unique


async def test_the_request_is_the_one_that_the_sdk_sends_and_a_taken_id_starts_nothing(engine):
    temporal, scenario, job_id = engine.temporal, engine.write("levels: [{id: a}]"), unique()
    body, memo = {"prompt": "héllo", "inputs": {"b": 1.5, "a": [None]}}, {"by": {"name": "ana"}}
    send = temporal.workflow_service.start_workflow_execution

    with patch.object(temporal.workflow_service, "start_workflow_execution", wraps=send) as sent:
        handle = await temporal.start_workflow(
            scenario,
            body,
            id=job_id,
            task_queue=TASK_QUEUE,
            task_timeout=TASK_TIMEOUT,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            priority=Priority(fairness_key="acme"),
            memo=memo,
            static_summary="summary",
            static_details="details",
        )
        await handle.result()
        run = await start_workflow(
            temporal.service_client,
            temporal.namespace,
            scenario,
            body,
            workflow_id=job_id,
            may_reuse_id=False,
            fairness_key="acme",
            memo=memo,
            summary="summary",
            details="details",
            timeout=timedelta(seconds=15),
        )

    theirs, ours = (call.args[0] for call in sent.call_args_list)
    assert run is None
    assert ours.request_id not in ("", theirs.request_id)
    ours.request_id = theirs.request_id
    assert ours == theirs
