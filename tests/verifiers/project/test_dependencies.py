"""Installing a project's dependencies, from a mirror on loopback."""

import asyncio
import io
import json
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cerebrum.errors import CerebrumError
from cerebrum.sandbox import dependency_cache
from cerebrum.sandbox.shell import Shell
from cerebrum.verifiers.project import python_checks
from cerebrum.verifiers.project.python_manifests import requirements
from cerebrum.verifiers.project.tree import CodeProject, read_inside
from tests.support.files import write_files
from tests.support.verifier_runs import verify

WHEEL = "acme-1.0-py3-none-any.whl"
NODE_TEST = "require('assert').equal(require('acme'), 42)"


def python_project(dependency):
    test = "import acme\ndef test_it(): assert acme.answer == 42"
    return {"requirements.txt": dependency, "test_a.py": test}


def node_project(dependency):
    return {"package.json": json.dumps({"dependencies": {dependency: "1"}}), "test.js": NODE_TEST}


def packages(url):
    wheel, tarball = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("acme.py", "answer = 42")
        info = "acme-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    about = {"name": "acme", "version": "1.0.0"}
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for name, text in (("package.json", json.dumps(about)), ("index.js", "module.exports=42")):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": about | {"dist": {"tarball": f"{url}/acme.tgz"}}}
    return {
        "/simple/acme/": f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(),
        f"/{WHEEL}": wheel.getvalue(),
        "/acme": json.dumps({"name": "acme", "versions": versions}).encode(),
        "/acme.tgz": tarball.getvalue(),
    }


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The paths that the mirror was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = served.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        served = packages(url)
        monkeypatch.setattr(dependency_cache, "cache_dir", lambda: tmp_path / "cache")
        for name, value in (("INDEX_URL", f"{url}/simple"), ("EXTRA_INDEX_URL", "")):
            monkeypatch.setenv(f"PIP_{name}", value)
        monkeypatch.setenv("npm_config_registry", url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked
        server.shutdown()


@pytest.mark.parametrize(
    ("project", "download"),
    [
        pytest.param(python_project, f"/{WHEEL}", marks=pytest.mark.slow),
        (node_project, "/acme.tgz"),
    ],
)
async def test_parallel_verifiers_share_one_install(mirror, project, download):
    results = await asyncio.gather(*(verify("test", project("acme"), network=True) for _ in "ab"))

    assert all(result.passed for result in results)
    assert mirror.count(download) == 1


@pytest.mark.slow
@pytest.mark.parametrize("project", [python_project, node_project])
async def test_a_dependency_that_does_not_exist_is_the_projects_fault(mirror, project):
    result = await verify("build", project("absent"), network=True)

    assert not result.passed and "cannot be installed" in result.message


@pytest.mark.slow
async def test_a_mirror_that_is_down_is_not_the_projects_fault(mirror, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(CerebrumError, match="could not download"):
            await verify("test", python_project("acme"), network=True)


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["", "python -m venv .venv && . .venv/bin/activate &&"])
async def test_a_command_can_install_a_package(mirror, tmp_path, setup):
    script = f"{setup} pip install -q acme && python -c 'import acme; print(acme.answer)'"

    ran = await Shell(tmp_path, network=True).run(script)

    assert (ran.status, ran.output.split()[-1]) == (0, "42")


@pytest.mark.slow
async def test_without_network_a_missing_tool_is_fetched_and_nothing_of_the_projects(
    mirror, tmp_path
):
    project = CodeProject(Shell(tmp_path))

    python = await python_checks._prepare(project, ["absent"], tool="acme")

    assert python.missing == ["absent"] and not python.project.shell.network
    assert (await python.project.run("python -c 'import acme'")).status == 0
    assert not any("absent" in path for path in mirror)


async def test_project_code_cannot_change_the_shared_install(mirror, tmp_path):
    entry = await dependency_cache.install(
        Shell(tmp_path), "cp manifest made", {"manifest": "first"}
    )
    (tmp_path / "work").mkdir()

    ran = await Shell(tmp_path / "work", packages=entry).run(f"echo changed > {entry}/made")

    assert "Read-only" in ran.output and (entry / "made").read_text() == "first"


def test_every_manifest_is_read_and_the_projects_own_code_is_left_out(tmp_path):
    pyproject = """[project]
name = "Me"
dependencies = ["a>=1"]
optional-dependencies = {test = ["me[x]", "b"], gpu = ["huge"]}
[tool.poetry.dependencies]
python = "^3.11"
c = "^0.2.1"
"""
    files = {
        "pyproject.toml": pyproject,
        "requirements.txt": "-e .\r\n-r more/base.txt\r\nd==1 \\\r\n --hash=x:1".encode("utf-16"),
        "more/base.txt": "e  # why\n-r ../requirements.txt",
        "setup.py": "setup(install_requires=['f'])",
    }
    write_files(tmp_path, files)

    found = requirements(CodeProject(Shell(tmp_path)))

    assert found == ["a>=1", "b", "c>=0.2.1,==0.2.*", "e", "d==1", "f"]


def test_a_link_out_of_the_workspace_is_not_read(tmp_path):
    write_files(tmp_path, {"keys": "made-up-key", "work/real": "mine"})
    (tmp_path / "work/out").symlink_to(tmp_path / "keys")
    (tmp_path / "work/in").symlink_to("real")

    assert [read_inside(tmp_path / "work", name) for name in ("out", "in")] == [None, "mine"]
