"""The OpenTelemetry SDK, set up so that all of a job's activities share a trace.

The trace id and the root span's id are hashes of the job's first run id. Every worker can compute
them, so no trace context has to be stored in the workflow's history.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from cerebrum.telemetry.metrics import outcome_label
from cerebrum.telemetry.traces import Attributes


class _SpanIdGenerator(RandomIdGenerator):
    """Generates random ids, unless `preset` holds those of the span that is about to start."""

    preset: trace.SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self.preset.trace_id if self.preset else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.preset.span_id if self.preset else super().generate_span_id()


class Tracer:
    def __init__(self, role: str, exporter: str, *, with_content: bool) -> None:
        self.with_content = with_content
        self._ids = _SpanIdGenerator()
        defaults = {
            "service.name": f"cerebrum-{role}",
            "service.version": version("cerebrum-flows"),
        }
        resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
        # Not the global provider: the providers' SDKs would add spans of their own to it.
        self._provider = TracerProvider(
            resource=resource, id_generator=self._ids, shutdown_on_exit=False
        )
        sink = OTLPSpanExporter() if exporter == "otlp" else ConsoleSpanExporter()
        self._provider.add_span_processor(BatchSpanProcessor(sink))
        self._tracer = self._provider.get_tracer("cerebrum")

    def close(self) -> None:
        self._provider.shutdown()

    @contextmanager
    def span(
        self, name: str, attributes: Attributes, root_run: str | None, is_root: bool, outgoing: bool
    ) -> Iterator[trace.Span]:
        parent = None
        if root_run and is_root:
            parent, self._ids.preset = Context(), self._root_context(root_run)
        elif root_run:
            parent = trace.set_span_in_context(trace.NonRecordingSpan(self._root_context(root_run)))
        kind = trace.SpanKind.CLIENT if outgoing else trace.SpanKind.INTERNAL
        span = self._tracer.start_span(name, parent, kind, attributes)
        self._ids.preset = None
        # An error's message may quote a prompt, so only its code is kept.
        with trace.use_span(span, True, record_exception=False, set_status_on_exception=False):
            try:
                yield span
            except BaseException as error:
                span.set_attribute("error.type", outcome_label(error))
                span.set_status(trace.StatusCode.ERROR)
                raise

    def _root_context(self, root_run: str) -> trace.SpanContext:
        digest = hashlib.sha256(root_run.encode()).digest()
        trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
        decision = self._provider.sampler.should_sample(Context(), trace_id, "").decision
        sampled = decision is Decision.RECORD_AND_SAMPLE
        return trace.SpanContext(trace_id, span_id, True, trace.TraceFlags(sampled))
