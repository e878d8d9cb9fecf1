"""A home's saved ports and passwords, and the service addresses built from them."""

import json
import secrets
import socket
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Self

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.settings import Environment
from cerebrum.stack.home import Home, read_json, write_private

LOOPBACK = "127.0.0.1"

# Each embedded server, and the variable that replaces it.
SERVERS = {"temporal": "TEMPORAL_ADDRESS", "postgres": "DATABASE_URL", "redis": "REDIS_URL"}

# Each port, and the processes that hold it.
_LISTENERS = {
    "temporal": {"temporal"},
    "temporal_ui": {"temporal"},
    "temporal_http": {"temporal"},
    "postgres": {"postgres"},
    "redis": {"redis"},
    "ollama_door": {"supervisor"},  # the Ollama proxy; endpoints.json stores this name
    "ollama": {"ollama"},
    "api": {"api", "supervisor"},
}
# Below the ephemeral range, so that no outgoing connection takes a port during a restart.
_PORTS = range(20_000, 32_000)


@dataclass(frozen=True)
class Endpoints:
    ports: dict[str, int]
    postgres_password: str
    redis_password: str

    @classmethod
    def generate(cls) -> Self:
        return cls({}, secrets.token_hex(24), secrets.token_hex(24))

    @classmethod
    def load(cls, home: Home) -> Self | None:
        try:
            return cls(**read_json(home.endpoints_file))
        except TypeError:
            return None

    def save(self, home: Home) -> None:
        write_private(home.endpoints_file, json.dumps(asdict(self), indent=2))

    def with_free_ports(self, alive: Collection[str] = ()) -> Self:
        """Replace each port that is neither free nor held by one of our `alive` processes."""
        ports = dict(self.ports)
        for name, listeners in _LISTENERS.items():
            if name not in ports or not (listeners.intersection(alive) or _is_free(ports[name])):
                ports[name] = _free_port(taken=ports.values())
        return replace(self, ports=ports)

    def address(self, port_name: str) -> str:
        return f"{LOOPBACK}:{self.ports[port_name]}"

    def variables(self) -> dict[str, str]:
        postgres = f"cerebrum:{self.postgres_password}@{self.address('postgres')}"
        return {
            "TEMPORAL_ADDRESS": self.address("temporal"),
            "DATABASE_URL": f"postgresql://{postgres}/postgres",
            "REDIS_URL": f"redis://default:{self.redis_password}@{self.address('redis')}/0",
            "CEREBRUM_EMBEDDED_OLLAMA": f"http://{self.address('ollama_door')}",
        }


def embedded_servers(env: Environment) -> list[str]:
    """Return the servers that no variable replaces with an external one."""
    return [server for server, variable in SERVERS.items() if not env.get(variable)]


def _free_port(taken: Collection[int]) -> int:
    for _ in range(1_000):
        port = secrets.choice(_PORTS)
        if port not in taken and _is_free(port):
            return port
    raise CerebrumError(
        ErrorCode.STACK_FAILED, f"No port on {LOOPBACK} from {_PORTS[0]} to {_PORTS[-1]} is free."
    )


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
