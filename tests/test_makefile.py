import os
import shutil
import subprocess
import sys

import pytest

from tests.support.tree import ROOT

# Stands in for Python, venv, pip and cerebrum, and records what each is asked.
FAKE_PYTHON = """#!/bin/sh
case "$(basename "$0") $*" in
  "cerebrum "*) printf '%s\\n' "$@" ;;
  "pip --version") echo "pip from $(pwd -P)/.venv/lib" ;;
  *" -m venv "*) echo venv >> calls; mkdir -p .venv/bin; cp "$0" .venv/bin/python
                 cp "$0" .venv/bin/pip ;;
  *" -m pip "*) echo pip >> calls; cp "$0" .venv/bin/cerebrum ;;
esac
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    (folder / "python").write_text(FAKE_PYTHON)
    (folder / "python").chmod(0o755)
    return folder


def make(project, *args):
    command = ["make", "PYTHON=./python", *args]
    env = {"PATH": os.environ["PATH"]}
    return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)


def calls(project):
    return (project / "calls").read_text().split()


def test_a_question_reaches_cerebrum_as_typed(project):
    question = """--is "$HOME" $(shell touch oops) `touch oops` #1 it's; fine?"""

    done = make(project, "run", f"QUESTION={question}")

    assert done.stdout.splitlines()[-4:] == ["run", "quick_qa", "--", question]
    assert not (project / "oops").exists()


def test_setup_installs_again_only_when_pyproject_changes(project):
    make(project, "setup")
    make(project, "setup")
    assert calls(project) == ["venv", "pip"]

    for stamp in project.glob(".venv/.installed-*"):
        os.utime(stamp, (0, 0))
    make(project, "setup")
    assert calls(project) == ["venv", "pip", "pip"]


@pytest.mark.parametrize("target", ["run", "setup"])
def test_the_source_is_compiled_for_a_python_that_writes_no_bytecode(project, target):
    real = f"""  *" -m compileall "*) exec '{sys.executable}' -B "$@" ;;\nesac"""
    (project / "python").write_text(FAKE_PYTHON.replace("esac", real))
    folders = {"src/cerebrum", "workflows", "activities"}
    for folder in (*folders, "src/cerebrum/workspace/templates"):
        (project / folder).mkdir(parents=True, exist_ok=True)
        (project / folder / "module.py").touch()

    assert make(project, target).returncode == 0
    assert {str(file.parents[1].relative_to(project)) for file in project.rglob("*.pyc")} == folders


def test_setup_rebuilds_a_half_built_venv(project):
    make(project, "setup")
    shutil.rmtree(project / ".venv/bin")

    assert make(project, "setup").returncode == 0
    assert calls(project) == ["venv", "pip", "venv", "pip"]


def test_a_missing_python_is_explained(project):
    done = make(project, "setup", "PYTHON=false")

    assert done.returncode != 0
    assert "needs Python 3.11 or newer" in done.stderr


@pytest.mark.parametrize(
    ("mac", "machine", "newest"),
    [
        ("", "x86_64", 14),
        ("15.1", "arm64", 14),
        ("15.1", "x86_64", 13),
        ("13.6", "arm64", 13),
        ("12.7", "x86_64", 12),
    ],
)
def test_only_a_python_that_onnxruntime_supports_is_chosen(project, mac, machine, newest):
    for minor in range(11, 16):
        pretend = (
            f"import platform, sys; sys.version_info = (3, {minor}, 0); platform.mac_ver = "
            f'lambda: ("{mac}",); platform.machine = lambda: "{machine}"; exec(sys.argv[1])'
        )
        check = f"""  *" -c "*) exec '{sys.executable}' -S -c '{pretend}' "$2" ;;\nesac"""
        (project / f"python3.{minor}").write_text(FAKE_PYTHON.replace("esac", check))
        (project / f"python3.{minor}").chmod(0o755)
    pythons = " ".join(f"./python3.{minor}" for minor in range(15, 10, -1))

    done = make(project, "setup", f"PYTHON={pythons}")

    assert f"Creating .venv with ./python3.{newest}\n" in done.stdout
