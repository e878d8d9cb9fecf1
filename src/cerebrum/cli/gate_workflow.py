"""The GitHub workflow that `init` gives a user's repository."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

_TEMPLATE = Path(__file__).with_name("starter") / "replay-gate.yml"
# What comes before an @ may be a token, and is left behind.
_REMOTE = re.compile(r"https://(?:[^/]*@)?([\w.:-]+/[\w./~%-]+)")


def render(folder: Path, origin: str | None) -> tuple[Path, bytes]:
    """Where it belongs, and its content. It never installs by name: a stranger may own that."""
    inside = Path(os.path.realpath(folder))
    # With no repository yet, a folder of another name is taken to be the whole project.
    usual = inside.parent if inside.name == "scenarios" else inside
    root = next((at for at in (inside, *inside.parents) if os.path.lexists(at / ".git")), usual)
    name = inside.relative_to(root).as_posix()
    pattern = "**" if name == "." else re.sub(r"([*?+\[\]!])", r"\\\1", name) + "/**"
    package = "${{ vars.CEREBRUM_PACKAGE" + (f" || '{origin}'" if origin else "") + " }}"
    fills = {"PATHS": json.dumps(pattern), "FOLDER": json.dumps(f"./{name}"), "PACKAGE": package}
    text = re.sub(r"__([A-Z]+)__", lambda found: fills[found[1]], _TEMPLATE.read_text())
    return Path(os.path.relpath(root / ".github" / "workflows" / _TEMPLATE.name)), text.encode()


def installed_from() -> str | None:
    """The git URL and commit that this copy came from, if a CI runner could reach them."""
    from importlib.metadata import distribution

    noted = json.loads(distribution("cerebrum-flows").read_text("direct_url.json") or "{}")
    vcs, remote = noted.get("vcs_info", {}), _REMOTE.fullmatch(noted.get("url", ""))
    if vcs.get("vcs") == "git" and remote and "subdirectory" not in noted:
        return f"git+https://{remote[1]}@{vcs['commit_id']}"
    return None
