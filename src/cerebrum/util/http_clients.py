"""HTTP clients for external services. Creating the first one blocks, so do it in a thread."""

from functools import cache
from ssl import SSLContext
from typing import Any

import httpx2

from cerebrum.util.urls import is_loopback


def client_for(url: str, timeout: httpx2.Timeout, **options: Any) -> httpx2.AsyncClient:
    """Return a client for `url`. Loopback URLs skip the proxy, which could not reach them."""
    return httpx2.AsyncClient(
        timeout=timeout, verify=tls_context(), trust_env=not is_loopback(url), **options
    )


@cache
def tls_context() -> SSLContext:
    """Return the shared TLS context. Loading the certificates is slow."""
    return httpx2.create_ssl_context()
