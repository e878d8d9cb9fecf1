"""Installing a wheel in its own environment, with real pip and a local folder of wheels."""

import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cerebrum.errors import CerebrumError
from cerebrum.programs import pypi

PIP_ENV = dict(os.environ)
GREETER = pypi.Wheel("greeter", "1.0", "greet")
CONTENTS = {
    "greeter.py": "def main(): print('hello')",
    "greeter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
    "greeter-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "greeter-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
    "greeter-1.0.dist-info/RECORD": "",
}


@pytest.mark.slow
def test_a_failed_install_leaves_nothing_and_the_next_happens_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CEREBRUM_CACHE_DIR", str(tmp_path / "a cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(CerebrumError, match=r"Could not install greeter 1\.0.*Check the network"):
        pypi.install(GREETER)
    assert [path.name for path in GREETER.prefix.parent.iterdir()] == ["greeter.lock"]

    (GREETER.prefix.parent / "greeter-1.0-env-interrupted").mkdir()
    with zipfile.ZipFile(tmp_path / "greeter-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in CONTENTS.items():
            wheel.writestr(name, text)
    with ThreadPoolExecutor() as threads:
        (built,) = set(threads.map(lambda _: pypi.install(GREETER).resolve(), range(3)))
    assert subprocess.check_output([built], text=True) == "hello\n"
    assert list(GREETER.prefix.parent.glob("*-env-*")) == [built.parent.parent]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "machine", "tag"),
    [("darwin", "x86_64", "macosx_13_0_x86_64"), ("darwin", "arm64", "macosx_13_0_arm64")],
)
def test_semgrep_has_a_wheel_for_each_mac(system, machine, tag, tmp_path):
    pin = f"semgrep=={pypi.semgrep_for(system, machine).version}"
    options = ["--no-deps", "--only-binary=:all:", f"--platform={tag}", f"--dest={tmp_path}"]

    subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, pin], env=PIP_ENV, check=True
    )

    assert [wheel.stem.endswith(machine) for wheel in tmp_path.iterdir()] == [True]
