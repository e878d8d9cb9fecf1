"""Keeping keys out of errors, events and logs."""

from __future__ import annotations

import json
import logging
import threading
from typing import Any
from urllib.parse import quote

_MASK = "[redacted]"
# Masking a placeholder such as "none" or "ollama" would garble ordinary text.
_SHORTEST_KEY = 8

_lock = threading.Lock()
_secrets: tuple[str, ...] = ()


def remember(value: str) -> None:
    """Have `redact` hide this value from now on, in the whole process."""
    global _secrets
    value = value.strip()
    if len(value) < _SHORTEST_KEY or value in _secrets:
        return
    in_url = quote(value, safe="", errors="replace")
    spellings = {value, repr(value)[1:-1], json.dumps(value)[1:-1], in_url}
    with _lock:
        # Longest first, so that a key which contains another is hidden whole.
        _secrets = tuple(sorted(spellings.union(_secrets), key=len, reverse=True))


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, _MASK)
    return text


class RedactingFormatter(logging.Formatter):
    """Hides remembered values in the whole record, traceback included."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def redact_data(data: Any) -> Any:
    """`redact` for the text in JSON data."""
    text = json.dumps(data) if _secrets else ""
    return data if redact(text) == text else _redacted(data)


def _redacted(data: Any) -> Any:
    if isinstance(data, dict):
        return {_redacted(key): _redacted(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted(item) for item in data]
    return redact(data) if isinstance(data, str) else data
