"""A workflow of one activity, through which commands reach the other worker roles."""

from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from cerebrum import limits


@workflow.defn(dynamic=True)
class SingleActivityWorkflow:
    """Runs the activity that its workflow type names, again if the worker is lost."""

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> RawValue:
        result: RawValue = await workflow.execute_activity(
            workflow.info().workflow_type,
            args=args,
            result_type=RawValue,
            start_to_close_timeout=timedelta(seconds=limits.MAX_SECONDS),
            heartbeat_timeout=timedelta(seconds=10),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=2), maximum_attempts=5),
        )
        return result
