"""A service's address: showing it without its password, and whether it is on this machine."""

from __future__ import annotations

import ipaddress
import re
from urllib.parse import urlsplit

# Up to the last @, because people leave @ and / unescaped in passwords.
_USERINFO = re.compile(r"(://[^:/]*:).*@", re.DOTALL)
_PARAMETER = re.compile(r"(password\s*=\s*)('(?:[^'\\]|\\.)*'|[^&\s]+)", re.IGNORECASE)


def masked(url: str) -> str:
    """Hide the password of a URL, or of a `key=value` connection string."""
    return _USERINFO.sub(r"\1***@", _PARAMETER.sub(r"\1***", url))


def is_loopback(url: str) -> bool:
    """Judged by the spelling alone: looking a name up would already send something."""
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
