"""A worker's log: a line of JSON for each record, or plain text on a terminal."""

from __future__ import annotations

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from cerebrum.errors import InputError
from cerebrum.secrets import RedactingFormatter, redact
from cerebrum.settings import TASK_QUEUE, Environment
from cerebrum.text import storable

context: ContextVar[dict[str, str]] = ContextVar("log_context")
"""Fields for every record of the running step."""


class JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage(),
            **context.get({}),
        }
        if job_id := _job_id(record):
            fields["job_id"] = job_id
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        hidden = {name: storable(redact(text)) for name, text in fields.items()}
        return json.dumps(hidden, ensure_ascii=False)


def configure(role: str, env: Environment) -> None:
    form = env.get("CEREBRUM_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
    if form not in ("json", "text"):
        raise InputError("invalid_config", "CEREBRUM_LOG_FORMAT must be json or text.")
    plain = RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(role) if form == "json" else plain)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("cerebrum").setLevel(logging.INFO)
    logging.captureWarnings(True)


def include_temporal_core() -> None:
    """The SDK's Rust half would write lines in a format of its own, with nothing redacted."""
    from temporalio import runtime

    forwarded = runtime.LoggingConfig(
        runtime.LoggingConfig.default.filter,
        runtime.LogForwardingConfig(logging.getLogger("temporalio.core")),
    )
    telemetry = runtime.TelemetryConfig(logging=forwarded)
    runtime.Runtime.set_default(runtime.Runtime(telemetry=telemetry))


def _job_id(record: logging.LogRecord) -> str | None:
    """From `extra={"job_id": ...}`, or from what Temporal adds to its own records."""
    for name in ("temporal_workflow", "temporal_activity"):
        if (found := getattr(record, name, {})).get("task_queue") == TASK_QUEUE:
            return str(found.get("workflow_id"))
    return getattr(record, "job_id", None)
