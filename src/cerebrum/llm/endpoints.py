"""Resolves a provider's address, API key and headers."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from cerebrum.catalog.entries import Api, Provider
from cerebrum.catalog.pricing import Usage
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.settings import Environment
from cerebrum.util import env_references, secrets, urls

Sdk = Literal["anthropic", "openai"]

OWN_OLLAMA = "OLLAMA_HOST"
EMBEDDED_OLLAMA = "CEREBRUM_EMBEDDED_OLLAMA"

_WORKSPACE_ID = "ANTHROPIC_WORKSPACE_ID"
_OLLAMA_PORT = 11434
_VENDOR_APIS: dict[Sdk, tuple[str, str]] = {
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
}
# The SDKs require a key, even for a server that needs none.
_NO_KEY = "none"
_HEADER_SAFE = re.compile(r"[!-~]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
# Consoles show a whole request's address, and people paste that.
_OPERATION = re.compile(r"/(chat/completions|responses|(?<=/v1/)messages)$")
_AZURE_HOST = re.compile(
    r"https?://[^/]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)(?=/|$)"
)


@dataclass(frozen=True)
class Endpoint:
    sdk: Sdk
    url: str
    """The address, without its query."""
    key: str = field(repr=False)
    is_vendor_api: bool
    """The catalog gives no address, so the SDK's own environment variables apply."""
    idle_timeout_s: float
    query: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The headers besides the bearer key. Their names are in lower case."""
    sends_bearer: bool = True

    @property
    def root(self) -> str:
        return self.url.removesuffix("/v1")

    @property
    def authorization(self) -> dict[str, str]:
        """The headers that every request needs: the key, and the provider's own."""
        bearer = {"authorization": f"Bearer {self.key}"} if self.sends_bearer else {}
        return bearer | dict(self.headers)

    def url_of(self, path: str) -> str:
        return f"{self.url}{path}?{urlencode(self.query)}".removesuffix("?")

    @property
    def host(self) -> str:
        """The host alone, for messages, since the rest of a URL may hold credentials."""
        return self.url.partition("//")[2].partition("/")[0].rpartition("@")[2]

    @property
    def is_loopback(self) -> bool:
        return urls.is_loopback(self.url)


def read_env(env: Environment, name: str) -> str:
    return env.get(name, "").strip()


def unset_variables(provider: Provider, env: Environment) -> list[str]:
    return [name for name in provider.variables if not read_env(env, name)]


def sdk_for(api: Api) -> Sdk:
    return "anthropic" if api == "anthropic" else "openai"


def endpoint_for(provider: Provider, env: Environment) -> Endpoint:
    sdk = sdk_for(provider.api)
    is_vendor_api = not provider.base_url and not provider.local
    override, default_url = _VENDOR_APIS[sdk]
    if provider.local:
        address = provider.base_url or _ollama_address(env)
    else:
        address = provider.base_url or read_env(env, override) or default_url
    url, _, query_text = address.partition("#")[0].partition("?")
    url = _OPERATION.sub("", url.rstrip("/"))
    query = parse_qsl(query_text, keep_blank_values=True)
    if provider.local:
        url = url.removesuffix("/v1") + "/v1"
    key, headers = _api_key(provider, env), _headers(provider, env)
    sends_bearer = not _is_key_in_headers(provider)
    if _AZURE_HOST.match(url) or "/openai/deployments/" in url or "api-version" in dict(query):
        # Azure reads a bearer as a Microsoft Entra token, which is a JWT, except under /v1.
        if provider.api_key_env and sends_bearer and not key.startswith("eyJ"):
            headers.setdefault("api-key", key)
        if sdk == "openai" and _AZURE_HOST.fullmatch(url):
            url, query = f"{url}/openai/v1", [pair for pair in query if pair[0] != "api-version"]
    return Endpoint(
        sdk,
        url,
        key,
        is_vendor_api,
        provider.idle_timeout_s,
        tuple(query),
        tuple(headers.items()),
        sends_bearer,
    )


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


def _is_key_in_headers(provider: Provider) -> bool:
    """Whether the catalog's own headers carry the key, in place of the usual bearer."""
    if provider.api_key_env:
        return provider.api_key_env in env_references.referenced(provider.headers.values())
    return any(map(env_references.names_a_secret, provider.headers))


def _headers(provider: Provider, env: Environment) -> dict[str, str]:
    if unset := unset_variables(provider, env):
        message = f"The provider's headers need a value: set {' and '.join(unset)}."
        raise ProviderError("auth", message, Usage())
    for name in set(provider.variables) - env_references.STANDARD:
        secrets.register(env[name])
    written = {name.lower(): value for name, value in provider.headers.items()}
    if provider.api == "anthropic" and provider.is_vendor and read_env(env, _WORKSPACE_ID):
        written.setdefault("anthropic-workspace-id", f"${{{_WORKSPACE_ID}}}")
    headers = {name: env_references.fill(value, env).strip() for name, value in written.items()}
    for name, value in headers.items():
        if not _HEADER_VALUE.fullmatch(value):
            source = " or ".join(sorted(env_references.referenced([written[name]])))
            message = f"The header {name} holds a character that no header can have."
            raise ProviderError("auth", f"{message} Check {source or 'the catalog'}.", Usage())
    return headers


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
