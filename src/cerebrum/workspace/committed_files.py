"""Reading a file from a commit, with no checkout."""

import os
import re
import tempfile

from cerebrum.workspace.git import Git


async def read_committed(git: Git, commit: str, path: str, max_bytes: int) -> bytes | None:
    """Return the start of a commit's file, or None. A link is followed only within the commit."""
    if "\n" in path:  # It would end git's request.
        return None
    request = os.fsencode(f"{commit}:{path}\n")
    with tempfile.TemporaryFile(dir=git.folder) as file:
        await git.run("cat-file", "--batch", "--follow-symlinks", stdin=request, stdout=file)
        file.seek(0)
        header = re.fullmatch(rb"[0-9a-f]+ blob (\d+)\n", file.readline())
        return file.read(min(int(header[1]), max_bytes)) if header else None
