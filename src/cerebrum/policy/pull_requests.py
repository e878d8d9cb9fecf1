"""Whether a job's checks allow a pull request."""

from collections.abc import Collection, Sequence

from cerebrum.payloads.workspace import Check, Workspace


def failed_checks(checks: Sequence[Check]) -> list[Check]:
    """Return the checks that did not pass, those with `on_fail: continue` included."""
    return [check for check in checks if check.status in ("fail", "error")]


def outdated_checks(
    checks: Sequence[Check], workspace: Workspace, read_files: Collection[str]
) -> list[Check]:
    """Return the passed checks that a later change has made void.

    A verifier that is named in `read_files` must have run on the last commit. Any other checks
    text, such as a plan: it is void only if it saw a change, and nothing checked the last commit.
    """
    passed = [check for check in checks if check.status == "pass"]
    current = {check.name for check in passed if check.commit == workspace.commit}
    return [
        check
        for check in passed
        if check.name not in current
        and (check.name in read_files or (not current and check.commit != workspace.base))
    ]
