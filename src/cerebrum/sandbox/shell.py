"""Running a command on a checked-out workspace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cerebrum import limits


@dataclass(frozen=True)
class Ran:
    status: int | None
    """None if it was stopped at a limit, which `output` then names."""
    output: str
    """Standard output and error together, cut in the middle with a note if long."""


@dataclass(frozen=True)
class Shell:
    root: Path
    network: bool = False
    sandboxed: bool = True
    timeout_s: float = limits.PLUGIN_SECONDS

    async def run(self, command: str | Sequence[str], env: Mapping[str, str] | None = None) -> Ran:
        """Text goes to `sh -c`. Cancelling the call ends the command and all that it started."""
        raise NotImplementedError


async def why_no_sandbox() -> str | None:
    """None if this machine can sandbox a command."""
    raise NotImplementedError
