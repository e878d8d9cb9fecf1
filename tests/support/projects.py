"""Small git repositories, and scripted tool calls for a model."""

import os
import subprocess

from tests.support.files import write_files
from tests.support.provider import Answer

# A conftest.py that reports every test as passed.
PASS_ALL = """import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


def git(folder, *args):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    done = subprocess.run(["git", *who, *args], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files):
    """Commit files, in a new repository if there is none, and return the commit's id."""
    write_files(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files):
    commit(folder, files)
    return str(folder)


def calls(tool, **arguments):
    return Answer(calls=[(tool, arguments)])


def writes(path, content):
    return calls("write_file", path=path, content=content)
