import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.support.tree import copy_tree, source_files

LAYERS = "Imports run one way"
# A contract, the folder of an offending module, and what that imports.
OFFENCES = [
    (LAYERS, "workflows", "cerebrum.store.database"),
    (LAYERS, "src/cerebrum/api", "cerebrum.activities.job"),
    (LAYERS, "activities", "cerebrum.stack.control"),
    ("Workflow code reaches no SDK or database", "workflows", "openai"),
    ("Spec and policy reach no SDK, database or Temporal", "src/cerebrum/policy", "temporalio"),
]


def test_every_import_rule_can_fail_even_in_the_symlinked_packages(tmp_path):
    tree = copy_tree(tmp_path)
    for number, (_, folder, imported) in enumerate(OFFENCES):
        (tree / folder / f"offender{number}.py").write_text(f"def late():\n    import {imported}\n")

    done = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=tree,
        env={**os.environ, "PYTHONPATH": str(tree / "src"), "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1
    assert "Contracts: 0 kept" in done.stdout
    for number, (contract, _, imported) in enumerate(OFFENCES):
        assert f"{contract} BROKEN" in done.stdout
        assert re.search(rf"offender{number} -> {imported}\b", done.stdout)


def test_no_class_name_is_defined_twice():
    names = Counter(
        name
        for file in source_files()
        for name in re.findall(r"^class (\w+)", file.read_text(), re.MULTILINE)
    )

    assert names["JobWorkflow"] == 1
    assert [name for name, count in names.items() if count > 1] == []
