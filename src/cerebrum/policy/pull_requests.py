"""Whether a job's checks allow a pull request."""

import hashlib
import json
from collections.abc import Collection, Sequence

from cerebrum.payloads.state.levels import VerifierReport
from cerebrum.payloads.workspace import Check, Workspace
from cerebrum.spec.names import JUDGE
from cerebrum.spec.scenario import VerifierUse


def check_of(level: str, use: VerifierUse, report: VerifierReport, commit: str) -> Check:
    """Return a report as a check. The failure of a judge with `on_fail: continue` is advice."""
    is_advice = use.name == JUDGE and use.on_fail == "continue" and report.status == "fail"
    status = "low_score" if is_advice else report.status
    params_hash = hashlib.sha256(json.dumps(use.params, sort_keys=True).encode()).hexdigest()[:16]
    return Check(
        level=level,
        key=use.key,
        name=use.name,
        status=status,
        commit=commit,
        params_hash=params_hash,
    )


def failed_checks(checks: Sequence[Check]) -> list[Check]:
    """Return the checks that did not pass, those with `on_fail: continue` included."""
    return [check for check in checks if check.status in ("fail", "error")]


def outdated_checks(
    checks: Sequence[Check], workspace: Workspace, read_files: Collection[str]
) -> list[Check]:
    """Return the passed checks that a later change has made out of date.

    A verifier that is named in `read_files` must have run on the last commit, with the same params.
    Any other verifier checks text, such as a plan. It is out of date only if it ran on changed
    files, and nothing checked the last commit.
    """
    passed = [check for check in checks if check.status == "pass"]
    current = {
        (check.name, check.params_hash) for check in passed if check.commit == workspace.commit
    }
    return [
        check
        for check in passed
        if (check.name, check.params_hash) not in current
        and (check.name in read_files or (not current and check.commit != workspace.base))
    ]
