"""Events, buffered in the workflow and stored in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from cerebrum.payloads import steps
from cerebrum.payloads.events import EventData
from cerebrum.payloads.job import Status
from cerebrum.payloads.stages import Stage
from cerebrum.policy.ledger import Amount
from cerebrum.workflows.tasks import result_of

UNTIL_STORED = RetryPolicy(maximum_interval=timedelta(seconds=5))
_BATCH_EVENTS = 500


class Recorder:
    """Every batch starts at the oldest event not known to be stored.

    So batches may overlap, repeat or overtake one another, and the order still holds.
    """

    def __init__(self, standing: Callable[[], tuple[Status, Amount]]) -> None:
        self._standing = standing
        self._waiting: list[steps.NewEvent] = []
        self._stored = 0
        self._sent = 0

    def emit(self, data: EventData, level_id: str | None = None, *, first: bool = False) -> None:
        key = str(self._stored + len(self._waiting))
        event = steps.NewEvent.of(key, data, workflow.now(), level_id)
        self._waiting.insert(0 if first else len(self._waiting), event)

    def attach(self, stage: Stage) -> None:
        """To the event that was emitted just now, which no batch can have taken yet."""
        self._waiting[-1].stage = stage

    @property
    def all_stored(self) -> bool:
        return not self._waiting

    @contextmanager
    def batch(self, limit: int | None = _BATCH_EVENTS) -> Iterator[steps.EventBatch]:
        """The waiting events, which count as stored if the block ends without an error."""
        events = self._waiting[:limit]
        end = self._stored + len(events)
        self._sent = max(self._sent, end)
        status, spent = self._standing()
        try:
            yield steps.EventBatch(
                job_id=workflow.info().workflow_id, events=events, status=status, spent=spent
            )
        except BaseException:
            self._sent = self._stored
            raise
        if end > self._stored:
            del self._waiting[: end - self._stored]
            self._stored = end

    async def run(self) -> None:
        """Store the events that no step has taken along."""
        while True:
            await workflow.wait_condition(lambda: self._sent < self._stored + len(self._waiting))
            await self._store()

    async def _store(self) -> None:
        with self.batch() as batch:
            await result_of(
                workflow.start_activity(
                    steps.RECORD_EVENTS.name,
                    batch,
                    result_type=steps.Nothing,
                    start_to_close_timeout=timedelta(seconds=6),
                    retry_policy=UNTIL_STORED,
                    summary="record events",
                )
            )
