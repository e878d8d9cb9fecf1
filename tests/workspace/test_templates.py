import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workspaces import open_workspace

CHECKS = {
    "python": "python -m build --wheel --no-isolation && mypy && ruff check && pytest",
    "Web App": "npm install && npm run build && npm run typecheck && npm run lint && npm test",
}


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", CHECKS)
async def test_a_template_passes_its_own_checks_and_commits_no_output(workspaces, name):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    async with workspaces.checkout(await open_workspace(workspaces, scaffold=name)) as checkout:
        subprocess.run(CHECKS[name], shell=True, cwd=checkout.path, env=env, check=True)
        (checkout.path / "package-lock.json").unlink(missing_ok=True)
        state, _ = await checkout.save("Check")

    assert state.commit == state.base
