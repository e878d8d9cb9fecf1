"""A cache of installed dependencies, shared by all projects that declare the same ones."""

import asyncio
import hashlib
import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cerebrum.programs.conda import cache_dir
from cerebrum.sandbox import mirrors
from cerebrum.sandbox.limited_runner import remove_tree
from cerebrum.sandbox.shell import Ran, Shell
from cerebrum.util.locks import try_lock

_MAX_AGE_S = 7 * 24 * 3600


async def install(shell: Shell, command: str, manifests: Mapping[str, str]) -> Path | Ran:
    """Return a folder in which `command` was run on just these files, or the failed result.

    Tenants can share the folder: the install saw only what the cache key covers, and it is never
    mounted writable.
    """
    entry = cache_dir() / "dependencies" / _cache_key(shell, command, manifests)
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("ab") as lock:
        while not try_lock(lock):
            await asyncio.sleep(0.1)
        if entry.exists():
            return entry
        await asyncio.to_thread(_prune, entry.parent)
        staging = entry.with_suffix(".partial")
        await asyncio.to_thread(remove_tree, str(staging))
        staging.mkdir()
        try:
            for name, text in manifests.items():
                (staging / name).write_bytes(text.encode(errors="replace"))
            result = await replace(shell, root=staging, packages=None).run(command)
            if result.status != 0:
                return result
            os.utime(staging)
            return staging.rename(entry)
        finally:
            remove_tree(str(staging))


def _cache_key(shell: Shell, command: str, manifests: Mapping[str, str]) -> str:
    node = shutil.which("node")
    toolchain = [sys.version, platform.machine(), node and Path(node).stat().st_mtime]
    week = time.time() // _MAX_AGE_S  # so that an open version range is resolved again
    inputs = [command, manifests, shell.sandboxed, mirrors.variables(os.environ), toolchain, week]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _prune(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 2 * _MAX_AGE_S:
                remove_tree(str(path)) if path.is_dir() else path.unlink()
