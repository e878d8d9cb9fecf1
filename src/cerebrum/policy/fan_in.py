"""What an aggregator's children amount to: their counts, whether enough passed, and a verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cerebrum.payloads.job import Children, Fault
from cerebrum.payloads.state import ChildResult
from cerebrum.payloads.value import Value
from cerebrum.policy.conflicts import remedy_for
from cerebrum.policy.opinions import FAIL, PASS, as_verdict, has_verdict
from cerebrum.spec.scenario import FanIn
from cerebrum.spec.verdict_words import is_failing

CHILDREN_FAILED = "children_failed"
_NAMED = 10


def count(children: Sequence[ChildResult]) -> Children:
    return Children(total=len(children), failed=sum(child.error is not None for child in children))


def shortfall(fan_in: FanIn, children: Sequence[ChildResult]) -> Fault | None:
    """The level's error, if fewer children passed than it requires."""
    errors = [child.error for child in children if child.error]
    if not errors:
        return None
    total = len(children)
    if fan_in.require == "any":
        if len(errors) < total or fan_in.all_may_fail:
            return None
        mendable = any(remedy_for(error.code) == "retry" for error in errors)
        message = f"all {total} children failed. The first: {errors[0].message}"
        return Fault(code=CHILDREN_FAILED if mendable else errors[0].code, message=message)
    share = 1.0 if fan_in.require == "all" else fan_in.require
    if (total - len(errors)) / total >= share:
        return None
    needed = "all" if share == 1 else f"{100 * share:g}%"
    return Fault(code=CHILDREN_FAILED, message=f"{needed} must pass, and {_losses(children)}")


def warnings(label: str, children: Sequence[ChildResult]) -> list[Fault]:
    if not any(child.error for child in children):
        return []
    return [Fault(code=CHILDREN_FAILED, message=f"Level '{label}': {_losses(children)}")]


def _losses(children: Sequence[ChildResult]) -> str:
    failed = [(child.label, child.error) for child in children if child.error]
    labels = ", ".join(label for label, _ in failed[:_NAMED])
    more = f" and {len(failed) - _NAMED:,} more" if len(failed) > _NAMED else ""
    counts = f"{len(failed):,} of {len(children):,} children failed"
    return f"{counts}: {labels}{more}. The first: {failed[0][1].message}"


def has_standing_failure(fan_in: FanIn, children: Sequence[ChildResult]) -> bool:
    """Whether a child's verdict is FAIL, and no vote has more children for one other verdict."""
    failing = sum(is_failing(child.verdict) for child in children)
    if not failing or fan_in.aggregator != "vote":
        return failing > 0
    voters = [child for child in children if child.output and not is_failing(child.verdict)]
    # Where verdicts are what is voted on, a reply that gave none has no vote.
    if any(child.output and child.output.verdict for child in children):
        voters = [child for child in voters if child.output and _gives_verdict(child.output)]
    return failing >= max(Counter(child.verdict for child in voters).values(), default=0)


def _gives_verdict(output: Value) -> bool:
    return output.verdict is not None or as_verdict(output.data) == PASS


def in_joining_order(fan_in: FanIn, children: Sequence[ChildResult]) -> Sequence[ChildResult]:
    """The earliest wins a tied vote, so a FAIL that is not outvoted goes first."""
    if fan_in.aggregator == "vote" and has_standing_failure(fan_in, children):
        return sorted(children, key=lambda child: not is_failing(child.verdict))
    return children


def conclude(
    fan_in: FanIn, children: Sequence[ChildResult], joined: Any, own: str | None
) -> tuple[Any, str | None]:
    """The level's output and verdict. `own` is the verdict that `joined` gives of itself."""
    is_vote = fan_in.aggregator == "vote"
    is_verdict = is_vote and fan_in.params.get("field") == "verdict"
    if is_verdict:
        own = as_verdict(joined)
    elif is_vote and isinstance(joined, str) and as_verdict(joined) == FAIL:
        own = FAIL
    if is_failing(own):
        return joined, own
    others = (child.verdict for child in children if child.verdict not in (None, PASS))
    if has_standing_failure(fan_in, children):
        verdict: str | None = FAIL
    elif (
        is_vote
        or (own is not None and fan_in.aggregator != "merge")
        or (verdict := next(others, None)) is None
    ):
        return joined, own
    # These two would hand on one child's PASS as the verdict of them all.
    if is_verdict:
        return verdict, verdict
    if fan_in.aggregator in ("vote", "merge") and has_verdict(joined):
        as_given = False if joined["verdict"] is True and verdict == FAIL else verdict
        return joined | {"verdict": as_given}, verdict
    return joined, verdict
