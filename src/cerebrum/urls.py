"""Showing a service's address without its password."""

from __future__ import annotations

import re

# Up to the last @, because people leave @ and / unescaped in passwords.
_USERINFO = re.compile(r"(://[^:/]*:).*@", re.DOTALL)
_PARAMETER = re.compile(r"(password\s*=\s*)('(?:[^'\\]|\\.)*'|[^&\s]+)", re.IGNORECASE)


def masked(url: str) -> str:
    """Hide the password of a URL, or of a `key=value` connection string."""
    return _USERINFO.sub(r"\1***@", _PARAMETER.sub(r"\1***", url))
