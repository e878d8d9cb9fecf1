import os

import pytest

from cerebrum.sandbox.shell import Shell
from cerebrum.tools.base import ToolContext, ToolError
from cerebrum.tools.files.tools import TOOLS
from tests.support.files import write_files
from tests.support.workspaces import contents


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def use(root):
    setting = ToolContext("default", {}, 60, None, None, shell=Shell(root, sandboxed=False))
    return lambda name, **args: next(t for t in TOOLS if t.spec.name == name).run(args, setting)


async def test_files_are_written_listed_and_read(use, root):
    write_files(root, {"node_modules/p/i.js": "x"})
    (root / "link").symlink_to("/workspace/src")

    await use("write_file", path="/workspace/src/a.py", content="1\n2\n3\n")

    assert await use("list_files") == "link -> /workspace/src\nnode_modules/ [not listed]\nsrc/a.py"
    assert await use("list_files", path="node_modules") == "node_modules/p/i.js"
    assert await use("read_file", path="link/a.py") == "1\n2\n3\n"
    assert await use("read_file", path="src/a.py", start_line=2) == "[lines 2 to 3 of 3]\n2\n3"


@pytest.mark.parametrize(
    "path",
    [
        *("../mine", "{outside}/mine", "/workspace/../mine", "up/mine", "out", "dangling", "loop"),
        *(".git/config", "a/.GIT/x", "to_git", "a\0b", "pipe", "file/x", "n" * 300, ""),
    ],
)
async def test_a_path_that_is_no_file_of_the_workspace_is_refused(use, root, tmp_path, path):
    write_files(tmp_path, {"mine": "private", "root/file": "x"})
    links = {"up": "..", "out": tmp_path / "mine", "dangling": "../new", "loop": "loop"}
    for name, target in {**links, "to_git": ".git"}.items():
        (root / name).symlink_to(target)
    before = contents(tmp_path)
    os.mkfifo(root / "pipe")

    for name in ("read_file", "write_file", "edit_file"):
        with pytest.raises(ToolError):
            await use(name, path=path.format(outside=tmp_path), content="x", old="private", new="x")

    (root / "pipe").unlink()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
async def test_a_change_keeps_line_ends_encoding_and_mode(use, root, encoding, end):
    def saved(text):
        return text.replace("\n", end).encode(encoding)

    write_files(root, {"a": saved("café\none\ntwo\nend")})
    (root / "a").chmod(0o755)

    assert await use("read_file", path="a") == "café\none\ntwo\nend"
    await use("edit_file", path="a", old="one\ntwo", new="1\n\\2\né")
    assert contents(root) == {"a": (saved("café\n1\n\\2\né\nend"), 0o100755)}
    await use("write_file", path="a", content="thé\n")
    assert contents(root) == {"a": (saved("thé\n"), 0o100755)}


@pytest.mark.parametrize(
    ("start", "encoding"),
    [
        (b"\xfe\xff", "utf-16-be"),
        (b"\0\0\xfe\xff", "utf-32-be"),
        (b"caf\xc3\xa9 \xff\n", "utf-8"),
        (b"\xef\xbb\xbf\x92\n", "utf-8"),
        (b"caf\xe9 \x81\n", "cp1252"),
    ],
)
async def test_an_edit_keeps_the_byte_order_and_stray_bytes(use, root, start, encoding):
    write_files(root, {"a": start + "one two\n".encode(encoding)})

    await use("edit_file", path="a", old="two", new="2")

    assert (root / "a").read_bytes() == start + "one 2\n".encode(encoding)


@pytest.mark.parametrize(
    ("path", "old", "words"),
    [
        ("a.py", "x = 1", "2 times in a.py, at lines 1, 3"),
        ("a.py", "aa", "2 times"),
        ("a.py", "\treturn total", "closest text is at line 2:\n    return total"),
        ("a.py", "", "`old` is empty"),
        ("b.py", "x", "Did you mean a.py"),
        ("logo", "x", "binary"),
    ],
)
async def test_an_edit_that_cannot_be_made_says_why(use, root, path, old, words):
    write_files(root, {"a.py": "x = 1\n    return total\nx = 1\naaa", "logo": b"\x89PNG\0\0x"})
    before = contents(root)

    with pytest.raises(ToolError, match=words):
        await use("edit_file", path=path, old=old, new="y")

    assert contents(root) == before


async def test_a_command_that_fails_is_an_ordinary_result(use):
    result = await use("run_command", command="echo oops >&2; exit 3")

    assert result.splitlines() == ["Exit status 3", "oops"]


@pytest.mark.parametrize("old", ["a", "import os\nprint(os.name)\n"])
async def test_an_ascii_file_is_saved_as_utf8(use, root, old):
    write_files(root, {"edited": old, "written": old})

    await use("edit_file", path="edited", old=old, new="é")
    await use("write_file", path="written", content="é")

    assert (root / "edited").read_bytes() == (root / "written").read_bytes() == "é".encode()
