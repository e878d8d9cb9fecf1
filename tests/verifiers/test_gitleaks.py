"""The `gitleaks` verifier: the real Kingfisher, and a stand-in for the gitleaks program."""

import asyncio
import io
import json
import shutil
import sys
import zipfile

import psutil
import pytest

from cerebrum.errors import CerebrumError
from cerebrum.verifiers.gitleaks import GitleaksVerifier
from tests.support.scans import paths, random_text, reveals, stripe_key, subject
from tests.support.stack import until

# It takes gitleaks' documented options, obeys a `.gitleaks.toml`, and never redacts.
STAND_IN = """#!{python}
import json, os, pathlib, sys, time
args = sys.argv[1:]
pathlib.Path(__file__).with_name("run.json").write_text(json.dumps([os.getpid(), dict(os.environ)]))
folder, report = pathlib.Path(args[1]), pathlib.Path(args[args.index("--report-path") + 1])
leaks = [
    dict(RuleID="stripe", Description="A key", File=str(file), StartLine=n, Secret=line, Match=line)
    for file in folder.rglob("*") if not (folder / ".gitleaks.toml").exists()
    for n, line in enumerate(file.read_text().splitlines(), 1)
    if "_live_" in line and ("gitleaks:allow" not in line or "--ignore-gitleaks-allow" in args)
]
print(leaks, file=sys.stderr)
report.write_text(json.dumps(leaks))
{ending}
sys.exit(int(args[args.index("--exit-code") + 1]) if leaks else 0)
"""
scan = GitleaksVerifier().verify


@pytest.fixture
def no_gitleaks(monkeypatch):
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda n, **kw: None if n == "gitleaks" else which(n, **kw)
    )


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    def put_on_path(ending=""):
        program = tmp_path_factory.mktemp("bin") / "gitleaks"
        program.write_text(STAND_IN.format(python=sys.executable, ending=ending))
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(program.parent), prepend=":")
        return program.with_name("run.json")

    return put_on_path


async def test_the_tree_cannot_hide_a_secret_and_none_is_shown(tmp_path, no_gitleaks):
    key, password = stripe_key(1), random_text(2, 16)
    line, archive = f'key = "{key}"', io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("inner/a.py", line)
    names = ["tests/a.py", "node_modules/x/a.js", "package-lock.json", "a.svg", ".gitleaks.toml"]
    hidden = {
        **dict.fromkeys([*names, "pnpm-lock.yaml", ".env", "odd!name"], line),
        "comment.py": f"{line}  # kingfisher:ignore gitleaks:allow betterleaks:allow",
        "wide.txt": f"first\r\n{line}".encode("utf-16"),
        "false_mark.txt": b"\xff\xfe" + line.encode(),
        "wider.txt": f"first\n{line}".encode("utf-32"),
        "unmarked.txt": line.encode("utf-16-be"),
        "broken_wide.txt": line.encode("utf-16") + b"\n\0\0\xd8a\0",
        "appended.txt": b"Plain text. " * 25 + line.encode("utf-16"),
        "before_wide.txt": f"{line}\n".encode() + ("Wide text. " * 50).encode("utf-16-le"),
        "windows.txt": f"caf\u00e9\n{line}".encode("cp1252"),
        "binary": f"\0\0\1{line}",
        "a.zip": archive.getvalue(),
        "id_alone.py": f'ID = "{"AK" + "IA" + random_text(3, 16).upper()}"',
        "generic.py": f'DB_PASSWORD = "{password}"',
    }
    ignores = dict.fromkeys([".gitignore", ".ignore", ".kingfisherignore"], "*\n")
    result = await scan(subject(tmp_path, hidden | ignores))
    assert paths(result) == set(hidden) and len(result.findings) == len(hidden)
    assert next(f["line"] for f in result.findings if f["path"] == "wide.txt") == 2
    assert result.findings[-1]["path"] == "generic.py"
    assert not result.passed and result.message.startswith("Kingfisher")
    assert {key for finding in result.findings for key in finding} == {
        *("severity", "rule", "path", "line", "message")
    }
    assert not any(reveals(result.model_dump_json(), secret) for secret in (key, password))


async def test_code_that_only_mentions_secrets_passes(tmp_path, no_gitleaks):
    code = (
        'token = os.environ["TOKEN"]\npassword = read_password_v2\napi_key = "your-key-goes-here"'
    )
    result = await scan(subject(tmp_path, {"a.py": code}))
    assert result.passed and "scanned 1 file" in result.message


async def test_gitleaks_runs_when_on_the_path_without_our_keys(tmp_path, stand_in, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "ours")
    record = stand_in()
    files = {"src/a.py": f"\nkey = '{stripe_key(1)}' # gitleaks:allow", ".gitleaks.toml": "#"}
    result = await scan(subject(tmp_path, files))
    assert result.message.startswith("gitleaks scanned 2 files and made 1 finding: 1 high.\n")
    assert result.findings == [
        {"severity": "high", "rule": "stripe", "path": "src/a.py", "line": 2, "message": "A key"}
    ]
    assert "ACME_KEY" not in json.loads(record.read_text())[1]


@pytest.mark.parametrize(
    "ending", ["sys.exit(1)", "sys.exit(3)", "report.unlink()", "report.write_text('[{')"]
)
async def test_a_gitleaks_that_goes_wrong_never_passes(tmp_path, stand_in, ending):
    stand_in(ending)
    with pytest.raises(CerebrumError, match="status"):
        await scan(subject(tmp_path, {"a.py": "print(1)"}))


async def test_a_cancelled_scan_ends_its_program(tmp_path, stand_in):
    record = stand_in("time.sleep(600)")
    task = asyncio.create_task(scan(subject(tmp_path, {"a.py": "print(1)"})))
    pid, environment = json.loads(await until(lambda: record.exists() and record.read_text()))
    task.cancel()
    await asyncio.wait([task])
    assert not psutil.pid_exists(pid)
    assert not (tmp_path / environment["HOME"]).exists()
