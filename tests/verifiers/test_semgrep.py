"""The `semgrep` verifier, with the real program."""

import re
from pathlib import Path

import pytest
import yaml

from cerebrum.errors import CerebrumError
from cerebrum.plugins.api import Subject
from cerebrum.verifiers.scanners.scanning import RULES
from cerebrum.verifiers.semgrep import SemgrepVerifier
from tests.support.scans import paths, reveals, stripe_key, subject

SAMPLES = Path(__file__).with_name("samples")
PYTHON, SCRIPT = "import os\nos.system(command)\n", "eval(formula);\n"
BROKEN = "def (((:\n  $$ os.system(eval ]]\n"
OWN_RULE = """
rules:
  - {id: no-login, languages: [python], severity: CRITICAL, pattern: login($X), message: Saw $X}
"""
scan = SemgrepVerifier().verify


async def test_each_rule_matches_its_bad_samples_and_no_good_one(tmp_path):
    python, script = ((SAMPLES / f"{name}.txt").read_text() for name in ("python", "javascript"))
    files = {"a.py": python, "a.js": script, "a.tsx": script}
    marked = {
        (name, number, rule[1])
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if (rule := re.search(r" ((python|js)-[a-z-]+)$", line))
    }
    result = await scan(subject(tmp_path, files))
    assert {(f["path"], f["line"], f["rule"]) for f in result.findings} == marked
    bundled = [yaml.safe_load(file.read_text())["rules"] for file in RULES.glob("*.yaml")]
    assert {rule for *_, rule in marked} == {rule["id"] for rules in bundled for rule in rules}
    order = [(["high", "medium", "low"].index(f["severity"]), f["path"]) for f in result.findings]
    assert order == sorted(order)


async def test_the_tree_cannot_hide_code(tmp_path):
    hidden = {
        **dict.fromkeys(["tests/a.py", ".venv/a.py", "vendor/a.py", "a.pyw", "B.PY"], PYTHON),
        **dict.fromkeys(["node_modules/x/a.js", "dist/a.min.js", "a.mjs", "a.cts"], SCRIPT),
        "-odd [name] é.py": PYTHON,
        "comment.py": "eval(formula)  # nosemgrep\n",
        "large.py": PYTHON + f"# {'x' * 1000}\n" * 1100,
        "long_line.js": "a=1;" * 2000 + SCRIPT,
        "wide.py": PYTHON.replace("\n", "\r\n").encode("utf-16"),
        "marked.py": PYTHON.encode("utf-8-sig"),
        "bin/tool": f"#!/usr/bin/env python3\n{PYTHON}",
    }
    ignores = dict.fromkeys([".semgrepignore", ".gitignore", "tests/.semgrepignore"], "*\n")
    others = {"notes.txt": PYTHON, ".semgrep.yml": "rules: []", "broken.py": BROKEN}
    tree = subject(tmp_path / "tree", hidden | ignores | others)
    (tmp_path / "outside.py").write_text(PYTHON)
    for link, target in {"in.py": "notes.txt", "out.py": "../outside.py", "o.py": "o.py"}.items():
        (tree.workspace / link).symlink_to(target)
    result = await scan(tree)
    assert paths(result) == {*hidden, "in.py"}
    assert not result.passed and "INCOMPLETE: it did not finish with broken.py (" in result.message


async def test_clean_code_passes(tmp_path):
    result = await scan(subject(tmp_path, {"a.py": "print(1)\n", "__init__.py": "", "a.md": "#"}))
    assert result.passed and result.message.endswith("scanned 1 file and found nothing.")


async def test_a_file_that_cannot_be_parsed_is_an_error_that_does_not_quote_it(tmp_path):
    files = {"a.py": "print(1)\n", "broken.py": f"{stripe_key(1)} {BROKEN}"}
    with pytest.raises(CerebrumError, match=r"did not finish with broken\.py") as caught:
        await scan(subject(tmp_path, files))
    assert not reveals(caught.value.message, stripe_key(1))


async def test_checking_nothing_is_an_error(tmp_path):
    with pytest.raises(CerebrumError, match="no files"):
        await scan(Subject(output=None))
    with pytest.raises(CerebrumError, match="is empty"):
        await scan(subject(tmp_path, {}))
    with pytest.raises(CerebrumError, match="checked nothing"):
        await scan(subject(tmp_path, {"main.go": "package main\n"}))


async def test_the_users_rules_run_beside_ours_and_quote_no_code(tmp_path, monkeypatch):
    subject(tmp_path, {"my rules/own.yml": OWN_RULE.encode("utf-16")})
    monkeypatch.setenv("SEMGREP_RULES", str(tmp_path / "my rules"))
    result = await scan(subject(tmp_path / "tree", {"a.py": f"{PYTHON}login('{stripe_key(2)}')"}))
    assert [f["rule"] for f in result.findings] == ["no-login", "python-shell-injection"]
    assert result.findings[0]["excerpt"].endswith("3: login('***')")
    assert not reveals(result.model_dump_json(), stripe_key(2))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "no semgrep rules at"),
        ("rules: [", "own.yml:"),
        ("rules: []", "own.yml:1"),
        (OWN_RULE.replace("login($X)", "'((('"), "no-login"),
    ],
)
async def test_bad_rules_are_an_error(tmp_path, monkeypatch, text, complaint):
    monkeypatch.setenv("CEREBRUM_SCENARIOS_DIR", str(tmp_path))
    subject(tmp_path, {"own.yml": text} if text else {})
    with pytest.raises(CerebrumError, match=complaint):
        await scan(subject(tmp_path / "tree", {"a.py": PYTHON}, rules="own.yml"))


@pytest.mark.parametrize("params", [{"rules": 3}, {"rules": [""]}, {"rule": "a.yml"}])
def test_bad_params_are_found_at_validation(params):
    assert len(SemgrepVerifier().check_params(params)) == 1
