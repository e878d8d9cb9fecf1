"""Combining an aggregator's children: their counts, whether enough passed, and the verdict."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cerebrum.errors import ErrorCode
from cerebrum.payloads.job import Children, Fault
from cerebrum.payloads.state.job import ChildResult
from cerebrum.payloads.state.levels import LevelRecord
from cerebrum.payloads.value import FAIL, PASS, Value, as_verdict
from cerebrum.policy.opinions import has_verdict
from cerebrum.policy.retries import remedy_for
from cerebrum.spec.replies.verdict_text import is_failing
from cerebrum.spec.scenario import FanIn, Level

_MAX_NAMED = 10


def child_verdict(level: Level, record: LevelRecord) -> str | None:
    """Return the verdict that a child contributes, or None if it never answered."""
    if record.outcome.status != "passed":
        return None if record.outcome.reason == "no_answer" else record.verdict
    # Any word that its `verdict` verifier accepts is a pass.
    accepted = any(use.name == "verdict" and record.scores.get(use.key) for use in level.verifiers)
    return PASS if accepted else record.verdict


def count(children: Sequence[ChildResult]) -> Children:
    return Children(total=len(children), failed=sum(child.error is not None for child in children))


def check_required(fan_in: FanIn, children: Sequence[ChildResult]) -> Fault | None:
    """Return the level's error if fewer children passed than it requires."""
    errors = [child.error for child in children if child.error]
    if not errors:
        return None
    total = len(children)
    if fan_in.require == "any":
        if len(errors) < total or fan_in.all_may_fail:
            return None
        retryable = any(remedy_for(error.code) == "retry" for error in errors)
        message = f"all {total} children failed. The first: {errors[0].message}"
        return Fault(
            code=ErrorCode.CHILDREN_FAILED if retryable else errors[0].code, message=message
        )
    share = 1.0 if fan_in.require == "all" else fan_in.require
    if (total - len(errors)) / total >= share:
        return None
    needed = "all" if share == 1 else f"{100 * share:g}%"
    return Fault(
        code=ErrorCode.CHILDREN_FAILED, message=f"{needed} must pass, and {_summary(children)}"
    )


def warnings(label: str, children: Sequence[ChildResult]) -> list[Fault]:
    if not any(child.error for child in children):
        return []
    return [Fault(code=ErrorCode.CHILDREN_FAILED, message=f"Level '{label}': {_summary(children)}")]


def _summary(children: Sequence[ChildResult]) -> str:
    failed = [(child.label, child.error) for child in children if child.error]
    labels = ", ".join(label for label, _ in failed[:_MAX_NAMED])
    more = f" and {len(failed) - _MAX_NAMED:,} more" if len(failed) > _MAX_NAMED else ""
    counts = f"{len(failed):,} of {len(children):,} children failed"
    return f"{counts}: {labels}{more}. The first: {failed[0][1].message}"


def _has_deciding_failure(fan_in: FanIn, children: Sequence[ChildResult]) -> bool:
    """Whether a child's verdict is FAIL, and no other single verdict outvotes it."""
    failing = sum(is_failing(child.verdict) for child in children)
    if not failing or fan_in.aggregator != "vote":
        return failing > 0
    voters = [child for child in children if child.output and not is_failing(child.verdict)]
    # In a vote on verdicts, a reply that gave none has no vote.
    if any(child.output and child.output.verdict for child in children):
        voters = [child for child in voters if child.output and _gives_verdict(child.output)]
    return failing >= max(Counter(child.verdict for child in voters).values(), default=0)


def _gives_verdict(output: Value) -> bool:
    return output.verdict is not None or as_verdict(output.data) == PASS


def in_joining_order(fan_in: FanIn, children: Sequence[ChildResult]) -> Sequence[ChildResult]:
    """Order the children. The earliest wins a tie, so a FAIL that is not outvoted goes first."""
    if fan_in.aggregator == "vote" and _has_deciding_failure(fan_in, children):
        return sorted(children, key=lambda child: not is_failing(child.verdict))
    return children


def conclude(
    fan_in: FanIn, children: Sequence[ChildResult], joined: Any, own: str | None
) -> tuple[Any, str | None]:
    """Return the level's output and verdict. `own` is the verdict stated in `joined`."""
    is_vote = fan_in.aggregator == "vote"
    is_verdict = is_vote and fan_in.params.get("field") == "verdict"
    if is_verdict:
        own = as_verdict(joined)
    elif is_vote and isinstance(joined, str) and as_verdict(joined) == FAIL:
        own = FAIL
    if is_failing(own):
        return joined, own
    others = (child.verdict for child in children if child.verdict not in (None, PASS))
    if _has_deciding_failure(fan_in, children):
        verdict: str | None = FAIL
    elif (
        is_vote
        or (own is not None and fan_in.aggregator != "merge")
        or (verdict := next(others, None)) is None
    ):
        return joined, own
    # `vote` and `merge` would otherwise report one child's PASS as the verdict of all.
    if is_verdict:
        return verdict, verdict
    if fan_in.aggregator in ("vote", "merge") and has_verdict(joined):
        as_given = False if joined["verdict"] is True and verdict == FAIL else verdict
        return joined | {"verdict": as_given}, verdict
    return joined, verdict
