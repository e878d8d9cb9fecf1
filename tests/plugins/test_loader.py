import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cerebrum import Subject, limits
from cerebrum.plugins.loader import load_plugins
from tests.support.plugins import write_plugins


def tool(value, name="answer", first=""):
    return f"import cerebrum\n{first}\ncerebrum.register_tool({name!r})(lambda: {value})\n"


def python(code, **env):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | env, timeout=60).strip()


def test_the_built_ins_need_no_folder(tmp_path):
    plugins = load_plugins([tmp_path / "missing"])
    assert {"schema", "verdict"} <= plugins.verifiers.keys()
    assert {"list", "concat", "merge", "vote"} <= plugins.aggregators.keys()
    assert plugins.errors == []


def test_every_way_of_writing_a_verifier_registers(tmp_path):
    plugins = write_plugins(
        tmp_path,
        checks="""
        from cerebrum import Verifier, register_verifier
        class Base(Verifier):
            def verify(self, subject): return subject.output
        class Named(Base):
            name = "named"
        class Unnamed(Named): pass
        @register_verifier("both")
        class Both(Base):
            name = "both"
        @register_verifier("plain")
        class Plain:
            def verify(self, subject): return subject.output
            def check_params(self, params): return ["no"]
        @register_verifier("function")
        def function(subject): return subject.output
        """,
    )
    assert plugins.errors == []
    for name in ("named", "both", "plain", "function"):
        assert plugins.verifiers[name].name == name
        assert plugins.verifiers[name].verify(Subject(True)) is True
    assert plugins.verifiers["plain"].check_params({}) == ["no"]
    assert plugins.verifiers["function"].check_params({}) == []


def test_changes_load_without_a_restart_and_leave_no_cache(tmp_path):
    first = write_plugins(tmp_path, a=tool("_n.N", first="import _n"), _n="N = 1")
    assert first.tools["answer"]() == 1
    assert load_plugins([tmp_path]) is first
    assert write_plugins(tmp_path, _n="N = 2").tools["answer"]() == 2
    assert write_plugins(tmp_path, b=tool(3, "other")).tools.keys() == {"answer", "other"}
    (tmp_path / "plugins/a.py").unlink()
    assert load_plugins([tmp_path]).tools.keys() == {"other"}
    assert first.tools["answer"]() == 1
    assert not list(tmp_path.rglob("__pycache__"))


def test_an_edit_to_an_old_file_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("cerebrum.plugins.folders._CLOCK_STEP_NS", -(10**9))
    first = write_plugins(tmp_path, a=tool(1))
    assert load_plugins([tmp_path]) is first
    assert write_plugins(tmp_path, a=tool(22)).tools["answer"]() == 22


def test_two_projects_keep_their_names_apart_and_the_nearest_wins(tmp_path):
    late = "def late():\n    from helper import N\n    return N"
    for n in (1, 2):
        write_plugins(tmp_path / str(n), a=tool("late()", first=late), helper=f"N = {n}")
    assert load_plugins([tmp_path / "1", tmp_path / "2"]).tools["answer"]() == 1
    assert load_plugins([tmp_path / "2", tmp_path / "1"]).tools["answer"]() == 2
    assert "answer" not in load_plugins([]).tools
    assert "helper" not in sys.modules


def test_packages_and_siblings_import_without_hiding_libraries(tmp_path):
    files = {
        "pack/__init__": "from . import inner",
        "pack/inner": tool("pack.deep.N + M", first="import pack.deep\nfrom .._m import M"),
        "pack/deep": "N = 1",
        "_m": "M = 2",
        "_unused": "raise SystemExit",
        ".hidden": "raise SystemExit",
        "json": "",
        "yaml": tool("json.dumps(yaml.safe_load('a'))", "libraries", "import json, yaml"),
        "my-file": tool(1, "hyphen"),
    }
    plugins = write_plugins(tmp_path, **files)
    assert plugins.errors == []
    assert {name: run() for name, run in plugins.tools.items()} == {
        "answer": 3,
        "libraries": '"a"',
        "hyphen": 1,
    }


def test_beside_a_scenarios_folder_only_files_that_import_cerebrum_run(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/ours.py").write_text(tool(1), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "plugins/theirs.py").write_text("# not for cerebrum\nraise SystemExit")
    plugins = load_plugins([tmp_path / "scenarios"])
    assert (list(plugins.tools), plugins.errors) == (["answer"], [])
    assert not load_plugins([tmp_path / "flows"]).tools


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("def broken(:", "SyntaxError"),
        ("import not_installed", "not_installed"),
        ("import json; json.loads('')", "JSONDecodeError"),
        ("cerebrum.register_tool(print)", "give the plugin a name"),
    ],
)
def test_a_broken_file_is_reported_and_the_others_load(tmp_path, line, expected):
    plugins = write_plugins(tmp_path, a=tool(1, "half") + line, b=tool(2))
    (error,) = plugins.errors
    assert error.startswith(f"{tmp_path}/plugins/a.py:4: ")
    assert expected in error
    assert list(plugins.tools) == ["answer"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cerebrum.register_verifier('schema')(print)", "belongs to a built-in"),
        ("cerebrum.register_tool('answer')(print)", "already taken"),
        ("class Empty(cerebrum.Verifier): name = 'empty'", "needs a method verify"),
    ],
)
def test_a_bad_registration_is_reported_and_replaces_nothing(tmp_path, line, expected):
    plugins = write_plugins(tmp_path, a=tool(1) + line)
    (error,) = plugins.errors
    assert "a.py:4: " in error and expected in error
    assert plugins.tools["answer"]() == 1
    assert plugins.verifiers == load_plugins([]).verifiers


def test_a_file_that_hangs_times_out(tmp_path, monkeypatch):
    load_plugins([])
    monkeypatch.setattr(limits, "MAX_PLUGIN_LOAD_SECONDS", 1)
    hang = tool(1, "half") + "import threading; threading.Event().wait()"
    plugins = write_plugins(tmp_path, a=hang, b=tool(2))
    assert "still loading" in plugins.errors[0]
    assert list(plugins.tools) == ["answer"]


def test_printing_at_import_stays_off_stdout(tmp_path, capsys):
    write_plugins(tmp_path, a="print('hello')")
    assert capsys.readouterr() == ("", "hello\n")


def test_threads_share_one_load(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/a.py").write_text(tool(1))
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(load_plugins, [[tmp_path]] * 16))) == 1


def test_installed_packages_load_through_entry_points(tmp_path):
    info = tmp_path / "acme-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[cerebrum.plugins]\na = acme\nb = acme_gone\n")
    (tmp_path / "acme.py").write_text(tool(1))
    output = python(
        "import acme; from cerebrum.plugins.loader import load_plugins\n"
        "found = load_plugins([]); print(list(found.tools), found.errors)",
        PYTHONPATH=str(tmp_path),
    )
    assert output.startswith("['answer']")
    assert "entry point b = acme_gone: ModuleNotFoundError" in output


def test_heavy_libraries_load_only_when_needed():
    output = python(
        "import sys, cerebrum; print('pydantic' in sys.modules)\n"
        "from cerebrum import *\n"
        "import cerebrum.spec.templates.renderer, cerebrum.plugins.loader as loading\n"
        "loading.load_plugins([])\n"
        "print({'jsonschema', 'temporalio', 'openai', 'anthropic'} & sys.modules.keys())"
    )
    assert output.split() == ["False", "set()"]
