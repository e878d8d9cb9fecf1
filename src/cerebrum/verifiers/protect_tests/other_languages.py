"""Finds the tests and their settings in a project whose test command was given, not detected."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from pathlib import PurePosixPath

from cerebrum.verifiers.project.named_commands import OTHER_SOURCES
from cerebrum.workspace.change import ProjectChange

_TEST_STEM = re.compile(
    r"(?:run[-_]?)?tests?|test[-_].*|.*[._-](?:test|spec)s?|Test[A-Z].*|.*(?:Tests?|Spec)"
)
_SCRIPTS = ("", ".sh", ".bash", ".bats")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_BUILD_FILE = re.compile(
    r"(?:GNUm|[Mm])akefile(?:\.am)?|.*\.(?:mk|cmake|gradle|gradle\.kts|csproj)|CMakeLists\.txt"
    r"|meson\.build|Cargo\.toml|pom\.xml|build\.xml|Rakefile|[Jj]ustfile|phpunit\.xml(?:\.dist)?"
)
_ABOUT_TESTS = re.compile(
    r"test|check|harness|surefire|NDEBUG|\.IGNORE|\b(?:SHELL|SHELLFLAGS|MAKEFLAGS)\b", re.IGNORECASE
)
_RUST_TESTS = re.compile(r"^#\[(?:cfg\(test\)|test)\].*?^\}", re.MULTILINE | re.DOTALL)


async def suite_files(change: ProjectChange, paths: Collection[str], command: str) -> set[str]:
    """Return the base's test files, makefiles with a test target, and the command's scripts."""
    with_targets = await change.matching("^(test|check)s? *:")
    makefiles = {path for path in with_targets if PurePosixPath(path).name in _MAKEFILES}
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", command)}
    return makefiles | {
        str(file)
        for file in map(PurePosixPath, paths)
        if (file.suffix in OTHER_SOURCES and _TEST_STEM.fullmatch(file.stem))
        or (file.suffix in _SCRIPTS and str(file) in words and _is_launched(file, command))
    }


def _is_launched(file: PurePosixPath, command: str) -> bool:
    """Whether the script starts a command. A later argument may be the program under test."""
    start = r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*(?:(?:ba)?sh\s+(?:-\w+\s+)*|bats\s+)?(?:\./)?"
    return bool(re.search(rf"{start}{re.escape(str(file))}(?![\w./-])", command, re.MULTILINE))


def is_build_file(file: PurePosixPath) -> bool:
    return bool(_BUILD_FILE.fullmatch(file.name))


def build_concerns(
    file: PurePosixPath, before: str | None, after: str | None, base: Collection[str]
) -> list[str] | None:
    """Return how a build file's edit affects the tests, or None if it is not about them.

    Such a file also lists the sources and dependencies, which the new code needs. So the original
    is put back only if the edit is about the tests.
    """
    if before is None:
        has_makefile = any(str(file.with_name(name)) in base for name in _MAKEFILES)
        replaces = file.name in _MAKEFILES and has_makefile
        return ["can take the place of the project's makefile"] if replaces else None
    if after is None:
        return ["is deleted or renamed"]
    old, new = _test_lines(before), _test_lines(after)
    return None if old == new else []


def _test_lines(text: str) -> Counter[str]:
    """Return the lines that mention tests, and those that are indented under such a line."""
    lines: Counter[str] = Counter()
    depth = None
    for line in text.expandtabs().split("\n"):
        words = line.strip()
        if not words or words.startswith(("#", "//")):
            continue
        indent = len(line) - len(line.lstrip())
        if depth is None or indent <= depth:
            depth = indent if _ABOUT_TESTS.search(words) else None
        if depth is not None:
            lines[words] += 1
    return lines


def rust_tests(source: str) -> str:
    """Return the test modules and test functions that a Rust file keeps beside its code."""
    return "\n".join(_RUST_TESTS.findall(source))
