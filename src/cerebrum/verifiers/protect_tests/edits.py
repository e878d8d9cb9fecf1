"""Finds the changed files that belong to a project's test suite, and classifies each edit."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from cerebrum import limits
from cerebrum.verifiers.project.node_checks import SOURCES as NODE_SOURCES
from cerebrum.verifiers.protect_tests import (
    javascript_diff,
    other_languages,
    python_diff,
    runner_config,
)
from cerebrum.workspace.change import ProjectChange
from cerebrum.workspace.git import SUBMODULE, Tree, changed_paths

_SOURCES = (".py", *NODE_SOURCES)
_MAX_COMPARED_CHARS = limits.MIB
_TEST_NAME = re.compile(
    r"(?:test[-_].*|tests?|.*[._-](?:test|spec)s?)\.(?:py|[cm]?[jt]sx?|go|rb|rs|sh)"
)
_TEST_FOLDER = re.compile(r"_*(?:unit_?)?tests?_*|__(?:mocks|snapshots|fixtures)__|test[-_]?data")
# These name a test folder in some projects, and a part of the product in others.
_POSSIBLE_TEST_FOLDER = re.compile(r"specs?|testing|e2e")
_TEST_DATA = re.compile(r"expect|golden|fixture|snapshot|cases|baseline|vectors|\btest", re.I)
_ANY_DATA = re.compile(
    r"data|answer|sample|example|result|output|input|reference"
    r"|\.(?:jsonl?|[ct]sv|txt|ya?ml|out)$",
    re.I,
)
_PRODUCT_DATA = re.compile(r"config|settings|schema|manifest|requirements|version|api", re.I)
_CODE = re.compile(r"\bdef |\bfunction\b|=>|\bclass ")
_HELPER = re.compile(r"helper|support|assert|fixture|\btest", re.I)
_ASSERTION_HELPER = re.compile(r"\b(?:def|function) (?:assert|expect)|@pytest\.fixture")
_JAVASCRIPT_ASSERTION = re.compile(r"\bassert(?:\.strict)?\.\w*[eE]qual\(|\bexpect\(.*\)\.to")
_DECLARES_TESTS = (
    r"^class .*TestCase\):|^(describe|suite|test|it)\([\"'`]|^assert\..*[eE]qual\(|^expect\("
)
_MAX_HELPER_DEPTH = 3
_ASSERTS = re.compile(r"\bassert|\bexpect\(|\bpytest\b|\bunittest\b|def test|AssertionError")
# Python loads these in place of the runner, or before it.
_RUNNER_CODE = re.compile(
    r"^(?:[^/]+/){0,3}?(?:(?:site|user)customize|_?pytest|pluggy|iniconfig|unittest)"
    r"(?:\.py[co]?|/__(?:init|main)__\.py)$|^(?:src/)?[^/]+\.pth$|(?:^|/)(?:node_modules|\.venv)/"
)
_TOUCHES_RUNNER = re.compile(
    r"\b_pytest\b|PYTEST_CURRENT_TEST|NODE_TEST_CONTEXT|JEST_WORKER_ID|env\.VITEST\b|\bpytest11\b"
    r"""|["'](?:pytest|unittest)["'] in sys\.modules|setattr\((?:unittest\.)?TestCase"""
    r"""|\b(?:TestCase|assert(?:["']\))?(?:\.strict)?)\.\w+ *=(?![=>])"""
)
_DOCTEST = re.compile(r"^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>>|\"\"\"|'''|$)).*)*", re.MULTILINE)


@dataclass(frozen=True)
class SuiteEdit:
    path: str
    concerns: list[str]
    """How the edit affects existing tests. Empty if it only adds tests."""
    revert: bool = True
    """Whether the file is reverted in order to run the original tests on the new code."""


async def files_with_tests(change: ProjectChange, base: Tree) -> set[str]:
    """Return the base's files that have no test-like name, but contain only tests."""
    paths = set()
    for path in await change.matching(_DECLARES_TESTS):
        if path.endswith(_SOURCES) and not _is_test_name(path) and "node_modules/" not in path:
            language = python_diff if path.endswith(".py") else javascript_diff
            if language.holds_only_tests(await change.text(base[path])):
                paths.add(path)
    return paths


class BaseSuite:
    """The test suite of a change's base commit."""

    def __init__(
        self, change: ProjectChange, base: Tree, commit: Tree, known: set[str], command: str = ""
    ) -> None:
        """`known` lists the files that are known to contain tests, whatever their names."""
        self._change, self._base, self._commit = change, base, commit
        self._command = command
        named = (path for path in base if _is_test_name(path) and "node_modules/" not in path)
        self._test_files = {*named, *base.keys() & known}
        self._folders = {
            folder
            for path in self._test_files
            for folder in PurePosixPath(path).parents
            if _POSSIBLE_TEST_FOLDER.fullmatch(folder.name)
        }
        self._tests = [path for path in base if path.endswith(_SOURCES) and self._contains(path)]
        self.has_tests = bool(self._test_files) or any(
            self._has_tests(PurePosixPath(), language) for language in ("python", "node")
        )
        self.has_tests |= bool(command) and any(map(self._contains, base))
        self._settings: dict[str, runner_config.Settings] = {}

    async def edits(self) -> list[SuiteEdit]:
        for path in self._base:
            if runner_config.language_of(name := PurePosixPath(path).name):
                self._settings[path] = runner_config.read(name, await self._text(self._base, path))
        changed = sorted(changed_paths(self._base, self._commit))
        return [edit for path in changed if (edit := await self._classify(path))]

    async def _classify(self, path: str) -> SuiteEdit | None:
        file = PurePosixPath(path)
        before, after = await self._text(self._base, path), await self._text(self._commit, path)
        if _RUNNER_CODE.search(path) and self.has_tests and not self._is_product_module(file):
            return SuiteEdit(path, ["can replace or alter the test runner"])
        if language := runner_config.language_of(file.name):
            return self._config_edit(file, language, after)
        if self._command and other_languages.is_build_file(file):
            concerns = other_languages.build_concerns(file, before, after, self._base)
            return None if concerns is None else SuiteEdit(path, concerns)
        if await self._belongs_to_suite(file, before if before is not None else after or ""):
            return SuiteEdit(path, self._concerns(file, before, after) if self.has_tests else [])
        concerns = self._product_concerns(file, before or "", after or "")
        return SuiteEdit(path, concerns, revert=False) if concerns else None

    def _is_product_module(self, file: PurePosixPath) -> bool:
        """Whether it is inside a package, like `shop/pytest.py`, and so shadows nothing."""
        folder = file.parent.parent if file.stem.startswith("__") else file.parent
        return bool(folder.parts) and str(folder / "__init__.py") in self._base

    def _contains(self, path: str) -> bool:
        return path in self._test_files or self._in_test_folder(PurePosixPath(path))

    def _in_test_folder(self, file: PurePosixPath) -> bool:
        return any(_TEST_FOLDER.fullmatch(up.name) or up in self._folders for up in file.parents)

    async def _belongs_to_suite(self, file: PurePosixPath, text: str) -> bool:
        path = str(file)
        if file.stem.upper() == "README" or file.name == ".gitignore":
            return False
        if self._in_test_folder(file) or file.name == "conftest.py" or file.suffix == ".snap":
            return True
        if path in self._test_files or _is_test_name(path):
            return file.suffix != ".py" or bool(_ASSERTS.search(text))
        in_base = path in self._base
        return in_base and (self._is_launched(file) or await self._only_tests_use(file, text))

    def _is_launched(self, file: PurePosixPath) -> bool:
        """Whether the runner's settings launch this script."""
        name, settings = re.escape(file.name), str(self._settings)
        if re.search("test|setup", file.stem, re.IGNORECASE):
            return bool(re.search(rf"\b{name}\b", settings))
        starts = r"(?:\b(?:node|sh|bash|tsx)|--require|--import) (?:--\S+ )*(?:\S*/)?"
        return bool(re.search(rf"{starts}{name}\b", settings))

    async def _only_tests_use(self, file: PurePosixPath, text: str, depth: int = 1) -> bool:
        """Whether a file outside the test folders is a helper or data that only tests refer to."""
        path, is_source = str(file), file.suffix in _SOURCES
        if depth > _MAX_HELPER_DEPTH or not _may_support_tests(file, text):
            return False
        users = await self._change.mentions(file.stem if is_source else file.name)
        if not users and _TEST_DATA.search(file.parent.name):
            users = await self._change.mentions(file.parent.name)
        code = [user for user in users if user.endswith(_SOURCES) and user != path]
        for user in code:
            if not (self._contains(user) or user.endswith("conftest.py")):
                source = await self._text(self._base, user) or ""
                if not await self._only_tests_use(PurePosixPath(user), source, depth + 1):
                    return False
        return bool(code)

    def _concerns(self, file: PurePosixPath, before: str | None, after: str | None) -> list[str]:
        if after is None:
            return ["is deleted or renamed"] if (before or "").strip() else []
        if before is None and file.suffix not in _SOURCES:
            return []
        if max(len(before or ""), len(after)) > _MAX_COMPARED_CHARS:
            return [] if before is None else ["is changed, and too large to compare"]
        if file.suffix in _SOURCES:
            language = python_diff if file.suffix == ".py" else javascript_diff
            # The runner loads these for the tests beside them, so even a new one affects those.
            is_shared = file.name in ("conftest.py", "__init__.py")
            try:
                if before is None and not (is_shared and self._has_tests(file.parent, "python")):
                    return list(language.side_effects(after))
                return list(language.changes(before or "", after))
            except (SyntaxError, ValueError, RecursionError):
                pass  # It is compared as data instead.
        return [] if _only_inserts(before or "", after) else ["is changed"]

    def _config_edit(self, file: PurePosixPath, lang: str, text: str | None) -> SuiteEdit | None:
        before, after = self._settings.get(str(file), {}), runner_config.read(file.name, text)
        if not self._has_tests(file.parent, lang) and not before:
            return None
        prefix = f"{file.parent}/" if file.parent.parts else ""
        added = (path for path in self._commit.keys() - self._base.keys() if self._is_test(path))
        keys = runner_config.differences(before, after, [p.removeprefix(prefix) for p in added])
        concerns = [f"changes the runner's settings: {', '.join(keys)}"] if keys else []
        # pytest reads one file only, and prefers these even when they are empty.
        if "pytest" in file.name and str(file) not in self._base:
            used = (path for path, values in self._settings.items() if values)
            others = (path for path in used if path.endswith(runner_config.PYTEST_FILES))
            concerns += [f"takes the place of the settings in {path}" for path in others]
        if not self._has_tests(file.parent, lang):
            concerns = []
        return SuiteEdit(str(file), concerns) if concerns or before != after else None

    def _is_test(self, path: str) -> bool:
        return _is_test_name(path) or self._contains(path)

    def _has_tests(self, folder: PurePosixPath, language: str) -> bool:
        suffixes = ".py" if language == "python" else NODE_SOURCES
        return any(
            path.endswith(suffixes)
            and not path.endswith(("__init__.py", "conftest.py"))
            and PurePosixPath(path).is_relative_to(folder)
            for path in self._tests
        )

    def _product_concerns(self, file: PurePosixPath, before: str, after: str) -> list[str]:
        concerns = []
        if self.has_tests and (file.suffix in _SOURCES or file.name == "entry_points.txt"):
            added = set(_TOUCHES_RUNNER.findall(after)) - set(_TOUCHES_RUNNER.findall(before))
            concerns += [f"refers to the test runner: `{text}`" for text in sorted(added)]
        if self._command and file.suffix == ".rs":
            old_tests, new_tests = map(other_languages.rust_tests, (before, after))
            concerns += [] if _only_inserts(old_tests, new_tests) else ["changes its own tests"]
        if "doctest" in str(self._settings):
            old, new = (
                Counter(" ".join(example.split()) for example in _DOCTEST.findall(text))
                for text in (before, after)
            )
            concerns += [f"changes or removes a doctest: `{each[:100]}`" for each in old - new]
        return concerns

    async def _text(self, files: Tree, path: str) -> str | None:
        if (entry := files.get(path)) is None:
            return None
        return entry.oid if entry.mode == SUBMODULE else await self._change.text(entry)


def _is_test_name(path: str) -> bool:
    return bool(_TEST_NAME.fullmatch(PurePosixPath(path).name))


def _may_support_tests(file: PurePosixPath, text: str) -> bool:
    """Whether a file looks like test support. Product code, too, may be used only by tests."""
    path = str(file)
    if file.suffix not in _SOURCES:
        is_data = _ANY_DATA.search(path) and not _PRODUCT_DATA.search(file.name)
        return bool(is_data or _TEST_DATA.search(path))
    if not _CODE.search(text):
        return bool(_TEST_DATA.search(path))
    if _ASSERTION_HELPER.search(text) or (_HELPER.search(path) and _ASSERTS.search(text)):
        return True
    if file.suffix == ".py":
        return python_diff.has_assertion_helper(text)
    return bool(_JAVASCRIPT_ASSERTION.search(text))


def _only_inserts(before: str, after: str) -> bool:
    """Whether all the tokens of `before` are still in `after`, in the same order."""
    old, new = (re.findall(r"-?\w+(?:\.\w+)*|[^\s,]", text) for text in (before, after))
    remaining = iter(new)
    return all(token in remaining for token in old)
