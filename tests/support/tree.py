"""The project's tracked files, and a copy of them in which a test may build or break things."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def tracked_files():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    return [Path(name) for name in listing.split("\0") if name and (ROOT / name).exists()]


def source_files():
    folders = (ROOT / name for name in ("src/cerebrum", "workflows", "activities"))
    return sorted({file.resolve() for folder in folders for file in folder.rglob("*.py")})


def copy_tree(target):
    for path in tracked_files():
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, target / path, follow_symlinks=False)
    return target
