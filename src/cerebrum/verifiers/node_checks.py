"""Building, type-checking, linting and testing a Node project."""

from __future__ import annotations

import asyncio
import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cerebrum.verifiers.project_outcomes import (
    BrokenManifest,
    Check,
    Outcome,
    failed_install,
    judge,
    lacking,
)
from cerebrum.verifiers.project_tree import Project
from cerebrum.verifiers.suite_results import record, run_tests

if TYPE_CHECKING:
    from cerebrum.sandbox.shell import Ran

_JAVASCRIPT = (".js", ".mjs", ".cjs")
SOURCES = (*_JAVASCRIPT, ".jsx", ".ts", ".mts", ".cts", ".tsx")
_SCRIPTS = {"typecheck": ("typecheck", "type-check", "check-types", "check:types")}
_ADVICE = {
    "build": "There is no `build` script and no JavaScript file to check. Add one.",
    "typecheck": "There is no `typecheck` script and no tsconfig.json. Add one.",
    "lint": "There is no `lint` script and no ESLint configuration. Add one.",
    "test": "No JavaScript test ran. Add tests of the behaviour, and a `test` script to run them.",
}
_LOCKS = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}
_MANIFESTS = ("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", ".yarnrc")
# Such an install reads more of the tree than its manifests, so it cannot be shared.
_NEEDS_THE_TREE = re.compile(
    r'"(?:workspaces|(?:pre|post)?install|prepare|patchedDependencies)" *:'
    r'|"(?:file:|link:|workspace:|\.\.?/)'
)
_NO_WORK = re.compile(
    r"""(?:\s*+(?:echo\b(?:"[^"]*"|'[^']*'|[^&;|"'])*+|true|:|exit \d+)[\s&;|]*+)*+"""
)
_TEST_FILE = re.compile(
    r"(?:^|[/._-])(?:test|spec)\.\w+$|(?:^|/)(?:test[-_]|(?:tests?|__tests__)/)"
)
_NONE_RAN = re.compile(
    r"^\W+pass 0\n\W+fail 0$|No tests found|No test files found|^ *0 passing(?!.*\n.*failing)"
    r"|^ *Tests:? +(?:\d+ (?:skipped|todo)[ ,|]*)+(?:\(\d+\)|\d+ total)",
    re.MULTILINE,
)
_MISSING_FILE = re.compile(r"Cannot find module|Could not find|ENOENT|Failed to (?:load|resolve)")
_SOME_RAN = re.compile(r"\b[1-9]\d* (?:pass|fail)|^\W+(?:pass|fail) [1-9]", re.MULTILINE)
# `node --check` takes one file at a time, and lets through a broken module that is named .js.
_PARSE = r"""
const fs = require("fs"), vm = require("vm"), { spawnSync } = require("child_process");
for (const name of JSON.parse(fs.readFileSync(process.env.NAMES, "utf8"))) {
  const input = fs.readFileSync(name, "utf8").replace(/^\uFEFF?(#!.*)?/, "");
  const isModule = name.endsWith(".mjs") || /^\s*(import\s*[\w{*"']|export[\s{*])/m.test(input);
  try {
    if (isModule) new vm.SourceTextModule(input); else vm.compileFunction(input);
  } catch (error) {
    const type = `--input-type=${isModule ? "module" : "commonjs"}`;
    const { status, stderr } = spawnSync(process.execPath, [type, "--check"], { input });
    if (status === 0) continue;
    console.log(`${name}:${/\[stdin\]:(\d+)/.exec(stderr)?.[1] ?? 1}: ${error}`);
    process.exitCode = 1;
  }
}
"""


@dataclass(frozen=True)
class _Package:
    scripts: dict[str, str]
    dependencies: dict[str, str]
    manager: str


async def check(project: Project, what: Check) -> Outcome:
    package = await _package(project)
    command = _command(project, package, what)
    if command is None and what != "build":
        return Outcome("empty", _ADVICE[what])
    if failure := await _install(project, package):
        return failure
    missing = [] if project.shell.network else _missing(project, package)
    if command is None:
        return lacking(await _parse(project), missing)
    ran = await (_test(project, package, command) if what == "test" else project.run(command))
    none_ran = _NONE_RAN.search(ran.output) and not _SOME_RAN.search(ran.output)
    if ran.status is not None and ((what == "test" and none_ran) or "TS18003" in ran.output):
        return record(project, ran, Outcome("empty", _ADVICE[what]))
    label = "node --test" if command.startswith("node") else command.replace(" --silent", "")
    return record(project, ran, lacking(judge(f"`{label}`", ran, project), missing))


async def _test(project: Project, package: _Package, command: str) -> Ran:
    ran = await run_tests(project, command)
    # Tests may import the build's output, which is not in the commit.
    unbuilt = ran.status and project.only_committed and _MISSING_FILE.search(ran.output)
    if unbuilt and "build" in package.scripts:
        await project.run(f"{package.manager} run build")
        return await run_tests(project, command)
    return ran


async def with_dependencies(project: Project) -> Project:
    """The project with whatever of its dependencies can be installed."""
    await _install(project, await _package(project))
    return project


async def _package(project: Project) -> _Package:
    text = project.read("package.json")
    try:
        data = json.loads("{}" if text is None else text)
    except json.JSONDecodeError as error:
        message = f"is not valid JSON: {error.msg}"
        raise BrokenManifest(project, "package.json", error.lineno, message) from None
    if not isinstance(data, dict):
        raise BrokenManifest(project, "package.json", 1, "must hold a JSON object")
    scripts, needed, for_development = (
        _strings(project, data, key) for key in ("scripts", "dependencies", "devDependencies")
    )
    manager = "npm"
    for name, lock in _LOCKS.items():
        preferred = project.has(lock) or str(data.get("packageManager")).startswith(name)
        if preferred and (await project.run(f"{name} --version")).status == 0:
            manager = name
    return _Package(scripts, needed | for_development, manager)


def _strings(project: Project, data: dict[str, Any], key: str) -> dict[str, str]:
    table = data.get(key) or {}
    if not isinstance(table, dict) or not all(isinstance(each, str) for each in table.values()):
        raise BrokenManifest(project, "package.json", None, f"`{key}` must map names to strings")
    return table


def _command(project: Project, package: _Package, what: Check) -> str | None:
    for name in _SCRIPTS.get(what, (what,)):
        if not _NO_WORK.fullmatch(package.scripts.get(name, "")):
            quiet = "" if package.manager == "yarn" else " --silent"
            return f"{package.manager} run{quiet} {name}"
    if what in ("build", "typecheck") and (settings := project.read("tsconfig.json")):
        # A file that only refers to others checks nothing without --build.
        return f"tsc {'--build' if 'references' in settings else '--noEmit'} --pretty false"
    if what == "lint" and any(
        re.match(r"eslint\.config\.|\.eslintrc", n) for n in project.files("")
    ):
        return "eslint ."
    if what == "test":
        named = filter(_TEST_FILE.search, project.files(*_JAVASCRIPT))
        tests = [
            f"./{name}" for name in named if re.search("assert|node:test", project.read(name) or "")
        ]
        return f"node --test --test-reporter=tap {shlex.join(tests)}" if tests else None
    return None


async def _parse(project: Project) -> Outcome:
    if not (names := project.files(*_JAVASCRIPT)):
        return Outcome("empty", _ADVICE["build"])
    script = 'node --experimental-vm-modules --no-warnings - < "$SCRIPT"'
    ran = await project.run(script, {"SCRIPT": _PARSE, "NAMES": json.dumps(names)})
    return judge("Parsing the JavaScript files", ran, project)


def _missing(project: Project, package: _Package) -> list[str]:
    return [name for name in package.dependencies if not project.has(f"node_modules/{name}")]


async def _install(project: Project, package: _Package) -> Outcome | None:
    """None unless it was tried and failed."""
    from cerebrum.sandbox import cache

    manifests = {
        name: text for name in (*_MANIFESTS, *_LOCKS.values()) if (text := project.read(name))
    }
    if not project.shell.network or not (_missing(project, package) or _has_members(project)):
        return None
    flags = {"npm": " --loglevel=error", "pnpm": " --no-frozen-lockfile", "yarn": ""}
    command = f"{package.manager} install{flags[package.manager]}"
    in_place = project.has("node_modules") or project.has(".yarnrc.yml") or _has_members(project)
    if in_place or _NEEDS_THE_TREE.search(manifests["package.json"]):
        ran = await project.run(command)
        return failed_install(ran, project, "package.json") if ran.status != 0 else None
    done = await cache.installed(project.shell, command, manifests)
    if not isinstance(done, Path):
        return failed_install(done, project, "package.json")
    await asyncio.to_thread(_copy_modules, done, project)
    return None


def _has_members(project: Project) -> bool:
    listed = '"workspaces"' in (project.read("package.json") or "")
    return listed or project.has("pnpm-workspace.yaml")


def _copy_modules(entry: Path, project: Project) -> None:
    """A copy, because build tools write there. Project code ran at both ends and may have left
    a link, which the worker must not follow."""
    source = entry / "node_modules"
    target = project.shell.root.resolve() / project.folder / "node_modules"
    if source.is_dir() and not source.is_symlink() and target.resolve() == target:
        shutil.copytree(source, target, symlinks=True)
