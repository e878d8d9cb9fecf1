"""A job's change, as verifiers see it: its base, its commit and a folder for checkouts."""

from dataclasses import dataclass
from pathlib import Path

from cerebrum.util.text import decode
from cerebrum.workspace.git import Git, Tree, TreeEntry, split_nul
from cerebrum.workspace.ignore_rules import dependency_paths
from cerebrum.workspace.leases import run_shielded
from cerebrum.workspace.tree_scan import prune


@dataclass(frozen=True)
class ProjectChange:
    """A base and a commit. It needs no database, so a verifier's own thread can use it."""

    git: Git
    root: Path
    base: str
    commit: str
    state: str

    async def split_state(self) -> tuple[Tree, Tree, list[str]]:
        """Return the committed files, the installed dependencies, and other ignored paths."""
        tracked, files = [await self.git.entries(each) for each in (self.commit, self.state)]
        ignored = files.keys() - tracked.keys()
        dependencies = dependency_paths(ignored)
        return tracked, {path: files[path] for path in dependencies}, sorted(ignored - dependencies)

    async def check_out(self, files: Tree) -> None:
        """Make `root` hold these files and nothing else."""
        tree = await self.git.write_tree(files)
        await run_shielded(lambda: prune(self.root, files, ()))
        await self.git.run("read-tree", "--reset", "-u", tree)

    async def text(self, entry: TreeEntry) -> str:
        return decode(await self.git.run("cat-file", "blob", entry.oid))

    async def mentions(self, word: str) -> list[str]:
        """Return the base's text files that contain the word."""
        return await self._grep("-Fw", word)

    async def matching(self, pattern: str) -> list[str]:
        """Return the base's text files with a line that matches this POSIX extended regex."""
        return await self._grep("-E", pattern)

    async def _grep(self, mode: str, text: str) -> list[str]:
        output = await self.git.run("grep", "-lzI", mode, "-e", text, self.base, "--", ok=(0, 1))
        return [name.partition(":")[2] for name in split_nul(output)]

    async def patch(self, *paths: str) -> str:
        """Return the complete diff of these files or folders."""
        output = await self.git.run(
            *("--literal-pathspecs", "diff-tree", "-r", "-p", "--no-ext-diff", "--no-textconv"),
            *(self.base, self.commit, "--", *paths),
        )
        lines = output.decode(errors="replace").split("\n")
        return "\n".join(line for line in lines if not line.startswith("index "))
