"""One streaming client over the official SDKs, which are imported only on first use."""

import asyncio
import importlib
import json
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from types import ModuleType

import httpx2

from cerebrum import limits
from cerebrum.llm.endpoints import Endpoint, Sdk
from cerebrum.llm.providers.base import ErrorResponse, Json
from cerebrum.util.http_clients import tls_context

CONNECT_TIMEOUT_S = 10.0

_DRAIN_TIMEOUT_S = 1.0
_POOL = httpx2.Limits(
    max_connections=None,
    max_keepalive_connections=limits.MAX_PARALLEL,
    # Below most servers' 5 s: a request on a connection just closed has an unknown outcome.
    keepalive_expiry=4.0,
)
# What the SDKs and their transport would otherwise import during the first call.
_LAZY = ("httpcore2", "anyio._backends._asyncio", "encodings.idna")
_NEVER_SENT = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.ProxyError,
    httpx2.UnsupportedProtocol,
    httpx2.LocalProtocolError,
    UnicodeEncodeError,
)
# Two threads that import one package at once can each get it partly initialised.
_importing = threading.Lock()


class TransportError(Exception):
    """The connection failed, or the response was not a stream."""

    def __init__(self, detail: str, *, sent: bool = True, timed_out: bool = False) -> None:
        super().__init__(detail)
        self.sent = sent
        self.timed_out = timed_out


class SdkClient:
    """The SDK client for one endpoint. Its constructor blocks, so call it in a thread."""

    def __init__(self, endpoint: Endpoint) -> None:
        # The two SDKs share their shape, but no base class.
        self._sdk = load_sdk(endpoint.sdk)
        self._host = endpoint.host
        self._sent_headers = self._headers(endpoint)
        self.streams = 0
        timeout = httpx2.Timeout(endpoint.idle_timeout_s, connect=CONNECT_TIMEOUT_S)
        self.http: httpx2.AsyncClient = self._sdk.DefaultAsyncHttpxClient(
            limits=_POOL,
            timeout=timeout,
            verify=tls_context(),
            trust_env=not endpoint.is_loopback,
            # A redirect to another host drops only Authorization, and other headers hold keys too.
            follow_redirects=not endpoint.headers,
        )
        anthropic = endpoint.sdk == "anthropic"
        self._client = (self._sdk.AsyncAnthropic if anthropic else self._sdk.AsyncOpenAI)(
            api_key=endpoint.key,
            base_url=endpoint.root if anthropic else endpoint.url,
            default_headers=self._sent_headers,
            default_query=dict(endpoint.query),
            http_client=self.http,
            timeout=timeout,
            max_retries=0,
        )

    async def stream(self, path: str, body: Json, on_event: Callable[[Json], None]) -> None:
        """Pass each event to `on_event` as plain JSON. Raises `ErrorResponse` or `TransportError`.

        The SDKs' own readers are not used: their typed events are not validated, and they drop
        the usage that comes beside an error.
        """
        self.streams += 1
        try:
            events = await self._client.post(
                path,
                body=body,
                cast_to=object,
                options={"headers": self._sent_headers},  # Only here may the bearer be omitted.
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            )
            async with events:
                await _expect_stream(events.response)
                await _read_events(events.response, on_event)
        except (self._sdk.APIConnectionError, httpx2.HTTPError, UnicodeEncodeError) as error:
            raise self._transport_error(error) from None
        except self._sdk.APIStatusError as error:
            response = error.response
            raise ErrorResponse(error.body, response.status_code, response.headers) from None
        finally:
            self.streams -= 1

    async def aclose(self) -> None:
        await self._client.close()

    def _headers(self, endpoint: Endpoint) -> dict[str, object]:
        """Omit the headers that the SDK takes from os.environ, unless calling its own vendor."""
        ambient = []
        if not endpoint.is_vendor_api:
            lines = os.environ.get(f"{endpoint.sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
            names = (line.partition(":")[0].strip() for line in lines if ":" in line)
            ambient = ["OpenAI-Organization", "OpenAI-Project", *names]
        omitted = (name.lower() for name in (*ambient, "authorization"))
        headers: dict[str, object] = dict.fromkeys(omitted, self._sdk.Omit())
        return headers | endpoint.authorization

    def _transport_error(self, error: BaseException) -> TransportError:
        while not isinstance(error, httpx2.HTTPError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, _NEVER_SENT):
            return TransportError(
                f"cannot reach {self._host}: {str(error) or 'timed out'}", sent=False
            )
        if isinstance(error, httpx2.TimeoutException):
            return TransportError(f"{self._host} went silent", timed_out=True)
        return TransportError(f"the connection to {self._host} broke: {error!r}")


def load_sdk(sdk: Sdk) -> ModuleType:
    """Import an SDK and what it loads on first use. This takes seconds."""
    with _importing:
        for name in _LAZY:
            with suppress(ImportError):  # private names, which a later release may move
                importlib.import_module(name)
        tls_context()
        return importlib.import_module(sdk)


async def _read_events(response: httpx2.Response, on_event: Callable[[Json], None]) -> None:
    response.headers["content-type"] = "text/event-stream; charset=utf-8"  # Some servers omit it.
    events = aiter(httpx2.EventSource(response, max_event_size=None))
    async for event in events:
        if event.data.startswith("[DONE]"):
            await _drain(events)
            return
        try:
            data = event.json() if event.data.strip() else None
        except ValueError:
            if event.event != "error":
                raise
            data = event.data
        if isinstance(data, dict):
            on_event(data)
        if event.event == "error" or (isinstance(data, dict) and data.get("error")):
            raise ErrorResponse(data)


async def _drain(events: AsyncIterator[object]) -> None:
    """Read to the end of the response, so that its connection can be used again."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_DRAIN_TIMEOUT_S):
            async for _ in events:
                pass


async def _expect_stream(response: httpx2.Response) -> None:
    """Raise if a 200 holds an error or a proxy's page, which the SDKs read as an empty stream."""
    kind = response.headers.get("content-type", "")
    if not kind.startswith(("application/json", "text/html")):
        return
    await response.aread()
    with suppress(ValueError):
        body = json.loads(response.content)
        if isinstance(body, list) or (isinstance(body, dict) and body.get("error")):
            raise ErrorResponse(body, response.status_code, response.headers)
    raise TransportError(f"expected a stream, check base_url; got: {response.text}")
