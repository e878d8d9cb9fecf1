"""An adapter from a workflow's outbound interceptor to the interceptor that a worker takes."""

from collections.abc import Callable

from temporalio import worker

_Outbound = worker.WorkflowOutboundInterceptor


class OutboundInterceptor(worker.Interceptor):
    """Passes each workflow's outgoing calls through what `wrap` returns."""

    def __init__(self, wrap: Callable[[_Outbound], _Outbound]) -> None:
        class WrappingInbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: _Outbound) -> None:
                super().init(wrap(outbound))

        self._inbound = WrappingInbound

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self._inbound
