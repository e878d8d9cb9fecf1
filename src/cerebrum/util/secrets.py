"""Redacting secrets from errors, events and logs."""

import json
import logging
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from cerebrum.util import large_json

_MASK = "[redacted]"
# Masking a placeholder such as "none" or "ollama" would garble ordinary text.
_MIN_SECRET_CHARS = 8

_lock = threading.Lock()
_secrets: tuple[str, ...] = ()


def register(value: str) -> None:
    """Make `redact` hide this value from now on, in the whole process."""
    global _secrets
    value = value.strip()
    if len(value) < _MIN_SECRET_CHARS or value in _secrets:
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


class RedactingStream:
    """Forwards streamed text, but buffers any suffix that may be the start of a secret."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._buffer = ""

    def write(self, piece: str) -> None:
        text = self._buffer + piece
        cut = _partial_secret_start(text)
        ready, self._buffer = redact(text[:cut]), text[cut:]
        if self._buffer and ready + redact(self._buffer) != redact(text):
            self._buffer = text  # The cut is inside a secret.
        elif ready:
            self._on_text(ready)

    def close(self) -> None:
        """Flush the buffer. Do not call this for an interrupted stream: it may end mid-secret."""
        if self._buffer:
            self._on_text(redact(self._buffer))


def _partial_secret_start(text: str) -> int:
    """Return the start of the longest suffix that more text could turn into a secret."""
    cut = len(text)
    for secret in _secrets:
        start = text.find(secret[0], max(0, len(text) - len(secret)), cut)
        while start >= 0 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1, cut)
        if start >= 0:
            cut = start
    return cut


class RedactingFormatter(logging.Formatter):
    """Redacts the whole log record, traceback included."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def redact_data(data: Any) -> Any:
    """Apply `redact` to every string in JSON data."""
    text = large_json.dumps(data, ensure_ascii=True) if _secrets else ""
    return data if redact(text) == text else _redact_strings(data)


def _redact_strings(data: Any) -> Any:
    if isinstance(data, dict):
        return {_redact_strings(key): _redact_strings(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redact_strings(item) for item in data]
    return redact(data) if isinstance(data, str) else data
