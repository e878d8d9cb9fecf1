"""The two kinds of training run: `cerebrum learn`, and the automatic one for a tenant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cerebrum.brain.examples import Example, text_key
from cerebrum.brain.store.checkpoints import CheckpointStore, LiveModels, NewCheckpoint
from cerebrum.brain.store.records import NewRewards
from cerebrum.brain.store.trainings import QueuedTraining
from cerebrum.brain.training.trainer import TrainedModel, Trainer
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.routing import TrainResult
from cerebrum.spec.problems import quoted

_MAX_WARNINGS = 10
_SKIP = "If they are wrong, `cerebrum learn --skip-rewards` passes over them."
_NOTHING = "There is nothing to learn from. Reward some decisions, or give --file."


@dataclass(frozen=True)
class TrainingRun:
    trainer: Trainer
    checkpoints: CheckpointStore
    rewards: Mapping[str | None, NewRewards]
    """By tenant. None has the operator's, which are for all."""

    async def automatic(self, tenant: str) -> tuple[TrainResult, NewCheckpoint | None]:
        """Train a tenant's model. It is promoted only on a measured gain."""
        trainer, (shared, own) = self.trainer, await self.checkpoints.live(tenant)
        base, known = shared.examples if shared else [], own.examples if own else []
        if not trainer.registry.enabled:
            raise InputError(ErrorCode.INVALID_INPUT, _NOTHING)
        if own and not own.matrix and (fitted := (await trainer.train(known, shared=base)).model):
            await self.checkpoints.restore_matrix(tenant, own, fitted)
        if not (trainer.registry.auto_learn and (new := self.rewards.get(tenant))):
            return self._report([], base, promoted=False), None
        trained = await trainer.train(
            known, new.examples, shared=base, last_reward=new.last, needs_gain=True
        )
        report = self._report([trained], [*base, *trained.examples], promoted=bool(trained.model))
        if trained.model is None:
            return report, None
        return report, NewCheckpoint(trainer.setup.stamp, None, {tenant: trained.model})

    async def requested(self, queued: QueuedTraining) -> tuple[TrainResult, NewCheckpoint | None]:
        """Train the shared model on what the operator gave, and each tenant's on its rewards."""
        trainer, shared = self.trainer, (await self.checkpoints.live()).shared
        pending = {} if queued.skip_rewards else self.rewards
        rewards = {tenant: new for tenant, new in pending.items() if tenant is not None}
        for_all = pending.get(None, NewRewards())
        given = [*for_all.examples, *queued.examples]
        skipped = [new.last for new in self.rewards.values() if queued.skip_rewards]
        base, new_shared = shared.examples if shared else [], None
        if not trainer.registry.enabled:
            raise InputError(ErrorCode.INVALID_INPUT, _NOTHING)
        if given or trainer.is_stale(shared) or (shared and not rewards):
            new_shared = await trainer.train(base, given)
            base = new_shared.examples
            if new_shared.model is None:
                report = self._report([new_shared], base, promoted=False)
                if count := len(for_all.examples):
                    again = f"{count:,} rewards were among the examples, and will be again."
                    report.warnings.append(f"{again} {_SKIP}")
                return report, None

        passed: dict[str, TrainedModel] = {}
        refused: dict[str, TrainedModel] = {}
        relabelled = {text_key(example.text) for example in given}
        for tenant in sorted({*rewards, *await self.checkpoints.tenants()}):
            own = (await self.checkpoints.live(tenant, LiveModels(shared))).own
            known = _without(own.examples if own else [], relabelled)
            if new := rewards.get(tenant):
                added = _without(new.examples, relabelled)
                trained = await trainer.train(known, added, shared=base, last_reward=new.last)
                (passed if trained.model else refused)[tenant] = trained
            is_outdated = new_shared or not rewards or trainer.is_stale(own)
            if own and is_outdated and tenant not in passed:
                passed[tenant] = await trainer.train(
                    known, shared=base, last_reward=own.last_reward
                )

        promoted = bool(given) or not rewards or len(refused) < len(rewards)
        counted = list((passed if promoted else refused).values())
        examples = [*base, *(example for trained in counted for example in trained.examples)]
        # Skipping rewards needs a checkpoint to record it, even one with no examples.
        if not (trainer.usable(examples) or skipped):
            raise InputError(ErrorCode.INVALID_INPUT, _NOTHING)
        measured = [*filter(None, [new_shared if promoted else None]), *counted]
        report = self._report(measured, examples, promoted=promoted)
        report.warnings += [
            f"The {len(rewards[tenant].examples):,} new rewards of the tenant {quoted(tenant)} "
            f"were not learned, and will be tried again. {trained.result.rejection} {_SKIP}"
            for tenant, trained in refused.items()
        ][:_MAX_WARNINGS]
        if not promoted:
            return report, None
        models = {tenant: trained.model for tenant, trained in passed.items() if trained.model}
        shared_model = new_shared.model if new_shared else None
        return report, NewCheckpoint(
            trainer.setup.stamp, shared_model, models, max([0, *skipped]), for_all.last
        )

    def _report(
        self, models: Sequence[TrainedModel], examples: Sequence[Example], *, promoted: bool
    ) -> TrainResult:
        """Report on several models as one, over all of their held-out examples."""
        results = [trained.result for trained in models]
        held_out, usable = sum(r.held_out for r in results), len(self.trainer.usable(examples))
        shares = [(result, result.held_out / max(held_out, 1)) for result in results]
        warnings = list(dict.fromkeys(r.warning for r in results if r.warning))[:_MAX_WARNINGS]
        if unused := len(examples) - usable:
            warnings.append(f"{unused:,} examples are of capabilities that are not enabled.")
        return TrainResult(
            checkpoint=None,
            promoted=promoted,
            examples=usable,
            held_out=held_out,
            accuracy=round(sum(r.accuracy * share for r, share in shares), 4),
            previous_accuracy=round(sum(r.previous_accuracy * share for r, share in shares), 4),
            refusal=next((r.rejection for r in results if r.rejection), None),
            warnings=warnings,
        )


def _without(examples: Sequence[Example], keys: set[str]) -> list[Example]:
    return [example for example in examples if not keys or text_key(example.text) not in keys]
