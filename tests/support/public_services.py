"""Gitea, four reference MCP servers and GitHub's OpenAPI document, installed on first use."""

import asyncio
import json
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from cerebrum.programs.conda import cache_dir
from cerebrum.util.locks import locked
from tests.support.gitea import install_gitea, running_gitea

_NPM = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("filesystem", "memory")]
_PYPI = [f"mcp-server-{name}==2026.10.19" for name in ("git", "time")]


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
    folder.mkdir(parents=True)
    with ThreadPoolExecutor() as thread:  # The caller may be in an event loop.
        binary = thread.submit(asyncio.run, install_gitea()).result()
    with running_gitea(binary, folder, admin="ada") as server:
        yield server.url, server.new_token("ada", "all")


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
