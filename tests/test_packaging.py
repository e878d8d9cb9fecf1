import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.provider import Provider
from tests.support.quick_stack import write_config
from tests.support.tree import copy_tree, tracked_files

MAPPED_FOLDERS = ("activities", "config", "scenarios", "workflows")


def build_wheel(folder):
    tree = copy_tree(folder / "tree")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, tree]
    subprocess.run(command, check=True, cwd=folder)
    return next(folder.glob("*.whl"))


def make_repository(folder):
    tree = copy_tree(folder / "tree")
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        subprocess.run(["git", *step], cwd=tree, check=True)
    return f"git+{tree.as_uri()}"


def test_the_wheel_holds_exactly_the_tracked_files_of_the_package(tmp_path):
    expected = {
        path.relative_to("src") if path.parts[0] == "src" else "cerebrum" / path
        for path in tracked_files()
        if path.parts[0] in ("src", *MAPPED_FOLDERS) and path.name not in MAPPED_FOLDERS
    }

    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        packed = {Path(name) for name in wheel.namelist() if ".dist-info/" not in name}

    assert packed == expected


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("package", [build_wheel, make_repository])
def test_an_installed_cerebrum_runs_a_job_from_another_folder(package, tmp_path, make_home):
    programs = tmp_path / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", package(tmp_path)], check=True)
    (tmp_path / "elsewhere").mkdir()

    with Provider() as provider:
        provider.on("capital", {"answer": "Paris"})
        config = write_config(tmp_path / "config", provider.url)
        home = make_home(CEREBRUM_CONFIG_DIR=config, ACME_KEY="sk-test")
        done = subprocess.run(
            [programs / "cerebrum", "run", "quick_qa", "The capital of France?", "--json"],
            cwd=tmp_path / "elsewhere",
            env=home.env,
            capture_output=True,
            text=True,
        )
        home.down()

    assert done.returncode == 0, done.stderr
    assert "Paris" in json.dumps(json.loads(done.stdout)["output"])
