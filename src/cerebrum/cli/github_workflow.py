"""The GitHub Actions workflow that `init` adds to a user's repository."""

import json
import os
import re
from pathlib import Path

STARTER_DIR = Path(__file__).with_name("starter")
_TEMPLATE = STARTER_DIR / "replay-gate.yml"
# The part before an @ may be a token, so it is not captured.
_REMOTE = re.compile(r"https://(?:[^/]*@)?([\w.:-]+/[\w./~%-]+)")


def render_workflow(folder: Path, origin: str | None) -> tuple[Path, bytes]:
    """Return the workflow's path and content."""
    resolved = Path(os.path.realpath(folder))
    # With no repository yet, a folder not named "scenarios" is taken as the project's root.
    default_root = resolved.parent if resolved.name == "scenarios" else resolved
    ancestors = (resolved, *resolved.parents)
    root = next((path for path in ancestors if os.path.lexists(path / ".git")), default_root)
    name = resolved.relative_to(root).as_posix()
    pattern = "**" if name == "." else re.sub(r"([*?+\[\]!])", r"\\\1", name) + "/**"
    # Never installed by name, because someone else may own that name on PyPI.
    package = "${{ vars.CEREBRUM_PACKAGE" + (f" || '{origin}'" if origin else "") + " }}"
    values = {"PATHS": json.dumps(pattern), "FOLDER": json.dumps(f"./{name}"), "PACKAGE": package}
    text = re.sub(r"__([A-Z]+)__", lambda match: values[match[1]], _TEMPLATE.read_text())
    return Path(os.path.relpath(root / ".github" / "workflows" / _TEMPLATE.name)), text.encode()


def installed_from() -> str | None:
    """Return the git URL and commit of this installation, if a CI runner could reach them."""
    from importlib.metadata import distribution

    direct_url = json.loads(distribution("cerebrum-flows").read_text("direct_url.json") or "{}")
    vcs, remote = direct_url.get("vcs_info", {}), _REMOTE.fullmatch(direct_url.get("url", ""))
    if vcs.get("vcs") == "git" and remote and "subdirectory" not in direct_url:
        return f"git+https://{remote[1]}@{vcs['commit_id']}"
    return None
