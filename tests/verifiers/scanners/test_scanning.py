"""Which files the scanners get, and how their findings are reported."""

from dataclasses import replace

from cerebrum.verifiers.scanners.scanning import ScanFinding, project_files, summarize
from tests.support.scans import subject


def test_only_dependencies_outside_the_commit_are_skipped(tmp_path):
    committed = {"a.py", "node_modules/own/a.js", ".venv/own.py"}
    installed = {"web/node_modules/left/a.js", ".venv/lib/a.py"}
    tree = subject(tmp_path, dict.fromkeys([*committed, *installed, ".env"], "x"))
    assert set(project_files(replace(tree, tracked=frozenset(committed)))) == {*committed, ".env"}
    assert set(project_files(tree)) == {*committed, *installed, ".env"}


def test_findings_come_in_one_order_and_all_are_accounted_for():
    found = [ScanFinding("low", "weak", "a.py", line, "") for line in range(1, 51)]
    found.append(ScanFinding("high", "grave", "z.py", 1, ""))
    result = summarize("scanner", 2, found, {})
    assert result == summarize("scanner", 2, reversed(found * 2), {})
    first, second, *_, last = result.message.splitlines()
    assert first == "scanner scanned 2 files and made 51 findings: 1 high, 50 low."
    assert (second, last) == ("z.py:1: grave", "Not listed: 11 weak")
