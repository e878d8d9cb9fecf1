"""One HTTP request to an outside service, whose URL may be a secret."""

from __future__ import annotations

import asyncio
import json
import logging
import re
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2

from cerebrum import limits, secrets
from cerebrum.http_clients import client_for
from cerebrum.models.faults import retry_after
from cerebrum.payloads.work_steps import Outage
from cerebrum.text import clip, printable

_MAX_REPLY_BYTES = 16 * limits.MIB
_CONNECT_S = 10
_discreet = ContextVar("discreet", default=False)
logging.getLogger("httpx2").addFilter(lambda _: not _discreet.get())


class NoAnswer(Exception):
    """Its message never holds the URL."""

    def __init__(self, reason: str, *, sent: bool, passing: bool = False) -> None:
        super().__init__(reason)
        self.sent = sent
        self.outage = Outage(service="") if passing else None


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    retry_after: str | None = None

    @property
    def outage(self) -> Outage | None:
        return outage_of("", self.status, self.retry_after)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def summary(self) -> str:
        said = " ".join(secrets.redact(self.body.decode(errors="replace")).split())
        return f"HTTP {self.status} {printable(clip(said, 300))}".rstrip()

    def fields(self) -> dict[str, Any]:
        """The JSON object in the body, or an empty one."""
        try:
            data = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return data if isinstance(data, dict) else {}


def outage_of(service: str, status: int, asked_wait: str | None = None) -> Outage | None:
    """The outage that an HTTP status stands for, if any. `asked_wait` is its Retry-After."""
    if status not in (408, 429) and (status < 500 or status in (501, 505)):
        return None
    return Outage(service=service, throttled=status == 429, retry_after_s=retry_after(asked_wait))


def keep_urls_out_of_logs() -> None:
    """For the rest of this task. httpx logs the URL of each request."""
    _discreet.set(True)


def client(url: str) -> httpx2.AsyncClient:
    return client_for(url, httpx2.Timeout(None, connect=_CONNECT_S))


def bearer(key: str) -> dict[str, str]:
    secrets.remember(key)
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise NoAnswer("its key holds a character that no key has; copy it again", sent=False)
    return {"Authorization": f"Bearer {key.strip()}"}


async def request(method: str, url: str, timeout_s: float, **options: Any) -> Reply:
    """Sent once. `options` are httpx's."""
    before = _discreet.set(True)
    try:
        async with (
            asyncio.timeout(timeout_s),
            await asyncio.to_thread(client, url) as http,
            http.stream(method, url, **options) as response,
        ):
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _MAX_REPLY_BYTES:
                    raise NoAnswer("its reply is too large", sent=True)
            return Reply(response.status_code, bytes(body), response.headers.get("retry-after"))
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        raise NoAnswer("its address is not an http(s) URL", sent=False) from None
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        why = f"no connection could be made: {error}".rstrip(": ")
        raise NoAnswer(why, sent=False, passing=True) from None
    except TimeoutError:
        raise NoAnswer(f"it did not answer in {timeout_s:g} s", sent=True, passing=True) from None
    except httpx2.HTTPError as error:
        why = f"the connection broke ({type(error).__name__})"
        raise NoAnswer(why, sent=True, passing=isinstance(error, httpx2.TransportError)) from None
    finally:
        _discreet.reset(before)
