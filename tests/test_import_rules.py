import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.tree import copy_tree

# For each contract: the folder of an offending module, and what it imports.
OFFENCES = {
    "Workflows import only pure modules": ("workflows", "cerebrum.settings"),
    "Workflows reach no store or SDK": ("workflows", "openai"),
    "Spec and policy reach no store, Temporal or SDK": ("src/cerebrum/policy", "temporalio"),
    "Only the runtime imports activities": ("src/cerebrum/cli", "cerebrum.activities"),
    "Only the CLI imports the stack": ("activities", "cerebrum.stack.control"),
}


def test_every_import_rule_can_fail_even_in_the_symlinked_packages(tmp_path):
    tree = copy_tree(tmp_path)
    for number, (folder, imported) in enumerate(OFFENCES.values()):
        (tree / folder / f"offender{number}.py").write_text(f"import {imported}\n")

    done = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=tree,
        env={**os.environ, "PYTHONPATH": str(tree / "src"), "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1
    assert "Contracts: 0 kept" in done.stdout
    for number, (contract, (_, imported)) in enumerate(OFFENCES.items()):
        assert f"{contract} BROKEN" in done.stdout
        assert re.search(rf"offender{number} -> {imported}\b", done.stdout)
