"""Repositories and workspaces for tests."""

import os
import subprocess

from cerebrum.payloads.job import Project
from cerebrum.payloads.state import JobRef
from tests.support.engine import unique


def git(folder, *args):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    done = subprocess.run(["git", *who, *args], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    """A file given as None is deleted."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (folder / name).unlink()
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def commit(folder, files):
    """Commit files, in a new repository if there is none, and give the commit."""
    write(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


def contents(folder):
    """All that is under a folder: bytes and mode, a link's target, or None for a folder."""

    def about(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode)

    return {str(path.relative_to(folder)): about(path) for path in folder.rglob("*")}


def job_ref(tenant="default"):
    name = unique("j")
    return JobRef(job_id=name, scenario_id="s", tenant=tenant, root_id=name, root_run=unique())


async def opened(workspaces, tenant="default", **project):
    given = Project(**{name: str(value) for name, value in project.items()})
    return await workspaces.open(job_ref(tenant), given)


async def changed(workspaces, workspace, files):
    async with workspaces.checkout(workspace) as checkout:
        write(checkout.path, files)
        return (await checkout.save("Change"))[0]


async def held_in(workspaces, workspace):
    async with workspaces.checkout(workspace) as checkout:
        return contents(checkout.path)
