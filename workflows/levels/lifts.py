"""Keeping track of the tiers that levels run on, and lifting them when a level escalates."""

from cerebrum.catalog.entries import Tier
from cerebrum.payloads.state.levels import AttemptCounters
from cerebrum.policy import lifts
from cerebrum.policy.retries import RetryTarget
from cerebrum.spec.scenario import Level
from cerebrum.workflows.context import Job


def record_tier(job: Job, level_id: str, model_id: str) -> None:
    """Note the tier in the top-level level's counters, which a fork or a retry gets back."""
    progress = job.state.progress
    if (counters := progress.tallies.get(progress.current)) is None:
        return
    tiers = [model.tier for model in job.plan.offer.models if model.id == model_id]
    if tier := lifts.highest([*tiers, counters.tiers.get(level_id)]):
        counters.tiers = counters.tiers | {level_id: tier}


def possible_lifts(job: Job, level: Level, target: RetryTarget) -> lifts.Lifts:
    """Return what an escalation of the level would do to the tiers of `llm` levels."""
    tallies = job.state.progress.tallies
    levels = lifts.liftable_levels(job.scenario, level.escalation_lifts)
    if not (level.escalation_lifts or level.escalate_to):
        # The default lift counts from the level's band, which may be below an earlier floor.
        inside = lifts.liftable_levels(job.scenario, [target.level.id])
        levels = [each for each in inside if lifts.floor_of(each.id, tallies)]
    left = job.reservations.budget - job.state.ledger.spent
    return lifts.next_lifts(levels, target.level, tallies, job.plan.offer, job.state.compute, left)


def lift(job: Job, level: Level, counters: AttemptCounters, target: RetryTarget) -> dict[str, Tier]:
    """Make an escalation's lifts, and return the new lowest tiers."""
    floors = possible_lifts(job, level, target).floors
    counters.floors = counters.floors | floors
    target.counters.lift += not (level.escalate_to or level.escalation_lifts)
    return floors
