"""The ports of Cerebrum's own services, which project code must not reach."""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from cerebrum.settings import Environment

# Each variable that holds an address, and the port that it means if it names none.
_SERVICES = {
    "TEMPORAL_ADDRESS": 7233,
    "DATABASE_URL": 5432,
    "REDIS_URL": 6379,
    "QDRANT_URL": 6333,
    "CEREBRUM_EMBEDDED_OLLAMA": 11434,
}
# A port is closed for every host at once, and dependencies are downloaded over these.
_WEB = {80, 443}


def of_services(env: Environment) -> list[int]:
    named = {name: _port(env[name]) or usual for name, usual in _SERVICES.items() if name in env}
    ports = set(named.values())
    if temporal := named.get("TEMPORAL_ADDRESS"):
        ports |= _beside(temporal)
    return sorted(ports - _WEB)


def _port(address: str) -> int | None:
    with suppress(ValueError):
        return urlsplit(address if "://" in address else f"//{address}").port
    return None


def _beside(port: int) -> set[int]:
    """All that the same process listens on: Temporal also takes signals through its web page, its
    HTTP API and inner services, whose ports it picks at random."""
    with suppress(psutil.Error, OSError):
        sockets = psutil.net_connections("tcp")
        listening = [(s.pid, s.laddr.port) for s in sockets if s.laddr and s.status == "LISTEN"]
        owners = {pid for pid, number in listening if pid and number == port}
        return {number for pid, number in listening if pid in owners}
    return set()
