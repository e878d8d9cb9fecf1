"""Gitea, four reference MCP servers and GitHub's OpenAPI document, installed on first use."""

import getpass
import json
import os
import socket
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import httpx2

from cerebrum.programs.conda import cache_dir
from cerebrum.util.locks import locked
from tests.support.stack import eventually

_NPM = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("filesystem", "memory")]
_PYPI = [f"mcp-server-{name}==2026.10.19" for name in ("git", "time")]
_CONDA = """
import asyncio, os, rattler, sys
async def main():
    records = await rattler.solve(
        ["conda-forge"], ["gitea 1.25.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, sys.argv[1], show_progress=False)
asyncio.run(main())
os._exit(0)
"""
_APP_INI = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _installed(name, install):
    folder = cache_dir() / "public-services" / name
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock"), lambda: None):
        if not (folder / ".installed").exists():
            install(folder)
            (folder / ".installed").touch()
    return folder


def python_servers():
    def install(folder):
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin" / "python", "-m", "pip", "install", "--no-compile", *_PYPI)

    return _installed("pypi", install) / "bin"


def node_servers():
    def install(folder):
        _run("npm", "install", "--no-audit", "--ignore-scripts", "--prefix", folder, *_NPM)

    return _installed("npm", install) / "node_modules" / ".bin"


def mcp_servers(folder):
    """Return the entries for tools.yaml. The servers keep their data in `folder`."""
    python, node = python_servers(), node_servers()
    return {
        "files": {"command": str(node / "mcp-server-filesystem"), "args": [str(folder)]},
        "memory": {
            "command": str(node / "mcp-server-memory"),
            "env": {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")},
        },
        "git": {"command": str(python / "mcp-server-git")},
        "time": {"command": str(python / "mcp-server-time")},
    }


def github_document():
    def install(folder):
        archive = (
            folder / _run("npm", "pack", "--silent", "@octokit/openapi@24.0.0", cwd=folder).strip()
        )
        with tarfile.open(archive) as tar:
            content = tar.extractfile("package/generated/api.github.com.json").read()
        (folder / "github.json").write_bytes(content)
        archive.unlink()

    return _installed("github", install) / "github.json"


@contextmanager
def gitea(folder):
    """Run Gitea on loopback, and yield its address and a token of its administrator, `ada`."""
    prefix = _installed("gitea", lambda prefix: _run(sys.executable, "-c", _CONDA, prefix))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "custom" / "conf").mkdir(parents=True)
    (folder / "custom" / "conf" / "app.ini").write_text(
        _APP_INI.format(user=getpass.getuser(), port=port)
    )
    command, url = [prefix / "bin" / "gitea", "--work-path", folder], f"http://127.0.0.1:{port}"
    env = os.environ | {"HOME": str(folder), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    _run(*command, "migrate", env=env)
    user = ["--username", "ada", "--email", "ada@example.com", "--random-password", "--admin"]
    _run(*command, "admin", "user", "create", *user, "--must-change-password=false", env=env)
    scopes = ["--username", "ada", "--scopes", "all", "--raw"]
    token = _run(*command, "admin", "user", "generate-access-token", *scopes, env=env).split()[-1]
    with subprocess.Popen([*command, "web"], env=env, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: _answers(url), 120)
            yield url, token
        finally:
            server.kill()


def _answers(url):
    try:
        return httpx2.get(f"{url}/api/healthz", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def write_config(config, gitea_url, servers, **gitea_options):
    """Write tools.yaml and capabilities.yaml, with a pack for Gitea and for each server."""
    headers = {"Authorization": "token ${GITEA_TOKEN}"}
    connections = {"gitea": {"url": f"{gitea_url}/api/v1", "headers": headers}}
    document = {"openapi": f"{gitea_url}/swagger.v1.json", "connection": "gitea"}
    packs = [document | gitea_options, *({"mcp": name} for name in servers)]
    (config / "tools.yaml").write_text(
        json.dumps({"mcp_servers": servers, "connections": connections})
    )
    (config / "capabilities.yaml").write_text(json.dumps({"packs": packs}))
