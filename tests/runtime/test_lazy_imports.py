"""The providers' SDKs as a worker imports them. Each case needs a process of its own."""

import subprocess
import sys

import pytest

from tests.support.files import write_files

INSTALL = "from cerebrum.runtime import lazy_imports; lazy_imports.install()\n"
# Prints where each exported name of the SDK's generated packages was defined.
LIST_NAMES = """
import ast, importlib, pathlib, sys
root = pathlib.Path(importlib.import_module(sys.argv[1]).__file__).parent
for file in sorted([*root.glob("types/**/__init__.py"), *root.glob("resources/**/__init__.py")]):
    package = importlib.import_module(".".join(file.parent.relative_to(root.parent).parts))
    imports = [node for node in ast.parse(file.read_bytes()).body if type(node) is ast.ImportFrom]
    for name in (alias.asname or alias.name for node in imports for alias in node.names):
        if name != "annotations":
            value = getattr(package, name)
            print(package.__name__, name, value if isinstance(value, type) else type(value))
"""


def python(code, *args, cwd=None):
    command = [sys.executable, "-c", code, *args]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_only_a_package_that_just_re_exports_names_is_deferred(tmp_path):
    files = {
        "__init__.py": "from . import types",
        "types/__init__.py": "from .a import A as A\nfrom .b import B as Renamed",
        "types/a.py": "print('a'); A = 1",
        "types/b.py": "print('b'); B = 2",
        "types/computed/__init__.py": "from ..a import A\nC = A + 2",
        "types/shadowed/__init__.py": "from .d import d",
        "types/shadowed/d.py": "d = 4",
    }
    write_files(tmp_path / "openai", files)
    code = """
from openai import types
print("imported", hasattr(types, "missing"), "Renamed" in dir(types))
print(types.Renamed)
import openai.types.shadowed.d
print(types.computed.C, types.shadowed.d)
from openai.types import *
print(A, Renamed)
"""

    printed = python(INSTALL + code, cwd=tmp_path)

    assert printed == ["imported False True", "b", "2", "a", "3 4", "1 2"]


def test_the_real_sdk_loads_few_of_its_types():
    code = "import sys, openai; print(sum(m.startswith('openai.types') for m in sys.modules))"

    assert int(python(INSTALL + code)[0]) < 100  # It has about 600.


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_a_plugin_finds_every_name_of_an_sdk(sdk):
    names = python(LIST_NAMES, sdk)

    assert len(names) > 1_000
    assert python(INSTALL + LIST_NAMES, sdk) == names


def test_unused_extras_are_left_out_and_can_be_imported_later():
    code = """
import sys
from cerebrum.util.optional_imports import without_unused_extras
extras = {"grpc", "opentelemetry.sdk.metrics"}
with without_unused_extras():
    import redis, temporalio
print(sorted(extras & sys.modules.keys()))
print([__import__(name).__name__ for name in sorted(extras)])
"""

    assert python(code) == ["[]", "['grpc', 'opentelemetry']"]
