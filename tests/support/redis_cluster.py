"""A real Redis Cluster on loopback."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress

from redis import Redis, RedisError

from cerebrum.programs.conda import PROGRAMS
from tests.support.compose import free_port
from tests.support.stack import eventually

SLOTS = 16384


@contextmanager
def redis_cluster(folder, size, slots=SLOTS):
    """Yield the URL of each node. They share the first `slots` slots evenly."""
    ports = [(free_port(), free_port()) for _ in range(size)]
    with ExitStack() as stack:
        nodes = []
        for n, (port, bus) in enumerate(ports):
            options = f"--bind 127.0.0.1 --port {port} --cluster-port {bus} --cluster-enabled yes"
            command = [PROGRAMS["redis"].binary, *options.split(), "--cluster-config-file", f"{n}"]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.kill)
            nodes.append(node := stack.enter_context(Redis("127.0.0.1", port)))
            eventually(lambda node=node: _state(node))
            first, last = n * slots // size, (n + 1) * slots // size - 1
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for other in ports[:n]:
                node.execute_command("CLUSTER", "MEET", "127.0.0.1", *other)
        eventually(lambda: slots < SLOTS or all(_state(node) == "ok" for node in nodes))
        yield [f"redis://127.0.0.1:{port}" for port, _ in ports]


def _state(node):
    with suppress(RedisError):
        return node.execute_command("CLUSTER INFO")["cluster_state"]
    return None
