"""Small projects for verifiers to judge."""

import tempfile
from pathlib import Path

from cerebrum import Subject
from cerebrum.plugins.calling import run_verifier
from cerebrum.plugins.loading import load_plugins
from cerebrum.sandbox.shell import Shell
from tests.support.files import write_files


async def verify(name, files, *, output="", network=False, timeout_s=120, **params):
    with tempfile.TemporaryDirectory() as folder:
        root = write_files(Path(folder), files)
        shell = Shell(root, network=network, timeout_s=timeout_s)
        subject = Subject(output, params=params, workspace=root, shell=shell)
        return await run_verifier(load_plugins([]), name, subject, 170)
