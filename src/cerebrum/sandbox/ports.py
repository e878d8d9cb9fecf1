"""The ports of Cerebrum's own services, which project code must not reach."""

from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from cerebrum.settings import Environment

# Each variable that holds a service's address, and the service's default port.
_SERVICES = {
    "TEMPORAL_ADDRESS": 7233,
    "DATABASE_URL": 5432,
    "REDIS_URL": 6379,
    "QDRANT_URL": 6333,
    "CEREBRUM_EMBEDDED_OLLAMA": 11434,
}
# Never blocked: a block applies to every host, and dependencies are downloaded over these.
_WEB_PORTS = {80, 443}


def service_ports(env: Environment) -> list[int]:
    ports: set[int] = set()
    for name in _SERVICES.keys() & env.keys():
        ports.add(port := _parse_port(env[name]) or _SERVICES[name])
        if name == "TEMPORAL_ADDRESS":
            ports |= _sibling_ports(port)
    return sorted(ports - _WEB_PORTS)


def _parse_port(address: str) -> int | None:
    with suppress(ValueError):
        return urlsplit(address if "://" in address else f"//{address}").port
    return None


def _sibling_ports(port: int) -> set[int]:
    """Return every port of the process that listens on `port`.

    Temporal also accepts signals through its Web UI, HTTP API and internal services.
    """
    with suppress(psutil.Error, OSError):
        sockets = psutil.net_connections("tcp")
        listening = [(s.pid, s.laddr.port) for s in sockets if s.laddr and s.status == "LISTEN"]
        owners = {pid for pid, number in listening if pid and number == port}
        return {number for pid, number in listening if pid in owners}
    return set()
