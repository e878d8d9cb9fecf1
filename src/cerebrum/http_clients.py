"""HTTP clients for outside services. Making the first one blocks, so do it in a thread."""

from __future__ import annotations

from functools import cache
from ssl import SSLContext
from typing import Any

import httpx2

from cerebrum.urls import is_loopback


def client_for(url: str, timeout: httpx2.Timeout, **options: Any) -> httpx2.AsyncClient:
    """A proxy cannot reach this machine's loopback, so none is used for it."""
    return httpx2.AsyncClient(
        timeout=timeout, verify=tls(), trust_env=not is_loopback(url), **options
    )


@cache
def tls() -> SSLContext:
    """Shared, because loading the certificates is slow."""
    return httpx2.create_ssl_context()
