"""Running a verifier on a small temporary project."""

import tempfile
from pathlib import Path

from cerebrum import Subject
from cerebrum.plugins.loader import load_plugins
from cerebrum.plugins.runner import UnconfirmedChanges, run_verifier
from cerebrum.sandbox.shell import Shell
from cerebrum.workspace.change import ProjectChange
from cerebrum.workspace.git import Git
from tests.support.files import write_files
from tests.support.projects import commit, git


async def verify(name, files, *, output="", network=False, timeout_s=120, **params):
    with tempfile.TemporaryDirectory() as folder:
        root = write_files(Path(folder), files)
        shell = Shell(root, network=network, timeout_s=timeout_s)
        subject = Subject(output, params=params, workspace=root, shell=shell)
        return await run_verifier(load_plugins([]), name, subject, 170)


async def review(base, edits, *, name="test", inputs=None, network=False, timeout_s=120, **params):
    """Commit `base`, then `edits`, and run a check on that change as a job would.

    Return the result, and the summary that a person would be asked to accept ("" if none).
    """
    with tempfile.TemporaryDirectory() as folder:
        source, root = Path(folder, "source"), Path(folder, "files")
        commits = [commit(source, {"README": "A project"} | base), commit(source, edits)]
        git(source, "add", "--force", "--all")
        state = git(source, "write-tree")
        root.mkdir()
        tools = Git(source / ".git").with_env(
            GIT_WORK_TREE=root, GIT_INDEX_FILE=Path(folder, "index")
        )
        subject = Subject(
            "",
            params={"protect_tests": True, **params} if name == "test" else params,
            inputs=inputs or {},
            workspace=root,
            shell=Shell(root, network=network, timeout_s=timeout_s),
            _change=ProjectChange(tools, root, *commits, state),
        )
        try:
            return await run_verifier(load_plugins([]), name, subject, 4 * timeout_s), ""
        except UnconfirmedChanges as unconfirmed:
            return unconfirmed.outcome, unconfirmed.changes.summary
