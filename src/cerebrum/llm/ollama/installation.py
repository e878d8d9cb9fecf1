"""Imports a local model into Ollama the first time that a job needs it."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import httpx2

from cerebrum import limits
from cerebrum.catalog.entries import Model, Provider, Weights
from cerebrum.catalog.pricing import Usage
from cerebrum.llm import sdks
from cerebrum.llm.endpoints import Endpoint, endpoint_for
from cerebrum.llm.errors import make_error
from cerebrum.llm.ollama import downloads
from cerebrum.llm.providers.base import Json, at
from cerebrum.payloads.provider_errors import ProviderError, ProviderErrorCode
from cerebrum.settings import Environment
from cerebrum.util.http_clients import client_for

REMEMBER_FAILURE_S = 600.0
PROGRESS_EVERY_S = 1.0


class _Installation:
    """One attempt to install a model, shared by every caller that needs it meanwhile."""

    def __init__(self, endpoint: Endpoint, model: Model, weights: Weights) -> None:
        self._endpoint = endpoint
        self._model = model
        self._weights = weights
        self.status = f"Waiting for Ollama at {endpoint.host}"
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> ProviderError | None:
        """Return the error instead of raising it, as every caller may have stopped waiting."""
        try:
            async with await asyncio.to_thread(_client, self._endpoint) as http:
                await self._install_or_update(http)
        except ProviderError as error:
            return error
        except httpx2.HTTPStatusError as error:
            detail = f"HTTP {error.response.status_code}: {error.response.text}"
            return self._failure("unavailable", f"Ollama could not take the model: {detail}")
        except Exception as error:
            return self._failure("unavailable", f"Ollama at {self._endpoint.host}: {error!r}")
        return None

    async def _install_or_update(self, http: httpx2.AsyncClient) -> None:
        response = await http.get("/api/tags")
        try:
            listed = {e["name"].lower(): e.get("digest") for e in response.json()["models"] or ()}
        except (ValueError, LookupError, TypeError):
            return  # The server lacks Ollama's own API. The model call will report any error.
        name = self._model.wire_name.lower()
        digests = [listed[tag] for tag in (name, f"{name}:latest") if tag in listed]
        if not digests:
            await self._import(http, await self._download())
        elif (version := (digests[0], self._model.model_dump_json())) not in _up_to_date:
            if await self._is_outdated(http):
                await self._create(http, {"from": self._model.wire_name})
            else:
                _up_to_date.add(version)

    async def _is_outdated(self, http: httpx2.AsyncClient) -> bool:
        """Whether it was imported with another template or window than the catalog now has."""
        response = await http.post("/api/show", json={"model": self._model.wire_name})
        with suppress(ValueError, LookupError, TypeError):
            shown = response.json()
            window = re.search(r"^num_ctx\s+(\S+)", shown["parameters"], re.MULTILINE)
            resized = window is None or float(window[1]) != self._model.context_tokens
            return resized or self._weights.template not in (None, shown["template"])
        return False

    async def _download(self) -> list[downloads.ModelFile]:
        repository = self._weights.huggingface
        until, detail = _failed_downloads.get((repository, *self._weights.files), (0.0, ""))
        if time.monotonic() >= until:
            try:
                return await asyncio.wrap_future(self._fetch_in_background())
            except Exception as error:
                detail = f"cannot download {repository} from Hugging Face: {_cause(error)}"
                if re.fullmatch(r"HTTP (429|5\d\d)", _cause(error)):
                    raise self._failure("unavailable", detail) from None
            until = time.monotonic() + REMEMBER_FAILURE_S
            _failed_downloads[repository, *self._weights.files] = (until, detail)
        raise self._failure("model_not_found", detail)

    def _fetch_in_background(self) -> Future[list[downloads.ModelFile]]:
        """Download on a daemon thread, so that a stopping worker does not wait for it."""
        result: Future[list[downloads.ModelFile]] = Future()
        result.set_running_or_notify_cancel()

        def fetch() -> None:
            repository, names = self._weights.huggingface, self._weights.files
            try:
                result.set_result([downloads.fetch(repository, n, self._report) for n in names])
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()
        return result

    async def _import(self, http: httpx2.AsyncClient, blobs: list[downloads.ModelFile]) -> None:
        self._report(f"Importing {self._model.wire_name} into Ollama")
        for blob in blobs:
            path = f"/api/blobs/{blob.digest}"
            if not (await http.head(path)).is_success:
                size = {"content-length": str(blob.path.stat().st_size)}
                response = await http.post(path, content=_read_blocks(blob.path), headers=size)
                response.raise_for_status()
        await self._create(http, {"files": {blob.name: blob.digest for blob in blobs}})

    async def _create(self, http: httpx2.AsyncClient, source: Json) -> None:
        recipe = source | {
            "model": self._model.wire_name,
            "template": self._weights.template,
            "parameters": self._weights.parameters | {"num_ctx": self._model.context_tokens},
            "stream": False,
        }
        outcome = (await http.post("/api/create", json=recipe)).raise_for_status().json()
        if at(outcome, "status") != "success":
            raise self._failure("unavailable", f"Ollama could not take the model: {outcome}")

    def _report(self, status: str) -> None:
        self.status = status

    def _failure(self, fault: ProviderErrorCode, detail: str) -> ProviderError:
        return make_error(self._model.id, fault, detail, Usage())


_installations: dict[tuple[str, str], _Installation] = {}
_up_to_date: set[tuple[str | None, str]] = set()
_failed_downloads: dict[tuple[str, ...], tuple[float, str]] = {}


async def ensure_model(
    provider: Provider, model: Model, env: Environment, on_progress: Callable[[str], None]
) -> None:
    """Return once Ollama has the model. Cancelling one caller leaves the download running."""
    if model.weights is None:
        return
    endpoint = endpoint_for(provider, env)
    key = (endpoint.url, model.id)
    installation = _installations.get(key)
    if installation is None or installation.task.done():
        installation = _installations[key] = _Installation(endpoint, model, model.weights)
    while not (await asyncio.wait([installation.task], timeout=PROGRESS_EVERY_S))[0]:
        on_progress(installation.status)
    if error := installation.task.result():
        raise ProviderError(error.fault, error.message, error.usage)


def _client(endpoint: Endpoint) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(endpoint.idle_timeout_s, connect=sdks.CONNECT_TIMEOUT_S)
    return client_for(endpoint.url, timeout, base_url=endpoint.root, headers=endpoint.authorization)


async def _read_blocks(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while block := await asyncio.to_thread(file.read, limits.MIB):
            yield block


def _cause(error: BaseException) -> str:
    """Return the underlying error, which the hub's client wraps in general advice."""
    while not isinstance(error, httpx2.HTTPError) and error.__cause__:
        error = error.__cause__
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"HTTP {status}"
    return f"{type(error).__name__}: {error}"
