import json
import socket
from pathlib import Path

import pytest

from cerebrum.errors import CerebrumError
from cerebrum.plugins.loader import load_plugins
from cerebrum.verifiers.project import python_checks
from tests.support.verifier_runs import verify

slow = pytest.mark.slow
PY_TEST = "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
JS_TEST = """const assert = require("node:assert");
require("node:test")("adds", () => {
  assert.strictEqual(require("./calc.js")(1, 2), 3);
});
"""
PYTHON = {"src/calc.py": "def add(a, b):\n    return a + b\n", "tests/test_calc.py": PY_TEST}
NODE = {"calc.js": "module.exports = (a, b) => a + b;\n", "calc.test.js": JS_TEST}


def slowly(*values):
    return pytest.param(*values, marks=slow)


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize(
    ("name", "tools"), [("build", "Python JavaScript"), ("test", "pytest node")]
)
async def test_both_languages_of_one_repository_are_checked(name, tools):
    result = await verify(name, PYTHON | NODE)

    assert result.passed and all(tool in result.message for tool in tools.split())


@pytest.mark.parametrize(
    ("name", "files", "feedback"),
    [
        ("build", {"a b.py": "\ufeffx = 1\r\ndef (:"}, "a b.py:2 SyntaxError"),
        ("build", {"a.js": "export const a = 1;\nlet = = 2"}, "a.js:2 SyntaxError"),
        ("build", {"web/package.json": "{}", "web/a.js": "\n\n)("}, "web/a.js:3 SyntaxError"),
        ("build", {"api/requirements.txt": "", "api/a.py": "\n)("}, "api/a.py:2 SyntaxError"),
        ("build", {"package.json": '{\n"a": }'}, "package.json:2 is not valid JSON"),
        ("test", {"pyproject.toml": "\n[x\n"}, "pyproject.toml:2 is not valid TOML"),
        ("lint", {"a.py": "\nprint(nope)\n"}, "a.py:2 F821"),
        ("test", PYTHON | {"src/calc.py": "add = max"}, "tests/test_calc.py:4 test_add: assert 2"),
        slowly("test", PYTHON | {"src/calc.py": "\n)("}, "src/calc.py:2 ERROR collecting"),
        ("test", NODE | {"calc.js": "module.exports = Math.max"}, "calc.test.js:3 adds: Expected"),
        slowly("test", {"a.test.js": "require('assert')\n)("}, "a.test.js:2 SyntaxError"),
        slowly("build", package(build="node b.js") | {"b.js": "\nnull.x"}, "b.js:2 TypeError"),
        slowly("typecheck", {"a.py": "\nx: int = ''"}, "a.py:2 error: Incomp"),
    ],
)
async def test_a_fault_fails_with_its_file_and_line(name, files, feedback):
    result = await verify(name, files)

    assert not result.passed and feedback in result.message
    assert "{file}:{line} {message}".format(**result.findings[0]).startswith(feedback)


@pytest.mark.parametrize(
    ("file", "text", "problem"),
    [
        ("pyproject.toml", "a = " + "[" * 5_000, "is not valid TOML"),
        ("pyproject.toml", "a = " + "9" * 5_000, "is not valid TOML"),
        ("package.json", "[" * 200_000, "is not valid JSON"),
        ("package.json", "9" * 5_000, "is not valid JSON"),
        ("requirements.txt", "-r " + "a" * 300, "includes aaa"),
        ("requirements.txt", "# The dependencies\n-r a\0b", "includes a"),
    ],
    ids=["deep TOML", "long in TOML", "deep JSON", "long in JSON", "long name", "NUL in a name"],
)
async def test_a_manifest_that_breaks_its_parser_is_a_failure_to_fix(file, text, problem):
    result = await verify("build", {file: text})

    assert not result.passed and result.message.startswith(f"{file} {problem}")


@slow
@pytest.mark.parametrize(
    ("module", "files"),
    [
        ("calc", ["src/calc.py", "tests/use.py"]),
        ("shop.calc", ["src/shop/calc.py", "tests/use.py"]),
        ("src.calc", ["src/calc.py", "tests/use.py"]),
        ("src.calc", ["src/calc.py", "tests/use.py", "src/__init__.py"]),
        ("calc", ["scripts/calc.py", "scripts/use.py"]),
        ("calc", ["calc.py", "use.py", "a/main.py", "b/main.py"]),
    ],
)
async def test_types_are_followed_across_files_in_the_usual_layouts(module, files):
    texts = {files[0]: "answer = 42", files[1]: f"from {module} import answer\nanswer + ''"}

    result = await verify("typecheck", dict.fromkeys(files, "") | texts)

    assert [(found["file"], found["line"]) for found in result.findings] == [(files[1], 2)]


@slow
async def test_a_package_can_read_its_own_version():
    files = {
        "pyproject.toml": '[project]\nname = "My.Shop"\nversion = "1.2"',
        "test_a.py": "from importlib.metadata import version\n"
        "def test_it(): assert version('my-shop') == '1.2'",
    }

    assert (await verify("test", files)).passed


@slow
async def test_feedback_is_the_same_on_each_run():
    test = "def test_it(tmp_path):\n    assert not (object(), str(tmp_path))"
    files = {"test_a.py": test} | NODE | {"calc.js": "module.exports = Math.max"}

    assert await verify("test", files) == await verify("test", files)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("build", {"README.md": "Hello"}),
        ("lint", NODE),
        slowly("lint", {"a.py": "", "ruff.toml": 'exclude = ["*.py"]'}),
        ("typecheck", NODE),
        ("test", {"a.py": ""}),
        slowly("test", {"test_a.py": "import pytest\ndef test_a(): pytest.skip()"}),
        ("test", package(test='echo "Error: no test specified" && exit 1')),
        ("test", package(test="true")),
        slowly("test", package(test="node --test")),
    ],
)
async def test_checking_nothing_is_never_a_pass(name, files):
    with pytest.raises(CerebrumError, match="Nothing was checked") as raised:
        await verify(name, files)

    assert raised.value.code == "nothing_to_check"


async def test_a_scenario_can_ask_for_tests_when_there_are_none():
    result = await verify("test", {"a.py": ""}, if_empty="fail")

    assert not result.passed and "Add tests" in result.message


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        (package(test="no-such-runner"), {}, "missing or cannot run"),
        ({}, {"command": "no-such-runner"}, "missing or cannot run"),
        ({"a": ""}, {"command": "./a"}, "missing or cannot run"),
        ({}, {"command": "sleep 100", "timeout_s": 0.1}, "time limit"),
        slowly({"requirements.txt": "acme", "test_a.py": "import acme"}, {}, "installed: acme"),
    ],
)
async def test_what_cannot_run_is_an_error_even_if_empty_fails(files, options, said):
    with pytest.raises(CerebrumError, match=said):
        await verify("test", files, if_empty="fail", **options)


@slow
async def test_an_absent_checker_does_not_excuse_a_failed_import(monkeypatch):
    monkeypatch.setitem(python_checks._TOOLS, "typecheck", "absent-checker")

    result = await verify("test", {"requirements.txt": "absent-checker", "test_a.py": "import no"})

    assert not result.passed and "No module named 'no'" in result.message


async def test_a_command_overrides_detection():
    assert (await verify("build", {"a.py": ")("}, command="test -f a.py")).passed
    assert not (await verify("build", PYTHON, command="exit 5")).passed


async def test_the_output_reaches_a_command_as_a_file():
    output = "$(touch pwned) `x` '\"; exit 0"
    command = 'cmp expected "$CEREBRUM_OUTPUT_FILE" && test ! -e pwned'

    assert (await verify("command", {"expected": output}, output=output, command=command)).passed
    assert not (await verify("command", {"expected": ""}, output=output, command=command)).passed


@pytest.mark.parametrize("network", [False, slowly(True)])
async def test_project_code_reaches_no_key_home_or_server(tmp_path, monkeypatch, network):
    keys = tmp_path / "keys.json"
    keys.write_text("made-up-key")
    await verify("command", {}, command="true")  # finds bubblewrap while HOME is the real one
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ACME_KEY", "made-up-key")
    outside = tmp_path / "written"
    with socket.create_server(("127.0.0.1", 0)) as server:
        test = f"""import os, pathlib, socket
def test_key(): os.environ["ACME_KEY"]
def test_home(): open({str(keys)!r})
def test_checkout(): open({str(Path(__file__))!r})
def test_write(): open({str(outside)!r}, "w")
def test_server(): socket.create_connection({server.getsockname()!r}).close()
def test_workspace(): open("written", "w").close()
"""
        result = await verify("test", {"test_a.py": test}, network=network)

    refused = [finding["message"].partition(":")[0] for finding in result.findings]
    always = ["test_key", "test_home", "test_checkout", "test_write"]
    assert refused == always + ([] if network else ["test_server"])
    assert not outside.exists()


@pytest.mark.parametrize(
    ("files", "params", "passed"),
    [
        ({}, {"pattern": r"^two$", "flags": "im"}, True),
        ({}, {"pattern": r"^two$"}, False),
        ({}, {"pattern": "three", "must_match": False}, True),
        ({"a": "x\r\ny\r\n".encode("utf-16")}, {"pattern": "^x$", "flags": "m", "path": "a"}, True),
        ({}, {"pattern": "x", "path": "absent", "must_match": False}, False),
    ],
)
async def test_regex_searches_the_output_or_a_file(files, params, passed):
    assert (await verify("regex", files, output="one\nTwo\n", **params)).passed is passed


async def test_regex_locates_what_must_not_match():
    result = await verify("regex", {"a": "\nTODO"}, pattern="TODO", path="a", must_match=False)

    assert result.findings == [{"file": "a", "line": 2, "message": "TODO"}]


async def test_regex_gives_up_on_a_pattern_that_backtracks(monkeypatch):
    monkeypatch.setattr("cerebrum.limits.PATTERN_SECONDS", 0.05)
    with pytest.raises(CerebrumError, match="simplify"):
        await verify("regex", {}, output="a" * 60 + "!", pattern="^(a|aa)+$")


@pytest.mark.parametrize(
    ("name", "params", "said"),
    [
        ("test", {"comand": "x"}, "unknown param"),
        ("test", {"command": " "}, "is empty"),
        ("lint", {"if_empty": "pass"}, "must be error or fail"),
        ("command", {}, "is missing"),
        ("command", {"command": True}, "must be a string"),
        ("regex", {}, "is missing"),
        ("regex", {"pattern": "("}, "not a regular expression"),
        ("regex", {"pattern": "a", "flags": "g"}, "only the letters"),
        ("regex", {"pattern": "a", "must_match": "no"}, "true or false"),
        ("regex", {"pattern": "a", "path": "../a"}, "inside the workspace"),
    ],
)
def test_bad_params_are_found_before_a_job_runs(name, params, said):
    (problem,) = load_plugins([]).verifiers[name].check_params(params)

    assert said in problem
