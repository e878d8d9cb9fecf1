"""A job's change: its base, its commit, and a folder in which to check out any mix of the two."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from cerebrum.workspace.git import Entries, Entry, Git, split
from cerebrum.workspace.ignored import installed
from cerebrum.workspace.leases import to_its_end
from cerebrum.workspace.survey import prune


@dataclass(frozen=True)
class Change:
    """It needs only the local git objects, so it can be used from a verifier's own thread."""

    git: Git
    root: Path
    base: str
    commit: str
    state: str

    async def split_state(self) -> tuple[Entries, Entries, list[str]]:
        """The committed files, the installed dependencies, and the other files that git ignores."""
        tracked, files = [await self.git.entries(each) for each in (self.commit, self.state)]
        ignored = files.keys() - tracked.keys()
        dependencies = installed(ignored)
        return tracked, {path: files[path] for path in dependencies}, sorted(ignored - dependencies)

    async def check_out(self, files: Entries) -> None:
        """Make `root` hold these files and nothing else."""
        tree = await self.git.write_tree(files)
        await to_its_end(lambda: prune(self.root, files, ()))
        await self.git.run("read-tree", "--reset", "-u", tree)

    async def text(self, entry: Entry) -> str:
        content = await self.git.run("cat-file", "blob", entry.oid)
        return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    async def mentions(self, word: str) -> list[str]:
        """The base's text files that contain the word."""
        return await self._grep("-Fw", word)

    async def matching(self, pattern: str) -> list[str]:
        """The base's text files in which a line matches this POSIX extended expression."""
        return await self._grep("-E", pattern)

    async def _grep(self, mode: str, text: str) -> list[str]:
        found = await self.git.run("grep", "-lzI", mode, "-e", text, self.base, "--", ok=(0, 1))
        return [name.partition(":")[2] for name in split(found)]

    async def patch(self, *paths: str) -> str:
        """The whole diff of these files or folders, however long."""
        printed = await self.git.run(
            *("--literal-pathspecs", "diff-tree", "-r", "-p", "--no-ext-diff", "--no-textconv"),
            *(self.base, self.commit, "--", *paths),
        )
        lines = printed.decode(errors="replace").split("\n")
        return "\n".join(line for line in lines if not line.startswith("index "))
