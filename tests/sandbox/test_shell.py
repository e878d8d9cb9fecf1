import asyncio
import copy
import os
import re
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from cerebrum.errors import CerebrumError
from cerebrum.limits import MIB
from cerebrum.programs import conda
from cerebrum.sandbox import bubblewrap, mirrors, ports
from cerebrum.sandbox.shell import Ran, Shell, sandbox_error
from cerebrum.util import secrets
from cerebrum.util.locks import wait_until

either_way = pytest.mark.parametrize("sandboxed", [True, False])


def sleepers(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "sleep" and process.cmdline() == ["sleep", mark]:
                found.append(process)
    return found


def linux_before(*version):
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < version


def unique_seconds():
    return f"100.{uuid.uuid4().int % 10**9}"


@either_way
async def test_a_command_works_in_the_workspace_with_no_keys_input_or_home(
    tmp_path, monkeypatch, sandboxed
):
    monkeypatch.setenv("ACME_KEY", "made-up-key")
    shell = copy.deepcopy(Shell(tmp_path, sandboxed=sandboxed))

    ran = await shell.run(
        'cat; ls -A ~; pwd; echo "$ACME_KEY$A" >&2; touch made; exit 3', {"A": "b"}
    )

    assert ran == Ran(3, f"{shell.workspace}\nb\n")
    assert (tmp_path / "made").exists()


async def test_the_sandbox_has_no_capabilities_and_cannot_change_git_or_the_system(tmp_path):
    (tmp_path / ".git").mkdir()
    paths = f".git /usr /etc / /proc/sys/kernel/hostname {sys.prefix}/bin"
    script = f"grep CapEff /proc/self/status; for p in {paths}; do test -w $p && echo $p; done"

    ran = await Shell(tmp_path).run(f"{script}; ls /etc/shadow /etc/ssl/private /run /var 2>&-")

    assert ran.output.split() == ["CapEff:", "0" * 16]


async def test_a_private_folder_inside_a_readable_one_is_covered(tmp_path, monkeypatch):
    for name in ("work", "shared/home"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("shared/open", "shared/home/keys"):
        (tmp_path / name).write_text(name)
    monkeypatch.setenv("CEREBRUM_HOME", str(tmp_path / "shared/home"))
    shell = Shell(tmp_path / "work", packages=tmp_path / "shared")

    ran = await shell.run(f"cd {tmp_path}/shared; cat open home/keys 2>&-")

    assert ran.output == "shared/open"


@pytest.mark.slow
@pytest.mark.parametrize("abstract", [False, True])
async def test_a_unix_socket_of_the_host_is_out_of_reach_even_with_network(tmp_path, abstract):
    if abstract and linux_before(6, 12):
        pytest.skip("this kernel cannot hide abstract sockets")
    address = f"\0{uuid.uuid4()}" if abstract else str(tmp_path / "s")
    (tmp_path / "work").mkdir()
    code = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex({address!r}) == 0)"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        for sandboxed in (True, False):
            ran = await Shell(tmp_path / "work", True, sandboxed).run(["python", "-c", code])
            assert ran.output == f"{not sandboxed}\n"


@pytest.mark.skipif(linux_before(6, 7), reason="this kernel cannot close ports")
async def test_with_network_the_stacks_ports_are_closed_and_others_work(tmp_path, monkeypatch):
    code = (
        "import socket, sys\n"
        "own = socket.create_server(('127.0.0.1', 0))\n"
        "for port in (*sys.argv[1:], own.getsockname()[1]):\n"
        "    print(socket.socket().connect_ex(('127.0.0.1', int(port))) == 0)"
    )
    with ExitStack() as servers:
        temporal, its_page, mirror = (
            servers.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)
        )
        numbers = [str(server.getsockname()[1]) for server in (temporal, its_page, mirror)]
        # The mirror is handed to a process of its own, so it is none of this Temporal's ports.
        holder = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[mirror.fileno()])
        servers.enter_context(holder)
        mirror.close()
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{numbers[0]}")

        ran = await Shell(tmp_path, network=True).run(["python", "-c", code, *numbers])

    assert ran.output.split() == ["False", "False", "True", "True"]


def test_the_services_ports_are_read_from_their_addresses_but_the_webs_stay_open():
    env = {
        "DATABASE_URL": "postgresql://ana:pw@db.test/app",
        "REDIS_URL": "redis://:pw@[::1]:7000/0",
        "QDRANT_URL": "https://qdrant.test:443",
    }

    assert ports.service_ports(env) == [5432, 7000]


@pytest.mark.parametrize(
    ("limit", "command", "named"),
    [
        ({"timeout_s": 0.1}, "sleep 100", "time limit of 0.1 seconds"),
        ({"processes": 10}, "for i in $(seq 20); do sleep 100 & done; wait", "10 processes"),
        ({"file_bytes": MIB}, "head -c 2000000 /dev/zero > big", "file size limit of 1 MiB"),
        ({"memory_bytes": 30 * MIB}, "python -c 'x = b\"x\" * 2**26\nwhile x: pass'", "30 MiB"),
        pytest.param({}, "yes", "output limit of 256 MiB", marks=pytest.mark.slow),
    ],
)
async def test_a_limit_stops_the_command_and_is_named(tmp_path, limit, command, named):
    ran = await Shell(tmp_path, **limit).run(command)

    assert ran.status is None
    assert named in ran.output.splitlines()[-1]


async def test_long_output_keeps_both_ends_and_no_key(tmp_path):
    secrets.register("made-up-secret-value")

    ran = await Shell(tmp_path, output_bytes=100).run("echo made-up-secret-value; seq 50000")

    assert ran.output.startswith("[redacted]\n1\n") and ran.output.endswith("\n50000\n")
    assert "bytes of output left out" in ran.output and len(ran.output) < 200


@pytest.mark.parametrize(
    ("command", "status"),
    [(["no-such-program"], 127), ("echo \0", 126), ("x" * 200_000, 126), ([], 126)],
    ids=["missing", "nul", "long", "empty"],
)
async def test_a_command_that_cannot_start_says_so(tmp_path, command, status):
    ran = await Shell(tmp_path).run(command)

    assert ran.status == status and "not " in ran.output


@either_way
async def test_cancelling_ends_all_that_the_command_started(tmp_path, sandboxed):
    mark = unique_seconds()
    shell = Shell(tmp_path, sandboxed=sandboxed)
    task = asyncio.create_task(shell.run(f"(setsid sleep {mark} &); sleep {mark}"))
    assert await asyncio.to_thread(wait_until, lambda: len(sleepers(mark)) == 2, 60)

    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
    assert not sleepers(mark)


@pytest.mark.parametrize("sandboxed", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_killing_the_worker_ends_the_command_and_removes_its_files(tmp_path, sandboxed):
    mark = unique_seconds()
    code = (
        "import asyncio, pathlib; from cerebrum.sandbox.shell import Shell\n"
        f"shell = Shell(pathlib.Path({str(tmp_path)!r}), sandboxed={sandboxed})\n"
        f"asyncio.run(shell.run('(setsid sleep {mark} &); sleep {mark}'))"
    )
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=env) as worker:
        started = wait_until(lambda: len(sleepers(mark)) == 2, 60)
        worker.kill()

    assert started
    assert wait_until(lambda: not sleepers(mark) and not any(tmp_path.iterdir()), 60)


async def test_without_a_sandbox_the_reason_is_given_and_nothing_runs(tmp_path, monkeypatch):
    assert await sandbox_error() is None
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(bubblewrap, "_probes", {})
    monkeypatch.setattr(conda, "install", lambda names, say: None)
    monkeypatch.setattr(conda.Program, "binary", broken)

    assert "No permissions to create a namespace" in await sandbox_error()
    with pytest.raises(CerebrumError, match="cannot make a sandbox"):
        await Shell(tmp_path).run("touch ran")
    assert not (tmp_path / "ran").exists()


async def test_a_sandbox_that_fails_to_start_is_not_a_failed_command(tmp_path):
    with pytest.raises(CerebrumError, match="did not start"):
        await Shell(tmp_path / "gone").run("true")


def test_mirror_settings_are_passed_on_without_credentials(tmp_path):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = https://ana:s3/c@ret@py.test/simple")
    (tmp_path / "npmrc").write_text("@acme:registry=https://n.test/@acme\n//n.test/:_authToken=s3")
    env = {
        "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"),
        "NPM_CONFIG_USERCONFIG": str(tmp_path / "npmrc"),
        "HTTPS_PROXY": "ana:s3@proxy.test:3128",
        "PIP_EXTRA_INDEX_URL": "https://s3@a.test/simple https://b.test/simple?token=s3",
        "SSL_CERT_FILE": "/certs/ca.pem",
        "NPM_TOKEN": "s3",
    }

    found = mirrors.variables(env)

    assert "s3" not in str(found)
    assert found["PIP_INDEX_URL"] == "https://py.test/simple"
    assert found["PIP_EXTRA_INDEX_URL"] == "https://a.test/simple https://b.test/simple"
    assert found["npm_config_@acme:registry"] == "https://n.test/@acme"
    assert found["HTTPS_PROXY"] == "proxy.test:3128"
    assert Path("/certs/ca.pem") in mirrors.files(found)
