"""Resolves a provider's address and API key."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from cerebrum.catalog.entries import Api, Provider
from cerebrum.catalog.pricing import Usage
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.settings import Environment
from cerebrum.util import secrets, urls

Sdk = Literal["anthropic", "openai"]

OWN_OLLAMA = "OLLAMA_HOST"
EMBEDDED_OLLAMA = "CEREBRUM_EMBEDDED_OLLAMA"

_OLLAMA_PORT = 11434
_VENDOR_APIS: dict[Sdk, tuple[str, str]] = {
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
}
# The SDKs require a key, even for a server that needs none.
_NO_KEY = "none"
_HEADER_SAFE = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Endpoint:
    sdk: Sdk
    url: str
    key: str = field(repr=False)
    is_vendor_api: bool
    """The catalog gives no address, so the SDK's own environment variables apply."""
    idle_timeout_s: float

    @property
    def root(self) -> str:
        return self.url.removesuffix("/v1")

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"}

    @property
    def host(self) -> str:
        """The host alone, for messages, since the rest of a URL may hold credentials."""
        return self.url.partition("//")[2].partition("/")[0].rpartition("@")[2]

    @property
    def is_loopback(self) -> bool:
        return urls.is_loopback(self.url)


def read_env(env: Environment, name: str) -> str:
    return env.get(name, "").strip()


def sdk_for(api: Api) -> Sdk:
    return "anthropic" if api == "anthropic" else "openai"


def endpoint_for(provider: Provider, env: Environment) -> Endpoint:
    sdk = sdk_for(provider.api)
    is_vendor_api = not provider.base_url and not provider.local
    override, default_url = _VENDOR_APIS[sdk]
    if provider.local:
        url = (provider.base_url or _ollama_address(env)).rstrip("/").removesuffix("/v1") + "/v1"
    else:
        url = (provider.base_url or read_env(env, override) or default_url).rstrip("/")
    return Endpoint(sdk, url, _api_key(provider, env), is_vendor_api, provider.idle_timeout_s)


def ollama_url(address: str) -> str:
    """Parse an address as Ollama's own client does. Raise ValueError if it is invalid."""
    scheme, given, rest = address.strip().strip("\"'").rpartition("://")
    netloc, slash, path = rest.partition("/")
    if netloc.count(":") > 1 and "[" not in netloc and "@" not in netloc:
        netloc = f"[{netloc}]"
    parts = urlsplit(f"{scheme or 'http'}://{netloc}")
    if parts.scheme not in ("http", "https") or re.search(r"\s", rest):
        raise ValueError(address)
    # These are listen addresses, which a client cannot connect to on every system.
    host = parts.hostname or "0.0.0.0"
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    port = parts.port or (None if given else _OLLAMA_PORT)
    login = "".join(netloc.rpartition("@")[:2])
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{parts.scheme}://{login}{netloc}{slash}{path}".rstrip("/").removesuffix("/v1")


def _ollama_address(env: Environment) -> str:
    try:
        if address := read_env(env, OWN_OLLAMA) or read_env(env, EMBEDDED_OLLAMA):
            return ollama_url(address)
    except ValueError:
        pass
    message = f"Set {OWN_OLLAMA} to the address of your Ollama, like 127.0.0.1:{_OLLAMA_PORT}."
    raise ProviderError("bad_request", message, Usage())


def _api_key(provider: Provider, env: Environment) -> str:
    name = provider.api_key_env
    if name is None:
        return _NO_KEY
    key = read_env(env, name)
    if not key:
        raise ProviderError("auth", f"There is no key: set {name}.", Usage())
    secrets.register(key)
    if not _HEADER_SAFE.fullmatch(key):
        message = f"{name} holds a space or a character that no key has. Copy the key again."
        raise ProviderError("auth", message, Usage())
    return key
