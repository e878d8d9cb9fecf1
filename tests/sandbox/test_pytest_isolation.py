"""A project's pytest loads the project's plugins, and not the worker's."""

import pytest

from cerebrum.sandbox.shell import Shell
from tests.support.files import write_files

PROJECT = {
    "pytest.ini": "[pytest]\nfilterwarnings = error\n",
    "conftest.py": "def pytest_report_header(): return 'own conftest'",
    "test_a.py": "def test_a(): pass",
    "libs/mine.py": "",
    "libs/mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
    "libs/mine-1.dist-info/entry_points.txt": "[pytest11]\nxdist = mine\n",
}


@pytest.mark.parametrize(
    ("sandboxed", "manifest", "expected"),
    [
        (True, {"pyproject.toml": "[tool.hypothesis]\n# anyio"}, ["mine"]),
        (False, {"requirements-dev.txt": "pytest_timeout>=2"}, ["mine", "timeout"]),
        (True, {"pyproject.toml": "[project]\ndependencies = ['starlette']"}, ["anyio", "mine"]),
    ],
)
async def test_only_the_projects_plugins_load(tmp_path, sandboxed, manifest, expected):
    write_files(tmp_path, PROJECT | manifest)

    ran = await Shell(tmp_path, sandboxed=sandboxed).run("PYTHONPATH=libs python -m pytest")

    assert ran.status == 0 and "own conftest" in ran.output, ran.output
    plugins = ran.output.partition("plugins: ")[2].partition("\n")[0].split(", ")
    assert sorted(plugin.partition("-")[0] for plugin in plugins) == expected
