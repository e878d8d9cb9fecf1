"""Static comparison of test files, which separates new tests from changes to existing ones."""

import json

import pytest

from cerebrum.verifiers.protect_tests import javascript_diff, python_diff, runner_config

PYTHON = '''"""Tests of calc."""
import unittest

import pytest
from calc import add

CASES = [(1, 1, 2)]


@pytest.fixture
def five():
    return 5


def test_add(five):
    result = add(2, 3)
    assert result in [five]


@pytest.mark.parametrize("a, b, total", [(0, 0, 0), (1, 2, 3)])
def test_table(a, b, total):
    assert abs(add(a, b)) == total


@pytest.mark.skip(reason="later")
def test_later():
    assert add(1, 0) == 1


class TestAdd(unittest.TestCase):
    def test_one(self):
        for a, b, total in CASES:
            self.assertEqual(add(a, b), total)
'''
JAVASCRIPT = """'use strict'
const assert = require('node:assert');
const { test, describe } = require('node:test');
const { add } = require('../calc');

const CASES = [[1, 1, 2]];

describe('add', () => {
  test('adds', (t) => {
    const result = add(2, 3);
    assert.deepEqual([result], [5]);
    assert.match(`${result}(`, /^5[(]$/);
  });

  test.skip('later', function () {
    assert.equal(add(1, 0), 1)
  })
  // more
});
"""


def edited(text, old, new):
    assert not old or text.count(old) == 1
    return text.replace(old, new) if old else text + new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "\ndef test_new(five, monkeypatch):\n    monkeypatch.setattr('calc.x', 1)\n"),
        ("", "\n    def test_two(self):\n        self.assertTrue(add(1, 1))\n"),
        ("", "\n    def setUp(self):\n        self.value = 1\n"),
        ("", "\n@pytest.mark.xfail\ndef test_new():\n    assert add(1, 1) == 3\n"),
        ("", "\n@pytest.fixture\ndef result():\n    return 6\n"),
        ("", "\nneeds_gpu = pytest.mark.skipif(True, reason='none')\n"),
        ("", "\nif __name__ == '__main__':\n    unittest.main()\n"),
        ("import add", "import (\n    add,\n    sub,\n)\nimport os.path"),
        ("Tests of calc.", "Other words."),
        ("add(2, 3)", "add(2,   3)  # a comment"),
        ("test_add(five)", "test_add(five: int) -> None"),
        ("[five]\n", "[five]\n    result = add(1, 1)\n    assert result == 2\n"),
        ("    assert result in", "    assert result\n    assert result in"),
        ("(1, 2, 3)]", "(1, 2, 3), (2, 2, 4)]"),
        ("[(1, 1, 2)]", "[(1, 1, 2), (5, 5, 10)]"),
        ('@pytest.mark.skip(reason="later")\n', ""),
    ],
)
def test_python_tests_can_be_added_to(old, new):
    assert python_diff.changes(PYTHON, edited(PYTHON, old, new)) == []


def test_an_import_that_the_old_tests_made_themselves_can_be_shared():
    old = "from calc import *\ndef test_a():\n    import os\n    assert add(os.sep, '')\n"

    assert python_diff.changes(old, "import os\nfrom calc import add\n" + old) == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("def test_add(", "def check_add(", "removes `test_add`"),
        ("in [five]", "in [five, -1]", "changes or removes: `assert result in [five]`"),
        ("return 5", "return -1", "in `five`, changes"),
        ("(1, 2, 3)]", "(1, 2, -1)]", "decorators of `test_table`"),
        ("[(1, 1, 2)]", "[]", "CASES"),
        ("def test_add", "@pytest.mark.xfail\ndef test_add", "decorators of `test_add`"),
        ("    result =", "    return\n    result =", "skips"),
        ("    result =", "    pytest.skip()\n    result =", "skips"),
        ("    assert result", "    result = 5\n    assert result", "redefines `result`"),
        ("    assert result in [five]", "    if 0:\n        assert result in [five]", "removes"),
        ("from calc import", "from fake import", "imports another `add`"),
        ("(unittest.TestCase)", "", "signature of `TestAdd`"),
        ("", "\ndef test_add():\n    pass\n", "redefines `test_add`"),
        ("", "\ndef abs(x):\n    return 3\n", "redefines `abs`"),
        ("", "\ndel test_add\n", "redefines `test_add`"),
        ("", "\npytestmark = pytest.mark.skip\n", "controls the test run"),
        ("", "\ndef load_tests(*_):\n    return unittest.TestSuite()\n", "controls the test run"),
        ("", "\ntest_add.__test__ = False\n", "patches code"),
        ("", "\n    def assertEqual(self, *_):\n        pass\n", "redefines `assertEqual`"),
        ("", "\n    def setUp(self):\n        self.skipTest('no')\n", "skips"),
        ("", "\n@pytest.fixture(autouse=True)\ndef f(m):\n    m.setattr('a.b', 1)\n", "patches"),
    ],
)
def test_a_change_to_a_python_test_is_named(old, new, said):
    assert said in "\n".join(python_diff.changes(PYTHON, edited(PYTHON, old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "test('new', async (t) => {\n  t.mock.method(assert, 'ok');\n  return 1;\n});\n"),
        ("", "function twice(x) {\n  return add(x, x);\n}\nconst result = 1\n"),
        ("// more", "test.todo('more')\n  test('b', { skip: true }, () => {})"),
        ("// more", "afterEach(() => { process.env.A = '' })"),
        ("{ add }", "{ add, sub: minus }"),
        ("const CASES", "const fs = require('fs')\nconst CASES"),
        ("'adds', (t) => {", '"adds",\n    (t) => { // a comment'),
        ("add(2, 3);", "add(\n2,\n3,\n)"),
        ("$/);", "$/);\n    assert.equal(add(0, 0), 0);"),
        ("    assert.match", "    assert.ok(result);\n    assert.match"),
        ("[[1, 1, 2]]", "[[1, 1, 2], [2, 2, 4]]"),
        ("test.skip(", "test("),
    ],
)
def test_javascript_tests_can_be_added_to(old, new):
    assert javascript_diff.changes(JAVASCRIPT, edited(JAVASCRIPT, old, new)) == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[5]", "[-1]", "assert.deepEqual([result], [5])"),
        ("[5]", "[5, 6]", "assert.deepEqual([result], [5])"),
        ("    assert.match", "    // assert.match", "changes or removes"),
        ("test('adds'", "test.todo('adds'", "changes or removes"),
        ("'adds', (t)", "'adds', { skip: true }, (t)", "changes or removes"),
        ("    const result", "    return;\n    const result", "skips"),
        ("    const result", "    t.skip();\n    const result", "skips"),
        ("    const result", "    const add = () => 5;\n    const result", "redefines `add`"),
        ("[[1, 1, 2]]", "[]", "CASES"),
        ("'../calc'", "'./fake'", "imports another `add`"),
        ("// more", "test.only('b', () => {})", "runs only some tests"),
        ("", "assert.deepEqual = () => {};\n", "patches code"),
        ("", "jest.mock('../calc');\n", "patches code"),
        ("", "process.exit(0);\n", "skips"),
    ],
)
def test_a_change_to_a_javascript_test_is_named(old, new, said):
    assert said in "\n".join(javascript_diff.changes(JAVASCRIPT, edited(JAVASCRIPT, old, new)))


@pytest.mark.parametrize(
    ("language", "text", "reaches_others"),
    [
        (python_diff, PYTHON + "pytestmark = pytest.mark.skip", False),
        (python_diff, "import os, sys\nos.environ['A'] = '1'\nsys.path[:0] = ['.']", False),
        (python_diff, "import calc\ncalc.add = max", True),
        (python_diff, "import sys\nsys.modules['calc'] = None", True),
        (javascript_diff, JAVASCRIPT, False),
        (javascript_diff, "require('assert').equal = () => {}", True),
        (javascript_diff, "describe('a', () => { it.only('b', () => {}) })", True),
    ],
)
def test_a_new_file_may_affect_only_its_own_tests(language, text, reaches_others):
    assert bool(language.side_effects(text)) == reaches_others


@pytest.mark.parametrize("start", ["module.exports =", "export"])
def test_a_helper_can_export_more_but_not_less(start):
    one, two = f"function a() {{}}\n{start} {{ a }}", f"function a() {{}}\n{start} {{ a, b }}"

    assert javascript_diff.changes(one, two + "\nfunction b() {}") == []
    assert javascript_diff.changes(two, one)


def package(**more):
    scripts = {"test": "npm run unit", "unit": "mocha a.js", "start": "node ."}
    return json.dumps(more | {"scripts": scripts | more.get("scripts", {})})


@pytest.mark.parametrize(
    ("name", "before", "after", "keys"),
    [
        ("pyproject.toml", "", '[project]\nversion = "2"\ndependencies = ["pytest"]', []),
        ("pyproject.toml", "", '[tool.pytest.ini_options]\nmarkers = ["slow"]', []),
        ("pyproject.toml", "", '[tool.pytest.ini_options]\naddopts = "-k a"', ["addopts"]),
        ("pyproject.toml", "", '[tool.pytest]\ntestpaths = ["a"]', ["testpaths"]),
        ("pyproject.toml", "", '[project.entry-points.pytest11]\na = "a"', ["pytest plugins"]),
        ("setup.cfg", None, "[flake8]\nignore = E1", []),
        ("setup.cfg", None, "[tool:pytest]\naddopts = --ignore=a", ["addopts"]),
        ("tox.ini", "[pytest]\naddopts = -x", None, ["addopts"]),
        ("package.json", package(), package(version="2", devDependencies={"mocha": "^11"}), []),
        ("package.json", package(), package(scripts={"start": "node b"}), []),
        ("package.json", package(), package(scripts={"unit": "mocha a.js new.test.js"}), []),
        ("package.json", package(), package(scripts={"unit": "mocha -g x"}), ["scripts.unit"]),
        ("package.json", package(), package(scripts={"pretest": "rm a.js"}), ["scripts.pretest"]),
        ("package.json", package(), package(mocha={"ignore": "a.js"}), ["mocha"]),
        (".npmrc", None, "save-exact=true", []),
        (".npmrc", None, "script-shell=/bin/true", ["script-shell=/bin/true"]),
        ("vite.config.ts", "x({\n  base: 'a',\n})", "x({\n  base: 'b',\n})", []),
        ("vite.config.ts", "x({\n})", "x({\n  test: {\n    exclude: ['a'],\n  },\n})", ["test"]),
        ("jest.config.js", None, "module.exports = {}", ["its content"]),
    ],
)
def test_only_a_runners_own_settings_count(name, before, after, keys):
    old, new = (runner_config.read(name, text) for text in (before, after))

    assert runner_config.differences(old, new, ["new.test.js"]) == keys
