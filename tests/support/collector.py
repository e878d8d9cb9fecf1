"""An OpenTelemetry collector's HTTP receiver, on loopback."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.provider import Handler, LoopbackServer


class Collector(LoopbackServer):
    def __init__(self):
        super().__init__(_CollectorHandler)
        self.spans = []

    def named(self, name):
        return next((span for span in self.spans if span.name == name), None)


class _CollectorHandler(Handler):
    def do_POST(self):
        sent = ExportTraceServiceRequest.FromString(self.read_body()).resource_spans
        self.server.spans += [span for r in sent for scope in r.scope_spans for span in scope.spans]
        self.reply(200, b"")


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
