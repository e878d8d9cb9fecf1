"""OpenTelemetry traces. Until `start` turns them on, none of its packages is imported."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from cerebrum.settings import Environment

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from cerebrum.telemetry.tracer import Tracer

Attributes = Mapping[str, str | int | float]

_log = logging.getLogger(__name__)
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_tracer: Tracer | None = None


def _exporter_name(env: Environment) -> str | None:
    """Return `otlp` or `console`, or None if the variables ask for no traces."""
    implied = "otlp" if any(name in env for name in _ENDPOINTS) else "none"
    exporter = env.get("OTEL_TRACES_EXPORTER", implied).strip().lower()
    if exporter == "none" or env.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    protocol = next((env[name].strip() for name in _PROTOCOLS if name in env), "http/protobuf")
    if exporter == "console" or (exporter, protocol) == ("otlp", "http/protobuf"):
        return exporter
    _log.warning("Traces are off. They go only to `console`, or by `otlp` over `http/protobuf`.")
    return None


def start(role: str, env: Environment) -> None:
    global _tracer
    if exporter := _exporter_name(env):
        from cerebrum.telemetry.tracer import Tracer

        content = env.get(_CONTENT, "").strip().lower() in ("true", "span_only", "span_and_event")
        _tracer = Tracer(role, exporter, with_content=content)


def stop() -> None:
    """Export the remaining spans, and turn tracing off."""
    global _tracer
    if _tracer:
        _tracer.close()
    _tracer = None


def with_content() -> bool:
    return _tracer is not None and _tracer.with_content


def span(
    name: str,
    attributes: Attributes,
    *,
    root_run: str | None = None,
    is_root: bool = False,
    outgoing: bool = False,
) -> AbstractContextManager[Span | None]:
    """Start a span in the trace of the job with this `root_run`, or else under the current span."""
    return _tracer.span(name, attributes, root_run, is_root, outgoing) if _tracer else nullcontext()
