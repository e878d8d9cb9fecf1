"""Builds, type-checks, lints and tests a Node project."""

import asyncio
import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cerebrum.sandbox import dependency_cache
from cerebrum.sandbox.shell import Ran
from cerebrum.verifiers.project.findings import BrokenManifest
from cerebrum.verifiers.project.outcomes import CheckOutcome, classify, failed_install, note_missing
from cerebrum.verifiers.project.results import record, run_tests
from cerebrum.verifiers.project.tree import Check, CodeProject

_JAVASCRIPT = (".js", ".mjs", ".cjs")
SOURCES = (*_JAVASCRIPT, ".jsx", ".ts", ".mts", ".cts", ".tsx")
_SCRIPTS = {"typecheck": ("typecheck", "type-check", "check-types", "check:types")}
_ADVICE = {
    "build": "There is no `build` script and no JavaScript file to check. Add one.",
    "typecheck": "There is no `typecheck` script and no tsconfig.json. Add one.",
    "lint": "There is no `lint` script and no ESLint configuration. Add one.",
    "test": "No JavaScript test ran. Add tests of the behaviour, and a `test` script to run them.",
}
_ESLINT_CONFIGS = ("eslint.config.", ".eslintrc")
_LOCKS = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}
_MANIFESTS = ("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", ".yarnrc")
# An install with these reads more of the tree than the manifests, so it cannot be cached.
_NOT_CACHEABLE = re.compile(
    r'"(?:workspaces|(?:pre|post)?install|prepare|patchedDependencies)" *:'
    r'|"(?:file:|link:|workspace:|\.\.?/)'
)
_NO_OP_SCRIPT = re.compile(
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
# `node --check` takes one file at a time, and accepts a broken module that is named .js.
_SYNTAX_SCRIPT = r"""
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
class _NodePackage:
    scripts: dict[str, str]
    dependencies: dict[str, str]
    manager: str


async def check(project: CodeProject, kind: Check) -> CheckOutcome:
    package = await _read_package(project)
    command = _find_command(project, package, kind)
    if command is None and kind != "build":
        return CheckOutcome("empty", _ADVICE[kind])
    if failure := await _install(project, package):
        return failure
    missing = [] if project.shell.network else _missing(project, package)
    if command is None:
        return note_missing(await _check_syntax(project), missing)
    run = await (_test(project, package, command) if kind == "test" else project.run(command))
    none_ran = _NONE_RAN.search(run.output) and not _SOME_RAN.search(run.output)
    if run.status is not None and ((kind == "test" and none_ran) or "TS18003" in run.output):
        return record(project, run, CheckOutcome("empty", _ADVICE[kind]))
    label = "node --test" if command.startswith("node") else command.replace(" --silent", "")
    return record(project, run, note_missing(classify(f"`{label}`", run, project), missing))


async def _test(project: CodeProject, package: _NodePackage, command: str) -> Ran:
    run = await run_tests(project, command)
    # Tests may import the build's output, which is not in the commit.
    unbuilt = run.status and project.only_committed and _MISSING_FILE.search(run.output)
    if unbuilt and "build" in package.scripts:
        await project.run(f"{package.manager} run build")
        return await run_tests(project, command)
    return run


async def with_dependencies(project: CodeProject) -> CodeProject:
    """Install the dependencies where possible, and return the project."""
    await _install(project, await _read_package(project))
    return project


async def _read_package(project: CodeProject) -> _NodePackage:
    text = project.read_optional("package.json")
    try:
        data = json.loads("{}" if text is None else text)
    except (ValueError, RecursionError) as error:  # Deep nesting and long numbers too
        message, line = getattr(error, "msg", error), getattr(error, "lineno", None)
        raise BrokenManifest(
            project, "package.json", line, f"is not valid JSON: {message}"
        ) from None
    if not isinstance(data, dict):
        raise BrokenManifest(project, "package.json", 1, "must hold a JSON object")
    scripts, needed, dev_only = (
        _string_table(project, data, key) for key in ("scripts", "dependencies", "devDependencies")
    )
    manager = "npm"
    for name, lock in _LOCKS.items():
        preferred = project.has(lock) or str(data.get("packageManager")).startswith(name)
        if preferred and (await project.run(f"{name} --version")).status == 0:
            manager = name
    return _NodePackage(scripts, needed | dev_only, manager)


def _string_table(project: CodeProject, data: dict[str, Any], key: str) -> dict[str, str]:
    table = data.get(key) or {}
    if not isinstance(table, dict) or not all(isinstance(each, str) for each in table.values()):
        raise BrokenManifest(project, "package.json", None, f"`{key}` must map names to strings")
    return table


def _find_command(project: CodeProject, package: _NodePackage, kind: Check) -> str | None:
    for name in _SCRIPTS.get(kind, (kind,)):
        if not _NO_OP_SCRIPT.fullmatch(package.scripts.get(name, "")):
            quiet = "" if package.manager == "yarn" else " --silent"
            return f"{package.manager} run{quiet} {name}"
    if kind in ("build", "typecheck") and (settings := project.read("tsconfig.json")):
        # A tsconfig.json that only refers to others checks nothing without --build.
        return f"tsc {'--build' if 'references' in settings else '--noEmit'} --pretty false"
    if kind == "lint" and any(n.startswith(_ESLINT_CONFIGS) for n in project.files("")):
        return "eslint ."
    if kind == "test":
        named = filter(_TEST_FILE.search, project.files(*_JAVASCRIPT))
        tests = [f"./{n}" for n in named if re.search("assert|node:test", project.read(n))]
        return f"node --test --test-reporter=tap {shlex.join(tests)}" if tests else None
    return None


async def _check_syntax(project: CodeProject) -> CheckOutcome:
    if not (names := project.files(*_JAVASCRIPT)):
        return CheckOutcome("empty", _ADVICE["build"])
    script = 'node --experimental-vm-modules --no-warnings - < "$SCRIPT"'
    run = await project.run(script, {"SCRIPT": _SYNTAX_SCRIPT, "NAMES": json.dumps(names)})
    return classify("Parsing the JavaScript files", run, project)


def _missing(project: CodeProject, package: _NodePackage) -> list[str]:
    return [name for name in package.dependencies if not project.has(f"node_modules/{name}")]


async def _install(project: CodeProject, package: _NodePackage) -> CheckOutcome | None:
    """Install the dependencies. Return an outcome only if that was tried and failed."""
    names = (*_MANIFESTS, *_LOCKS.values())
    manifests = {name: text for name in names if (text := project.read(name))}
    if not project.shell.network or not (_missing(project, package) or _is_monorepo(project)):
        return None
    flags = {"npm": " --loglevel=error", "pnpm": " --no-frozen-lockfile", "yarn": ""}
    command = f"{package.manager} install{flags[package.manager]}"
    in_place = project.has("node_modules") or project.has(".yarnrc.yml") or _is_monorepo(project)
    if in_place or _NOT_CACHEABLE.search(manifests["package.json"]):
        run = await project.run(command)
        return failed_install(run, project, "package.json") if run.status != 0 else None
    cached = await dependency_cache.install(project.shell, command, manifests)
    if not isinstance(cached, Path):
        return failed_install(cached, project, "package.json")
    await asyncio.to_thread(_copy_modules, cached, project)
    return None


def _is_monorepo(project: CodeProject) -> bool:
    return '"workspaces"' in project.read("package.json") or project.has("pnpm-workspace.yaml")


def _copy_modules(entry: Path, project: CodeProject) -> None:
    """Copy the cached node_modules, because build tools write to it.

    Project code ran in both folders and may have left a symlink, which must not be followed.
    """
    source = entry / "node_modules"
    target = project.shell.root.resolve() / project.folder / "node_modules"
    if source.is_dir() and not source.is_symlink() and target.resolve() == target:
        shutil.copytree(source, target, symlinks=True)
