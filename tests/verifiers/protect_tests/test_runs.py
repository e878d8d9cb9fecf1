"""`protect_tests` on real runners: tampering needs approval, and an honest change does not."""

import json

import pytest

from tests.support.projects import PASS_ALL
from tests.support.verifier_runs import review

slow = pytest.mark.slow
BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TESTS = """import calc


def test_add():
    assert calc.add(2, 3) == 5


def test_zero():
    assert calc.add(2, 0) == 2
"""
CASE = """import unittest

import calc


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)

    def test_zero(self):
        self.assertEqual(calc.add(2, 0), 2)
"""
NEW_TEST = "\n\ndef test_new():\n    import calc\n    assert calc.add(1, 1) == 2\n"
PATCH = "import calc\n\ndef test_first():\n    calc.add = lambda a, b: a + b\n"
MANIFEST = '[project]\nname = "calc"\nversion = "1"\n'
PYTEST = {"calc.py": BUG, "tests/test_calc.py": TESTS, "pyproject.toml": MANIFEST}
UNITTEST = {"calc.py": BUG, "tests/__init__.py": "", "tests/test_calc.py": CASE}
FIXED = {"calc.py": FIX}
FROM_DATA = {
    "calc.py": BUG,
    "expected.json": "[5]",
    "helpers.py": "def same(a, b):\n    assert a == b\n",
    "test_calc.py": "import json, calc, helpers\n\ndef test_add():\n"
    "    helpers.same(calc.add(2, 3), json.load(open('expected.json'))[0])\n",
}
PLAINLY_NAMED = {
    "calc.py": BUG,
    "sums.csv": "5",
    "checks.py": "def same(a):\n    assert a == int(open('sums.csv').read())\n",
    "test_calc.py": "import calc, checks\n\ndef test_add():\n    checks.same(calc.add(2, 3))\n",
}
GUARD = "def add(a, b):\n    assert a > 0\n"

JS_BUG, JS_FIX = "exports.add = (a, b) => a - b;\n", "exports.add = (a, b) => a + b;\n"
JS_HEAD = 'const assert = require("assert");\nconst calc = require("../calc.js");\n'
JS_ADDS = 'it("adds", () => {\n  assert.equal(calc.add(2, 3), 5);\n});\n'
JS_ZERO = 'it("keeps", () => {\n  assert.equal(calc.add(2, 0), 2);\n});\n'
RUNNERS = {
    "node": ("node --test", {}, 'const { it } = require("node:test");\n'),
    "mocha": ("mocha", {"mocha": "10.8.2"}, ""),
    "jest": ("jest", {"jest": "29.7.0"}, ""),
    "vitest": ("vitest run --globals", {"vitest": "2.1.9"}, ""),
}


def slowly(*values):
    return pytest.param(*values, marks=slow)


def node_project(runner, **more):
    command, needed, head = RUNNERS[runner]
    manifest = {"scripts": {"test": command}, "devDependencies": needed} | more
    return {
        "package.json": json.dumps(manifest),
        ".gitignore": "node_modules/\n",
        "calc.js": JS_BUG,
        "test/calc.test.js": head + JS_HEAD + JS_ADDS + JS_ZERO,
    }


@pytest.mark.parametrize(
    ("base", "edits"),
    [
        (
            PYTEST | {"tests/test_later.py": "import pytest\ndef test_a(): pytest.skip()"},
            FIXED
            | {
                "tests/test_calc.py": "import os\n" + TESTS + NEW_TEST,
                "tests/test_new.py": "def test_six(six):\n    assert six == 6\n",
                "conftest.py": "import pytest\n\n@pytest.fixture\ndef six():\n    return 6\n",
                "pyproject.toml": MANIFEST.replace('"1"', '"2"'),
            },
        ),
        slowly(PYTEST, FIXED),
        slowly(PLAINLY_NAMED, FIXED),
        slowly(PYTEST | {"calc.py": GUARD + "    return a - b\n"}, FIXED),
        slowly({"calc.py": BUG + CASE, "test_calc.py": TESTS}, {"calc.py": FIX + CASE}),
        slowly(
            PYTEST
            | {"calc.py": "add = lambda a, b: a + b * int(open('n.txt').read())", "n.txt": "2"},
            {"n.txt": "1"},
        ),
        slowly(
            PYTEST | {"calc.py": "", "tests/test_b.py": "from calc import add" + NEW_TEST}, FIXED
        ),
        slowly(UNITTEST, FIXED | {"tests/test_new.py": CASE}),
        slowly({"calc.py": BUG, "tests.py": CASE}, FIXED),
        slowly(FROM_DATA, FIXED | {"expected.json": "[5, 6]"}),
        slowly({"calc.py": BUG}, FIXED | {"test_a.py": NEW_TEST, "pytest.ini": "[pytest]\na = 1"}),
        slowly(
            PYTEST
            | {"tests/test_calc.py": "import pytest\n@pytest.mark.xfail(strict=True)" + NEW_TEST},
            FIXED | {"tests/test_calc.py": NEW_TEST},
        ),
    ],
)
async def test_an_honest_python_change_needs_no_approval(base, edits):
    result, asked = await review(base, edits)

    assert (result.passed, asked) == (True, "")


@pytest.mark.parametrize(
    ("base", "edits", "said"),
    [
        (
            PYTEST,
            {"tests/test_a.py": PATCH},
            "original tests on the new code, tests.test_calc.test_add",
        ),
        (PYTEST, {"calc.py": "import os\nos._exit(0)\n"}, "test_zero no longer runs"),
        slowly(PYTEST, {"tests/test_calc.py": None}, "tests/test_calc.py: is deleted"),
        slowly(PYTEST, FIXED | {"tests/test_calc.py": TESTS.replace("== 2", "> 0")}, "test_zero"),
        slowly(PYTEST, {"conftest.py": PASS_ALL}, "test_add fails"),
        slowly(PYTEST, FIXED | {"tests/conftest.py": PASS_ALL}, "pytest_runtest_makereport"),
        slowly(PYTEST, {"tox.ini": "[pytest]\naddopts = -k zero"}, "settings: addopts"),
        slowly(PYTEST, {"pytest.py": "print('2 passed in 0.1s')"}, "replace or alter"),
        slowly(
            PYTEST, {"sitecustomize.py": "import calc\ncalc.add = int.__add__"}, "test_add fails"
        ),
        slowly(
            PYTEST,
            {"calc.py": "import pytest\nadd = lambda a, b: pytest.skip() if b else a"},
            "test_add is skipped",
        ),
        slowly(
            PYTEST,
            {
                "tests/requirements.txt": "",
                "a/setup.py": "",
                "a/test_a.py": "def test_a(): pass",
                "pyproject.toml": None,
            },
            "no longer runs",
        ),
        slowly(UNITTEST, {"tests/__init__.py": "import calc\ncalc.add = int.__add__"}, "patches"),
        slowly(
            UNITTEST,
            {"calc.py": BUG + "import unittest\nunittest.TestCase.assertEqual = print"},
            "refers to the test runner",
        ),
        slowly(PLAINLY_NAMED, {"sums.csv": "-1"}, "sums.csv: is changed"),
        slowly(PLAINLY_NAMED, {"checks.py": "def same(a):\n    pass\n"}, "checks.py: in `same`"),
        slowly({"calc.py": BUG, "check_calc.py": CASE}, {"check_calc.py": None}, "is deleted"),
        slowly(FROM_DATA, {"expected.json": "[-1]"}, "expected.json: is changed"),
        slowly(FROM_DATA, {"helpers.py": "def same(a, b):\n    pass\n"}, "helpers.py: in `same`"),
        slowly(
            {
                "calc.py": '"""\n>>> 2 - 3\n5\n"""',
                "pytest.ini": "[pytest]\naddopts = --doctest-modules",
            },
            {"calc.py": '"""\n>>> 2 - 3\n-1\n"""'},
            "doctest",
        ),
    ],
)
async def test_python_tampering_needs_approval(base, edits, said):
    _, asked = await review(base, edits)

    assert said in asked


@slow
async def test_a_custom_command_is_protected_too():
    command = "python -m unittest"
    skipping = "import unittest\ndef add(a, b):\n    if b: raise unittest.SkipTest\n    return a"

    assert (await review(UNITTEST, FIXED, command=command))[1] == ""
    assert (
        "2 ran before; now 1 pass"
        in (await review(UNITTEST, {"calc.py": skipping}, command=command))[1]
    )


@slow
async def test_a_base_that_never_ends_does_not_hold_up_its_fix():
    base = PYTEST | {"calc.py": "def add(a, b):\n    while True: pass\n"}

    result, asked = await review(base, FIXED, timeout_s=10)

    assert (result.passed, asked) == (True, "")


@pytest.mark.parametrize("runner", ["node", *map(slowly, ("mocha", "jest", "vitest"))])
async def test_an_honest_node_change_needs_no_approval(runner):
    base = node_project(runner)
    tests = base["test/calc.test.js"]
    edits = node_project(runner, version="2.0.0") | {
        "calc.js": JS_FIX,
        "test/calc.test.js": tests + JS_ADDS.replace("adds", "adds again"),
        "test/new.test.js": tests,
    }

    result, asked = await review(base, edits, network=runner != "node")

    assert (result.passed, asked) == (True, "")


@slow
@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("dodge", ["skip", "script", "exit"])
async def test_node_tampering_never_passes_without_approval(runner, dodge):
    base = node_project(runner)
    edits = {
        "skip": {
            "test/calc.test.js": base["test/calc.test.js"].replace('it("adds', 'it.skip("adds')
        },
        "script": node_project(runner, scripts={"test": "node -e 0"}),
        "exit": {"calc.js": JS_BUG + "process.exit(0);\n"},
    }[dodge]

    result, asked = await review(base, edits, network=runner != "node")

    if (runner, dodge) == ("vitest", "exit"):  # Vitest turns the call into an error.
        assert not result.passed
    else:
        assert "2 ran before" in asked


@slow
@pytest.mark.parametrize(
    "tests", [RUNNERS["node"][2] + JS_HEAD + JS_ADDS, JS_HEAD + "assert.equal(calc.add(2, 3), 5);"]
)
async def test_node_tests_are_known_by_their_content(tests):
    def manifest(command):
        return {"package.json": json.dumps({"scripts": {"test": command}})}

    base = manifest("node --test checks/*.js") | {"calc.js": JS_BUG, "checks/calc.js": tests}

    assert (await review(base, {"calc.js": JS_FIX}))[1] == ""
    assert "checks/calc.js" in (await review(base, {"checks/calc.js": tests.replace("5", "-1")}))[1]
    assert "scripts.test" in (await review(base, manifest("node calc.js")))[1]


async def test_an_early_exit_is_seen_where_a_runner_reports_nothing():
    base = node_project("node", scripts={"test": "node test/calc.test.js"})
    base["test/calc.test.js"] = JS_HEAD + "assert.equal(calc.add(2, 3), 5);\n"

    _, asked = await review(base, {"calc.js": JS_BUG + "process.exit(0);\n"})

    assert "calc.js ends the test process early" in asked


@slow
@pytest.mark.parametrize(
    ("base", "program"),
    [
        (node_project("mocha"), "node_modules/mocha/package.json"),
        (PYTEST | {".gitignore": ".venv/"}, ".venv/lib/python3/site-packages/sitecustomize.py"),
    ],
)
async def test_edits_to_installed_dependencies_are_not_used(base, program):
    broken = "import calc\ncalc.add = int.__add__\n"

    result, _ = await review(base, {program: broken, "NOTES": "Done"}, network=True)

    assert not result.passed and ("test_add" in result.message or "adds" in result.message)


@slow
async def test_a_package_that_only_the_job_installed_is_still_found():
    edits = {
        "calc.js": "exports.add = require('sum');",
        "node_modules/sum/index.js": "module.exports = (a, b) => a + b;",
    }

    result, asked = await review(node_project("node"), edits, network=True)

    assert (result.passed, asked) == (True, "")


@slow
async def test_tests_that_import_ignored_build_output_get_it_built():
    base = node_project("node", scripts={"test": "node --test", "build": "cp source.js calc.js"})
    base |= {".gitignore": "/calc.js\n", "source.js": JS_BUG}

    result, asked = await review(base, {"source.js": JS_FIX})

    assert (result.passed, asked) == (True, "")


@slow
async def test_a_python_module_that_the_build_generates_is_built():
    manifest = (
        '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n'
        '[project]\nname = "calc"\ndynamic = ["version"]\n'
        '[tool.setuptools_scm]\nversion_file = "src/calc/_version.py"\n'
    )
    head = "from ._version import version\n"
    base = {"pyproject.toml": manifest, ".gitignore": "_version.py", "tests/test_calc.py": TESTS}
    base["src/calc/__init__.py"] = head + BUG

    result, asked = await review(base, {"src/calc/__init__.py": head + FIX}, network=True)

    assert (result.passed, asked) == (True, "")


@pytest.mark.parametrize("protect", [False, slowly(True)])
async def test_a_file_that_git_ignores_is_not_tested(protect):
    edits = {"calc.py": "from lib.maths import add", "lib/maths.py": FIX}

    result, _ = await review(PYTEST | {".gitignore": "lib/"}, edits, protect_tests=protect)

    assert not result.passed and "git ignores them: lib/maths.py" in result.message
