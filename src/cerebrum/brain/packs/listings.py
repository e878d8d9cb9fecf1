"""Keep each pack's listing in a file that all processes share, so that requests ask no server."""

import asyncio
import hashlib
import importlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cerebrum import settings
from cerebrum.brain.packs.operations import Listing, PackOperation
from cerebrum.brain.registry.file_stamps import stamp
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.programs.conda import cache_dir
from cerebrum.spec import files
from cerebrum.spec.packs import PackSpec
from cerebrum.spec.problems import quoted
from cerebrum.tools.config import McpServer, find_connection, find_server
from cerebrum.tools.connections import Connection
from cerebrum.util import env_references, secrets
from cerebrum.util.values import clean

_FORMAT = 1  # Raise it when the same source would give another listing.
_MAX_AGE_S = 900
_RETRY_S = 10
_WAIT_S = 15
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PackState:
    pack: PackSpec
    listing: Listing | None
    error: str | None = None
    """Why its source could not be read. `listing` is then the last one, if there is any."""

    @property
    def warning(self) -> str | None:
        outcome = "is as it was last listed" if self.listing else "is left out"
        return self.error and f"The pack {quoted(self.pack.name)} {outcome}. {self.error}"


@dataclass(frozen=True)
class _Source:
    service: McpServer | Connection
    document: str | Path | None
    key: str
    """A hash of the settings. A listing that was made under others is never used."""
    version: str
    """A hash of the document, if it is a file. Any other source is asked again after a time."""


class PackListings:
    def __init__(self) -> None:
        self._caches: dict[tuple[Any, ...], _CachedListing] = {}

    async def current(
        self, packs: Sequence[PackSpec], env: settings.Environment
    ) -> list[PackState]:
        """Return the listings for a request. Wait, briefly, only for a new or edited source."""
        caches = self._caches_of(packs, env)
        return await asyncio.gather(
            *(c.current(p, env) for p, c in zip(packs, caches, strict=True))
        )

    async def load(
        self, packs: Sequence[PackSpec], env: settings.Environment, refresh: bool
    ) -> list[PackState]:
        """Return the listings for a command. Wait for each source that has to be asked."""
        pairs = zip(packs, self._caches_of(packs, env), strict=True)
        return await asyncio.gather(*(cache.load(pack, env, refresh) for pack, cache in pairs))

    async def stored(self, packs: Sequence[PackSpec], env: settings.Environment) -> list[PackState]:
        """Return the packs as they were last listed, without asking any source."""
        pairs = zip(packs, self._caches_of(packs, env), strict=True)
        return [await cache.stored(pack, env) for pack, cache in pairs]

    def _caches_of(
        self, packs: Sequence[PackSpec], env: settings.Environment
    ) -> list["_CachedListing"]:
        names = [(settings.config_dir(env), p.mcp, p.openapi, p.connection) for p in packs]
        self._caches = {name: self._caches.get(name) or _CachedListing(name, env) for name in names}
        return [self._caches[name] for name in names]


class _CachedListing:
    """One source's latest listing, and the attempt to replace it."""

    def __init__(self, name: tuple[Any, ...], env: settings.Environment) -> None:
        self._path = cache_dir() / "packs" / f"{_digest([settings.home_dir(env), *name])}.json"
        self._file_id: object = None
        self._source: _Source | None = None
        self._listing: Listing | None = None
        self._version, self._content, self._listed_at = "", "", 0.0
        self._error: str | None = None
        self._task: asyncio.Task[None] | None = None
        self._retry_at = self._wait_until = 0.0
        self._lock = asyncio.Lock()

    async def current(self, pack: PackSpec, env: settings.Environment) -> PackState:
        try:
            source = await self._update(pack, env)
        except CerebrumError as error:
            return PackState(pack, None, error.message)
        is_old = not source.version and time.time() - self._listed_at > _MAX_AGE_S
        if (is_old or self._is_missing(source)) and time.monotonic() >= self._retry_at:
            self._start(pack, source, env)
        if self._task and self._is_missing(source):
            await asyncio.wait([self._task], timeout=max(self._wait_until - time.monotonic(), 0))
        waiting = "Its source is still being read." if self._is_missing(source) else None
        return PackState(pack, self._listing, self._error or waiting)

    async def load(self, pack: PackSpec, env: settings.Environment, refresh: bool) -> PackState:
        try:
            source = await self._update(pack, env)
        except CerebrumError as error:
            return PackState(pack, None, error.message)
        if self._is_missing(source) or (refresh and not source.version):
            await self._start(pack, source, env)
        return PackState(pack, self._listing, self._error)

    async def stored(self, pack: PackSpec, env: settings.Environment) -> PackState:
        with suppress(CerebrumError):
            await self._update(pack, env)
        return PackState(pack, self._listing)

    def _is_missing(self, source: _Source) -> bool:
        return self._listing is None or self._version != source.version

    async def _update(self, pack: PackSpec, env: settings.Environment) -> _Source:
        """Notice a change of the settings or the document, and a listing by another process."""
        async with self._lock:
            source = await asyncio.to_thread(_find_source, pack, env)
            if source != self._source:
                if self._task:
                    self._task.cancel()
                if self._source and self._source.key != source.key:
                    self._listing = None
                self._source, self._task, self._error, self._file_id = source, None, None, None
                self._retry_at, self._wait_until = 0, time.monotonic() + _WAIT_S
            # A missing or damaged file only means that the source is asked.
            with suppress(OSError, ValueError, TypeError, KeyError):
                stat = self._path.stat()
                if self._file_id != (file_id := (stat.st_ino, stat.st_mtime_ns)):
                    self._file_id = file_id
                    stored = await asyncio.to_thread(lambda: json.loads(self._path.read_bytes()))
                    if stored["key"] == source.key:
                        self._accept(stored)
            return source

    def _accept(self, stored: dict[str, Any]) -> None:
        # An unchanged listing stays the same object, so that the registry is not rebuilt.
        if self._listing is None or self._content != stored["content"]:
            operations = [PackOperation(**fields) for fields in stored["operations"]]
            self._listing = Listing(operations, stored["base_path"])
        self._version, self._content = stored["version"], stored["content"]
        self._listed_at, self._error = stored["listed_at"], None

    def _start(
        self, pack: PackSpec, source: _Source, env: settings.Environment
    ) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._ask(pack, source, env), context=Context())
        return self._task

    async def _ask(self, pack: PackSpec, source: _Source, env: settings.Environment) -> None:
        try:
            listing = await _list(pack, source, env)
            self._accept(await asyncio.to_thread(self._store, source, listing))
        except Exception as error:  # No source, however odd, may stop routing.
            if not isinstance(error, CerebrumError):
                _log.exception("The pack %s could not be listed", pack.name)
            reason = error.message if isinstance(error, CerebrumError) else repr(error)
            self._error = secrets.redact_error(reason)
            self._retry_at = time.monotonic() + _RETRY_S

    def _store(self, source: _Source, listing: Listing) -> dict[str, Any]:
        operations = [secrets.redact_data(clean(vars(each))) for each in listing.operations]
        stored: dict[str, Any] = {"operations": operations, "base_path": listing.base_path}
        stored |= {"content": _digest(stored), "key": source.key, "version": source.version}
        stored["listed_at"] = time.time()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._path.parent, delete=False) as file:
                file.write(json.dumps(stored))
            Path(file.name).replace(self._path)
        except OSError as error:
            _log.warning("A pack's listing is kept in memory only: %s", error)
        return stored


async def _list(pack: PackSpec, source: _Source, env: settings.Environment) -> Listing:
    # In a thread, as these imports would stall the worker's event loop.
    slow = ["cerebrum.brain.packs.sources", *["cerebrum.tools.mcp.connection"] * bool(pack.mcp)]
    await asyncio.to_thread(lambda: list(map(importlib.import_module, slow)))
    from cerebrum.brain.packs import sources

    if isinstance(source.service, McpServer):
        return await sources.list_server(pack.name, source.service, settings.config_dir(env))
    return await sources.list_document(source.document or "", source.service)


def _find_source(pack: PackSpec, env: settings.Environment) -> _Source:
    service = find_server(pack.mcp, env) if pack.mcp else find_connection(pack.name, env)
    document = _locate(pack.openapi, env) if pack.openapi else None
    version = ""
    if isinstance(document, Path):
        if not files.is_file(document):
            raise InputError(ErrorCode.INVALID_CONFIG, f"There is no file {document}.")
        try:
            version = _file_digest(document, stamp(document) or object())
        except OSError as error:
            message = f"Cannot read {document}: {error.strerror}."
            raise InputError(ErrorCode.INVALID_CONFIG, message) from None
    return _Source(service, document, _digest([_FORMAT, service.model_dump(), document]), version)


def _locate(written: str, env: settings.Environment) -> str | Path:
    for name in sorted(env_references.referenced([written])):
        if not env.get(name, "").strip():
            message = f"capabilities.yaml needs {name}: export it."
            raise InputError(ErrorCode.INVALID_CONFIG, message)
    address = env_references.fill(written, env)
    if not address.startswith(("http://", "https://")):
        return settings.config_dir(env) / os.path.expanduser(address)  # noqa: PTH111 (never raises)
    for value in Connection.model_construct(url=written).secret_values(env):
        secrets.register(value)
    return address


@lru_cache(maxsize=64)
def _file_digest(path: Path, _stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, default=str).encode()).hexdigest()[:32]
