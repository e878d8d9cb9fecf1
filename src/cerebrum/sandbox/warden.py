"""The process that runs one command, holds it to its limits, and ends all that it started.

It reads its orders as a line of JSON, passes the command's output through, and reports on standard
error. It is a process of its own so that it still does this after the worker has been killed,
which it learns from the end of its input. It imports nothing of ours, to start quickly.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_POLL_S = 0.2
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_LANDLOCK_CREATE_RULESET = 444
_LANDLOCK_ADD_RULE = 445
_LANDLOCK_RESTRICT_SELF = 446
_PORT_RULE = 2
_CONNECT_TCP = 2


class Orders(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    scratch: str
    timeout_s: float
    memory_bytes: int
    file_bytes: int
    processes: int
    closed_ports: list[int] | None = None
    """None unless a sandbox shares the host's network."""


def remove_tree(folder: str) -> None:
    """Also where a command took its own permissions away. No link is followed."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        subprocess.run(["/bin/chmod", "-R", "u+rwx", folder], capture_output=True, check=False)
        shutil.rmtree(folder, ignore_errors=True)


def _restrict(orders: Orders) -> None:
    for kind, most in ((resource.RLIMIT_FSIZE, orders.file_bytes), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))
    if sys.platform == "linux":
        libc = ctypes.CDLL(None, use_errno=True)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that a daemon stays ours to end
        if orders.closed_ports is not None:
            _fence_network(libc, orders.closed_ports)


def _fence_network(libc: ctypes.CDLL, closed_ports: list[int]) -> None:
    """Close these TCP ports (from Linux 6.7) and the host's abstract sockets (from 6.12)."""
    version = libc.syscall(_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 4:
        return
    limited = (ctypes.c_uint64 * 3)(0, _CONNECT_TCP if closed_ports else 0, version >= 6)
    if not any(limited):
        return
    ruleset = _checked(libc.syscall(_LANDLOCK_CREATE_RULESET, limited, ctypes.c_size_t(24), 0))
    rule = (ctypes.c_uint64 * 2)(_CONNECT_TCP, 0)
    # Landlock can only allow, and one port at a time.
    for port in set(range(2**16)).difference(closed_ports) if closed_ports else ():
        rule[1] = port
        libc.syscall(_LANDLOCK_ADD_RULE, ruleset, _PORT_RULE, rule, 0)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _checked(libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(f"Landlock refused: {os.strerror(ctypes.get_errno())}")
    return result


def _memory(processes: list[psutil.Process], exact: bool) -> int:
    """What is in use. An address-space limit would stop Node and JVMs, which reserve far more."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            used = process.memory_info().rss
            with suppress(psutil.Error, AttributeError):
                used = process.memory_full_info().pss if exact else used
            total += used
    return total


def _limit_passed(orders: Orders, deadline: float) -> str | None:
    if time.monotonic() > deadline:
        return f"the time limit of {orders.timeout_s:g} seconds"
    started = psutil.Process().children(recursive=True)
    if len(started) > orders.processes:
        return f"the limit of {orders.processes:,} processes"
    if all(_memory(started, exact) > orders.memory_bytes for exact in (False, True)):
        return f"the memory limit of {orders.memory_bytes >> 20:,} MiB"
    return None


def _watch(command: int, orders: Orders) -> int | str:
    """The exit status, or the limit that was passed."""
    deadline = time.monotonic() + orders.timeout_s
    ended, announce = os.pipe()

    def reap() -> None:
        with suppress(ChildProcessError):  # `_end_all` was first
            while (child := os.wait())[0] != command:
                pass
            os.write(announce, b"%d" % os.waitstatus_to_exitcode(child[1]))

    threading.Thread(target=reap, daemon=True).start()
    while not (ready := select.select([ended, 0], [], [], _POLL_S)[0]):
        if limit := _limit_passed(orders, deadline):
            return limit
    if ended not in ready:
        return "the worker's request"
    status = int(os.read(ended, 16))
    status = status if status >= 0 else 128 - status
    if status == 128 + signal.SIGXFSZ:
        return f"the file size limit of {orders.file_bytes >> 20:,} MiB"
    return status


def _end_all(group: int) -> None:
    while True:
        started = psutil.Process().children(recursive=True)
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
        for process in started:
            with suppress(psutil.Error):
                process.kill()
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.002)


def _run(orders: Orders) -> int | str:
    _restrict(orders)
    try:
        command = subprocess.Popen(
            orders.argv,
            env=orders.env,
            cwd=orders.cwd,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        print(f"The command could not be started: {error}", flush=True)
        return 126
    try:
        return _watch(command.pid, orders)
    finally:
        _end_all(command.pid)


def _main() -> None:
    orders = Orders(*json.loads(sys.stdin.buffer.readline()))
    try:
        ending = _run(orders)
    finally:
        remove_tree(orders.scratch)
    print(json.dumps(ending), file=sys.stderr, flush=True)


if __name__ == "__main__":
    _main()
