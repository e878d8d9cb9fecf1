"""Writes plugin files as a user would."""

from textwrap import dedent

from cerebrum.plugins.loader import load_plugins


def write_plugins(folder, **files):
    """Write `plugins/<name>.py` for each keyword, and load the folder."""
    for name, source in files.items():
        path = folder / "plugins" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(source).lstrip("\n"))
    return load_plugins([folder])
