"""Keeping keys out of errors, events and logs."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from cerebrum import large_json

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


class RedactingStream:
    """Passes text on as it comes, but holds back an end that may be the start of a secret."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._held = ""

    def write(self, piece: str) -> None:
        text = self._held + piece
        cut = _open_end(text)
        ready, self._held = redact(text[:cut]), text[cut:]
        if self._held and ready + redact(self._held) != redact(text):  # The cut is inside a secret.
            self._held = text
        elif ready:
            self._on_text(ready)

    def close(self) -> None:
        """For a text that is whole. One that was cut short may end in half a secret."""
        if self._held:
            self._on_text(redact(self._held))


def _open_end(text: str) -> int:
    """Where the longest end begins that more text could make into a secret."""
    cut = len(text)
    for secret in _secrets:
        start = text.find(secret[0], max(0, len(text) - len(secret)), cut)
        while start >= 0 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1, cut)
        if start >= 0:
            cut = start
    return cut


class RedactingFormatter(logging.Formatter):
    """Hides remembered values in the whole record, traceback included."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def redact_data(data: Any) -> Any:
    """`redact` for the text in JSON data."""
    text = large_json.dumps(data, ensure_ascii=True) if _secrets else ""
    return data if redact(text) == text else _redacted(data)


def _redacted(data: Any) -> Any:
    if isinstance(data, dict):
        return {_redacted(key): _redacted(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted(item) for item in data]
    return redact(data) if isinstance(data, str) else data
