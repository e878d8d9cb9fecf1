"""Lengthens activities' heartbeat timeouts to suit CEREBRUM_HEARTBEAT_S.

A timeout is stored in the history when its activity is scheduled, and a replay does not compare it.
Each activity beats within its own stored timeout. So the setting may differ between workers.
"""

import os
from datetime import timedelta
from typing import Any

from temporalio import worker, workflow

from cerebrum.activities import heartbeats
from cerebrum.runtime.interceptors import OutboundInterceptor

_INTERVALS_PER_TIMEOUT = 3


def interceptors() -> list[worker.Interceptor]:
    if (interval_s := heartbeats.configured_interval_s(os.environ)) is None:
        return []
    shortest = timedelta(seconds=_INTERVALS_PER_TIMEOUT * interval_s)

    class TimeoutOutbound(worker.WorkflowOutboundInterceptor):
        def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
            if input.heartbeat_timeout:
                input.heartbeat_timeout = max(input.heartbeat_timeout, shortest)
            return super().start_activity(input)

    return [OutboundInterceptor(TimeoutOutbound)]
