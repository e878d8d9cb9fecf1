"""The registry in use: capabilities.yaml, with the team's flows and the packs that it names."""

import asyncio
from collections.abc import Awaitable, Callable

from cerebrum import settings
from cerebrum.brain.packs.listings import PackListings
from cerebrum.brain.registry.file import RegistryFile, parse_registry, read_registry, registry_path
from cerebrum.brain.registry.file_stamps import stamp
from cerebrum.brain.registry.flows import FlowIndex, Flows
from cerebrum.brain.registry.merging import MergedRegistry, merge
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec.capabilities import CapabilityRegistry
from cerebrum.spec.problems import InvalidFile
from cerebrum.util.text import clip

FetchContent = Callable[[str], Awaitable[bytes | None]]

_MAX_WARNINGS = 5


def load_registry(env: settings.Environment) -> CapabilityRegistry:
    return load_merged(env).registry


def load_merged(env: settings.Environment, *, refresh: bool = False) -> MergedRegistry:
    """Read everything once, for a command. `refresh` asks each pack's server again."""
    file = read_registry(registry_path(env))
    packs = asyncio.run(PackListings().load(file.packs, env, refresh)) if file.packs else []
    merged = merge(file, FlowIndex().read(settings.scenarios_dir(env)), packs)
    if merged.unmatched:
        raise InvalidFile(ErrorCode.INVALID_CONFIG, merged.unmatched)
    return merged


class CurrentRegistry:
    """The current registry. After a bad edit of the file, its last valid version is used."""

    def __init__(self) -> None:
        self.last_good: RegistryFile | None = None
        self.error: InputError | None = None
        """Why the file was invalid when it was last read."""
        self._stamp: object = None
        self._flows, self._packs = FlowIndex(), PackListings()
        self._merged: MergedRegistry | None = None
        self._lock = asyncio.Lock()

    @property
    def warnings(self) -> list[str]:
        """Why flows, packs or entries were left out when it was last read."""
        reasons = [*self._merged.outages, *self._merged.unmatched] if self._merged else []
        return [clip(str(reason), 500) for reason in reasons[:_MAX_WARNINGS]]

    async def read(self, stored: FetchContent | None = None) -> CapabilityRegistry:
        """Return the registry. It is the same object until a capability changes."""
        file, env = await self.read_file(stored), settings.environment()
        packs = await self._packs.current(file.packs, env)
        async with self._lock:
            folder, old = settings.scenarios_dir(env), self._merged
            flows = await asyncio.to_thread(self._flows.read, folder) if folder else Flows()
            if old and (old.file, old.flows, old.packs) == (file, flows, packs):
                return old.registry
            self._merged = await asyncio.to_thread(merge, file, flows, packs)
            return self._merged.registry

    async def read_file(self, stored: FetchContent | None = None) -> RegistryFile:
        """Read only the file. `stored` fetches a path's last valid content, if none is known."""
        path = registry_path(settings.environment())
        async with self._lock:
            now = stamp(path)
            if self.last_good and now and now == self._stamp:
                return self.last_good
            self._stamp = None
            try:
                self.last_good = await asyncio.to_thread(read_registry, path)
                self._stamp, self.error = now, None
            except InputError as error:
                self.error = error
                if not (self.last_good and self.last_good.document.file == str(path)):
                    if not (content := stored and await stored(str(path))):
                        raise
                    self.last_good = await asyncio.to_thread(parse_registry, path, content)
            return self.last_good
