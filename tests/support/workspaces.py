"""Workspaces for tests."""

from cerebrum.payloads.job import Project
from cerebrum.payloads.state.job import JobRef
from tests.support.engine import unique
from tests.support.files import write_files


def contents(folder):
    """Map each path under a folder to its bytes and mode, link target, or None for a folder."""

    def describe(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode)

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def job_ref(tenant="default"):
    name = unique("j")
    return JobRef(job_id=name, scenario_id="s", tenant=tenant, root_id=name, root_run=unique())


async def open_workspace(workspaces, tenant="default", **project):
    given = Project(**{name: str(value) for name, value in project.items()})
    return await workspaces.open(job_ref(tenant), given)


async def commit_files(workspaces, workspace, files):
    async with workspaces.checkout(workspace) as checkout:
        write_files(checkout.path, files)
        return (await checkout.save("Change"))[0]


async def checkout_contents(workspaces, workspace):
    async with workspaces.checkout(workspace) as checkout:
        return contents(checkout.path)
