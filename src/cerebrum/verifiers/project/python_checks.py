"""Builds, type-checks, lints and tests a Python project."""

import json
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from cerebrum.sandbox import dependency_cache
from cerebrum.sandbox.pytest_isolation import DECLARED_VARIABLE
from cerebrum.verifiers.project import python_manifests as manifests
from cerebrum.verifiers.project.outcomes import CheckOutcome, classify, failed_install, note_missing
from cerebrum.verifiers.project.results import record, run_tests
from cerebrum.verifiers.project.tree import Check, CodeProject

_TOOLS = {"typecheck": "mypy", "lint": "ruff", "test": "pytest"}
_SETTINGS = ("pyproject.toml", "pytest.toml", "pytest.ini", "setup.cfg", "tox.ini")
_WORKER_PYTHON = '"$CEREBRUM_PYTHON"'
_IMPORT_PATH = 'export PYTHONPATH="$PWD:$PWD/src"\n'
_IMPORTS_SRC = re.compile(r"^[ \t]*(?:from|import) src\b", re.MULTILINE)
_UNNAMED_MODULES = re.compile("Duplicate module named|found twice under|No parent module")
# Run with -I, so that no project file shadows a module that the script imports.
_COMPILE_SCRIPT = """
import json, os, sys
failed = False
for name in json.load(open(os.environ["NAMES"])):
    try:
        compile(open(name, "rb").read(), name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        failed, line = True, getattr(error, "lineno", None) or 1
        print(f"{name}:{line}: {type(error).__name__}: {getattr(error, 'msg', error)}")
sys.exit(failed)
"""
_MISSING_SCRIPT = """
import json, os
from importlib.metadata import distributions
names = json.load(open(os.environ["NAMES"]))
print("missing:", *(name for name in names if not any(distributions(name=name.replace("-", "_")))))
"""
# Names the declared packages, whose pytest plugins may come from the worker. Also writes metadata
# for the project, which is not installed but may look up its own version.
_PYTEST_SCRIPT = """
import json, os, sys, tempfile
from importlib.metadata import distributions
variables, project, version = json.load(open(os.environ["NAMES"]))
os.environ.update(variables)
if project and not any(distributions(name=project)):
    os.environ["PYTHONPATH"] += os.pathsep + (site := tempfile.mkdtemp())
    os.mkdir(about := f"{site}/{project.replace('-', '_')}-0.dist-info")
    with open(f"{about}/METADATA", "w") as file:
        file.write(f"Metadata-Version: 2.1\\nName: {project}\\nVersion: {version}\\n")
os.execv(sys.executable, [sys.executable, "-m", "pytest", *sys.argv[1:]])
"""
# The tree has no git history from which a build could read the version.
_BUILD_IN_PLACE = (
    "SETUPTOOLS_SCM_PRETEND_VERSION=0 PDM_BUILD_SCM_VERSION=0 python -m pip install --quiet "
    '--no-input --no-deps --target "$TMPDIR/built" --editable .'
)
_MISSING_MODULE = re.compile(
    r"No module named '(\w+)\.|cannot import name '(?:_\w+|version)' from [a-z ]*'(\w+)"
)
_NO_TOOL = "{} is neither in the project nor on the worker, and pip could not install it."
_NO_TESTS = "No Python test ran. Add tests of the behaviour, in files named test_*.py."


@dataclass(frozen=True)
class _PyEnv:
    """A project, and the interpreter that sees its dependencies."""

    project: CodeProject
    program: str
    missing: list[str]


async def check(project: CodeProject, kind: Check) -> CheckOutcome:
    declared = manifests.requirements(project)
    if not project.files(".py"):
        return CheckOutcome("empty", f"There is no Python source file to {kind}. Write the code.")
    if kind == "build":
        return await _build(project, declared)
    if kind == "test" and not _has_tests(project):
        return CheckOutcome("empty", _NO_TESTS)
    tool = _TOOLS[kind]
    if kind == "lint":  # ruff imports nothing
        declared = [line for line in declared if manifests.name_of(line) == tool]
    python = await _prepare(project, declared, tool)
    if isinstance(python, CheckOutcome):
        return python
    handler = {"typecheck": _typecheck, "lint": _lint, "test": _test}[kind]
    return note_missing(await handler(python), _libraries(python.missing))


async def with_dependencies(project: CodeProject) -> CodeProject:
    """Install the dependencies where possible, and return a project that can import them."""
    python = await _prepare(project, manifests.requirements(project))
    return project if isinstance(python, CheckOutcome) else python.project


async def _prepare(
    project: CodeProject, declared: list[str], tool: str = ""
) -> _PyEnv | CheckOutcome:
    """Choose an interpreter, and install what it lacks. Return an outcome if that fails."""
    names = [name for line in declared if ";" not in line and (name := manifests.name_of(line))]
    needed = list(dict.fromkeys([*names, *filter(None, [tool])]))
    absent = await _missing(project, ".venv/bin/python", needed) if project.has(".venv") else None
    if absent == []:
        return _PyEnv(project, ".venv/bin/python", [])
    program = _WORKER_PYTHON
    if absent is not None:
        program = f'PYTHONPATH="$PYTHONPATH:$(echo "$PWD"/.venv/lib/*/site-packages)" {program}'
    missing = await _missing(project, program, needed) if needed else []
    missing = needed if missing is None else missing
    lines = [] if absent == [tool] else declared
    lines = lines if project.shell.network else []
    # Installing only our own tool involves no project code, so it may always use the network.
    lines = [*lines, tool] if tool in missing else lines
    if not lines:
        return _PyEnv(project, program, missing)
    command = "python -m pip install --quiet --no-input --target . -r requirements.txt"
    online = replace(project.shell, network=True)
    cached = await dependency_cache.install(online, command, {"requirements.txt": "\n".join(lines)})
    if isinstance(cached, Path):
        remaining = [] if project.shell.network else [name for name in missing if name != tool]
        shell = replace(project.shell, packages=cached)
        return _PyEnv(replace(project, shell=shell), program, remaining)
    if not project.shell.network:
        return _PyEnv(project, program, missing)
    return failed_install(cached, project, next(filter(project.has, manifests.MANIFESTS), "."))


def _libraries(names: list[str]) -> list[str]:
    """Leave out the checkers: a missing one must not turn a failed import into an error."""
    return [name for name in names if name not in _TOOLS.values()]


async def _missing(project: CodeProject, program: str, names: list[str]) -> list[str] | None:
    """Return the packages that this interpreter lacks, or None if it does not run."""
    files = {"SCRIPT": _MISSING_SCRIPT, "NAMES": json.dumps(names)}
    run = await project.run(f'{program} "$SCRIPT"', files)
    match = re.search(r"^missing:(.*)", run.output, re.MULTILINE)
    return match[1].split() if match else None


async def _build(project: CodeProject, declared: list[str]) -> CheckOutcome:
    root = replace(project, folder=PurePosixPath())
    names = root.files(".py")
    has_venv = project.has(".venv") and await _missing(project, ".venv/bin/python", []) is not None
    python = '"$OLDPWD/.venv/bin/python"' if has_venv else _WORKER_PYTHON
    script = f'cd {"../" * len(project.folder.parts)}. && {python} -I -W ignore "$SCRIPT"'
    run = await project.run(script, {"SCRIPT": _COMPILE_SCRIPT, "NAMES": json.dumps(names)})
    outcome = classify("Compiling the Python files", run, root)
    if outcome.kind != "pass" or not declared:
        return outcome
    ready = await _prepare(project, declared)
    if isinstance(ready, CheckOutcome):
        return ready
    return note_missing(outcome, _libraries(ready.missing))


async def _typecheck(python: _PyEnv) -> CheckOutcome:
    if "mypy" in python.missing:
        return CheckOutcome("error", _NO_TOOL.format("mypy"))
    project = python.project
    ini = project.read("mypy.ini", ".mypy.ini", "setup.cfg")
    table = manifests.pyproject(project).get("tool", {}).get("mypy")
    args = "--no-pretty --no-color-output --cache-dir=/dev/null"
    if table is None and "[mypy]" not in ini:
        args += " --check-untyped-defs --disable-error-code=import-untyped"
    listed = {"files", "packages", "modules"}.intersection(table or ())
    if not listed and not re.search(r"(?ms)^\[mypy\][^[]*^(files|packages|modules) *=", ini):
        args += " --exclude '^(build|dist|venv|env)/' ."
    src_is_package = any(_IMPORTS_SRC.search(project.read(n)) for n in project.files(".py"))
    base = "" if src_is_package else "MYPYPATH=src "
    command = f"{_IMPORT_PATH}{base}{python.program} -m mypy {args}"
    # By default mypy lets a script import its neighbours, but fails on folders with no __init__.py.
    run = await project.run(command)
    if run.status and _UNNAMED_MODULES.search(run.output):
        run = await project.run(f"{command} --explicit-package-bases")
    if "There are no .py[i] files" in run.output:
        return CheckOutcome("empty", "mypy's settings exclude every file. Let it check the code.")
    return classify("mypy", run, project)


async def _lint(python: _PyEnv) -> CheckOutcome:
    # ruff counts its own settings as a checked file, so list the files that it would read.
    run = await python.project.run("ruff check --no-cache --show-files .")
    if run.status == 0 and not re.search(r"\.py$", run.output, re.MULTILINE):
        return CheckOutcome("empty", "ruff's settings exclude every file. Let it check the code.")
    run = await python.project.run("ruff check --no-cache --no-fix --output-format=concise .")
    return classify("ruff", run, python.project)


async def _test(python: _PyEnv) -> CheckOutcome:
    project = python.project
    if "pytest" not in python.missing:
        runner = "pytest"
        args = '"$SCRIPT" --verbosity=-1 --tb=short --show-capture=no -o "cache_dir=$TMPDIR/cache"'
        args += "".join(f" {shlex.quote(f'./{name}')}" for name in _unittest_modules(project))
        declared = [manifests.name_of(line) for line in manifests.requirements(project)]
        names = json.dumps(
            [{DECLARED_VARIABLE: " ".join(declared)}, *manifests.name_and_version(project)]
        )
    elif _only_unittest(project):
        runner, args = "unittest", '-m unittest $(cat "$NAMES")'
        names = "\n".join(_test_files(project))
    else:
        return CheckOutcome("error", _NO_TOOL.format("pytest"))
    files = {"SCRIPT": _PYTEST_SCRIPT, "NAMES": names}
    command = f"{_IMPORT_PATH}{python.program} {args}"
    run = await run_tests(project, command, files)
    if run.status and _is_unbuilt(project, run.output):
        await project.run(_BUILD_IN_PLACE)
        run = await run_tests(project, command, files)
    # A run that skipped everything, or exited early, also ends with status 0.
    some_passed = r"\b[1-9]\d* passed\b.* in \d|^Ran ([1-9]\d*) tests? in .*\n+OK(?!.*skipped=\1\))"
    if run.status == 5 or (run.status == 0 and not re.search(some_passed, run.output, re.M)):
        return record(project, run, CheckOutcome("empty", _NO_TESTS))
    return record(project, run, classify(runner, run, project))


def _is_unbuilt(project: CodeProject, output: str) -> bool:
    """Whether one of its own packages lacks a module that its build may write."""
    has_build = project.has("setup.py") or "build-system" in manifests.pyproject(project)
    packages = {first or second for first, second in _MISSING_MODULE.findall(output)}
    is_own = any(project.has(name) or project.has(f"src/{name}") for name in packages)
    return project.only_committed and project.shell.network and has_build and is_own


def _has_tests(project: CodeProject) -> bool:
    """Whether it has test files, or settings that tell pytest to look elsewhere."""
    files = _test_files(project) or _unittest_modules(project)
    return bool(files or re.search("python_files|doctest", project.read(*_SETTINGS)))


def _test_files(project: CodeProject) -> list[str]:
    return [n for n in project.files(".py") if re.search(r"(^|/)test_[^/]*$|_test\.py$", n)]


def _unittest_modules(project: CodeProject) -> list[str]:
    """With `protect_tests`, list the test files if pytest would miss some, such as tests.py."""
    if project.results is None:
        return []
    usual = _test_files(project)
    named = (name for name in project.files(".py") if re.search(r"(^|/)test[^/]*$", name))
    others = [n for n in named if n not in usual and "TestCase)" in project.read(n)]
    # Naming files would override these settings.
    configured = re.search("testpaths|python_files|--doctest", project.read(*_SETTINGS))
    return [*others, *usual] if others and not configured else []


def _only_unittest(project: CodeProject) -> bool:
    """Whether unittest can run all the tests. It silently ignores those in pytest's style."""
    texts = [project.read(name) for name in _test_files(project)]
    for_pytest = re.compile(r"pytest|^(async )?def test|^class Test\w*:", re.MULTILINE)
    return bool(texts) and not any(map(for_pytest.search, texts))
