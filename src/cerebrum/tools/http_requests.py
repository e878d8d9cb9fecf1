"""Sends one HTTP request to an external service, whose URL may be a secret."""

import asyncio
import json
import logging
import re
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import httpx2

from cerebrum import limits
from cerebrum.llm.errors import parse_retry_after
from cerebrum.payloads.activities.effects import Outage
from cerebrum.util import secrets
from cerebrum.util.http_clients import client_for
from cerebrum.util.text import clip, detect_encoding, printable
from cerebrum.util.values import as_text

MAX_REPLY_BYTES = 16 * limits.MIB
_CONNECT_S = 10
_hide_urls = ContextVar("hide_urls", default=False)
logging.getLogger("httpx2").addFilter(lambda _: not _hide_urls.get())


class ServiceDown(Exception):
    """A service could not be used. `outage` is set if the failure is probably transient."""

    def __init__(self, reason: str, outage: Outage | None = None) -> None:
        super().__init__(reason)
        self.outage = outage


class NoResponse(ServiceDown):
    """A request got no response. The message never contains the URL."""

    def __init__(self, reason: str, *, sent: bool, transient: bool = False) -> None:
        super().__init__(reason, Outage(service="") if transient else None)
        self.sent = sent


@dataclass(frozen=True)
class HttpReply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    """By name in lower case, with known secrets redacted from the names."""
    charset: str | None = None
    """The declared charset, if it is one that Python has."""
    is_too_large: bool = False
    """Whether the body was over the limit, and so was left out."""

    @property
    def outage(self) -> Outage | None:
        return outage_of("", self.status, self.headers.get("retry-after"))

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def summary(self) -> str:
        """The status and the start of the body. Secrets are redacted before it is clipped."""
        text = secrets.redact(self.text)
        if "\\" in text:  # JSON can spell any character of a secret as an escape.
            with suppress(ValueError, RecursionError):
                data = json.loads(text)
                if (redacted := secrets.redact_data(data)) != data:
                    text = as_text(redacted)
        return f"HTTP {self.status} {printable(clip(' '.join(text.split()), 300))}".rstrip()

    @property
    def text(self) -> str:
        """The body, in the charset that the service declares. With none, it is detected."""
        encoding = self.charset or detect_encoding(self.body)
        return self.body.decode(encoding, "replace").removeprefix("\ufeff")

    def fields(self) -> dict[str, Any]:
        """Return the JSON object in the body, or an empty one."""
        try:
            data = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return data if isinstance(data, dict) else {}

    def results(self) -> list[dict[str, Any]]:
        """Return the objects in the body's `results` list, which a search API must send."""
        results = self.fields().get("results")
        if not self.ok or not isinstance(results, list):
            raise ServiceDown(f"it answered {self.summary}", self.outage)
        return [result for result in results if isinstance(result, dict)]


def outage_of(service: str, status: int, wait_header: str | None = None) -> Outage | None:
    """Return the outage that an HTTP status and its Retry-After header indicate, if any."""
    if status not in (408, 429) and (status < 500 or status in (501, 505)):
        return None
    return Outage(
        service=service, throttled=status == 429, retry_after_s=parse_retry_after(wait_header)
    )


def endpoint(base: str, path: str) -> str:
    """Return the full URL. Users may configure either the service's root or the full URL."""
    try:
        parts = urlsplit(base.strip())
    except ValueError:
        raise ServiceDown("its address is not a URL") from None
    root = parts.path.rstrip("/")
    for segment in reversed(path.split("/")[1:]):
        root = root.removesuffix(f"/{segment}")
    return urlunsplit(parts._replace(path=root + path))


def keep_urls_out_of_logs() -> None:
    """Silence httpx, which logs each request's URL, for the rest of this task."""
    _hide_urls.set(True)


def new_client(url: str, connect_s: float = _CONNECT_S) -> httpx2.AsyncClient:
    return client_for(url, httpx2.Timeout(None, connect=connect_s))


def bearer(key: str) -> dict[str, str]:
    secrets.register(key)
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise NoResponse("its key holds a character that no key has; copy it again", sent=False)
    return {"Authorization": f"Bearer {key.strip()}"}


async def request(method: str, url: str, timeout_s: float, **options: Any) -> HttpReply:
    """Like `exchange`, for a caller that has no use for a reply without its body."""
    reply = await exchange(method, url, timeout_s, **options)
    if reply.is_too_large:
        raise NoResponse("its reply is too large", sent=True)
    return reply


async def exchange(method: str, url: str, timeout_s: float, **options: Any) -> HttpReply:
    """Send a request once, with no retry. `options` are passed to httpx."""
    token = _hide_urls.set(True)
    # Connecting times out first, because then it is certain that nothing was sent.
    connect_s = min(_CONNECT_S, 0.8 * timeout_s)
    try:
        async with (
            asyncio.timeout(timeout_s),
            await asyncio.to_thread(new_client, url, connect_s) as http,
            http.stream(method, url, **options) as response,
        ):
            return await _read(response)
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        raise NoResponse("its address is not an http(s) URL", sent=False) from None
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        reason = f"no connection could be made: {error}".rstrip(": ")
        transient = "CERTIFICATE_VERIFY_FAILED" not in reason
        raise NoResponse(reason, sent=False, transient=transient) from None
    except TimeoutError:
        reason = f"it did not answer in {timeout_s:g} s"
        raise NoResponse(reason, sent=True, transient=True) from None
    except httpx2.HTTPError as error:
        reason = f"the connection broke ({type(error).__name__})"
        transient = isinstance(error, httpx2.TransportError)
        raise NoResponse(reason, sent=True, transient=transient) from None
    finally:
        _hide_urls.reset(token)


async def _read(response: httpx2.Response) -> HttpReply:
    names = (name.decode("latin-1") for name, _ in response.headers.raw)
    headers = {secrets.redact(name).lower(): response.headers[name] for name in names}
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            return HttpReply(response.status_code, b"", headers, is_too_large=True)
    return HttpReply(
        response.status_code, bytes(body), headers, known_charset(response.charset_encoding)
    )


def known_charset(name: str | None) -> str | None:
    """Return the name, unless it is not that of a text encoding."""
    with suppress(LookupError, ValueError):
        b"\xff".decode(name or "", "replace")
        return name
    return None
