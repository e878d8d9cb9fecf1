"""The events that are sent to a job, each kept until a `wait` level takes it."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import accumulate, takewhile

from temporalio import workflow

from cerebrum import limits
from cerebrum.errors import ErrorCode
from cerebrum.payloads import events, signals
from cerebrum.payloads.activities import steps
from cerebrum.payloads.job import Fault
from cerebrum.payloads.state.waits import Delivery, InboxState
from cerebrum.workflows.cancellation import result_of
from cerebrum.workflows.parent_channel import ParentChannel
from cerebrum.workflows.recorder import UNTIL_STORED, EventRecorder

# The kept events' data share this much of the workflow's state; the rest go by reference.
_INLINE_SUM_BYTES = 2 * limits.MIB
_BATCH_EVENTS = 200
_BATCH_CHARS = limits.MIB


class Inbox:
    """The root job keeps all events, so that each is taken once. A sub-job passes its own up."""

    def __init__(self, recorder: EventRecorder) -> None:
        self.state = InboxState()
        self._recorder = recorder
        self._takers: dict[str, list[list[Delivery]]] = {}
        self._count = self._inline_bytes = 0

    def restore(self, state: InboxState) -> None:
        """Adopt the job's stored state, keeping the signals that arrived before it was read."""
        state.unread += self.state.unread
        self.state = state
        for kept in state.kept.values():
            for delivery in kept:
                self._count_kept(delivery, 1)

    def receive(self, arguments: Sequence[str | None]) -> None:
        """Queue a signal. An activity parses it, as that work grows with its size."""
        self.state.unread.append((arguments[0] or "") if len(arguments) == 1 else "")

    @property
    def all_read(self) -> bool:
        return not self.state.unread

    def subscribe(self, name: str, taken: list[Delivery]) -> None:
        """Put the oldest event of that name in `taken`, now or when one comes."""
        if kept := self.state.kept.get(name):
            taken.append(kept.pop(0))
            self._count_kept(taken[0], -1)
            if not kept:
                del self.state.kept[name]
        else:
            self._takers.setdefault(name, []).append(taken)

    def unsubscribe(self, name: str, taken: list[Delivery]) -> None:
        """Stop waiting. An event that is still in `taken` goes to the next wait."""
        if others := [each for each in self._takers.pop(name, ()) if each is not taken]:
            self._takers[name] = others
        if taken:
            self._deliver(taken.pop(), first=True)

    async def run(self, parent: ParentChannel | None, check_history: Callable[[], None]) -> None:
        while True:
            await workflow.wait_condition(lambda: not self.all_read)
            check_history()
            texts = self.state.unread[:_BATCH_EVENTS]
            fitting = takewhile(lambda size: size <= _BATCH_CHARS, accumulate(map(len, texts)))
            texts = texts[: len(list(fitting)) or 1]
            if parent:
                parent.signal(signals.FORWARDED_EVENTS, signals.ForwardedEvents(texts=texts))
            else:
                for event in await self._read(texts):
                    self._accept(event)
            del self.state.unread[: len(texts)]

    async def _read(self, texts: list[str]) -> list[Delivery | Fault]:
        room = max(0, _INLINE_SUM_BYTES - self._inline_bytes)
        handle = workflow.start_activity(
            steps.READ_EVENTS.name,
            steps.ReadEventsRequest(texts=texts, inline_bytes=room),
            result_type=steps.ReadEventsResult,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=UNTIL_STORED,
            summary="read events",
        )
        result: steps.ReadEventsResult = await result_of(handle)
        return result.events

    def _accept(self, event: Delivery | Fault) -> None:
        state = self.state
        if isinstance(event, Fault):
            return self._refuse(event.code, event.message)
        key = f"{event.name}\n{event.id}"
        if event.id and key in state.ids:
            message = f"The event '{event.name}' with the id '{event.id}' was already received."
            return self._refuse(ErrorCode.REPEATED_EVENT, message)
        if self._count >= limits.MAX_KEPT_EVENTS and not self._takers.get(event.name):
            message = (
                f"The event '{event.name}' was dropped: the job already keeps "
                f"{limits.MAX_KEPT_EVENTS:,} that no wait has taken."
            )
            return self._refuse(ErrorCode.LIMIT_EXCEEDED, message)
        if event.id:
            state.ids[key] = None
            if len(state.ids) > limits.MAX_KEPT_EVENTS:
                del state.ids[next(iter(state.ids))]
        event.number = state.received = state.received + 1
        received = events.EventReceived(
            number=event.number,
            name=event.name,
            id=event.id,
            output=event.output.public(),
            output_ref=event.output.ref,
        )
        self._recorder.emit(received)
        return self._deliver(event)

    def _deliver(self, event: Delivery, *, first: bool = False) -> None:
        if takers := self._takers.get(event.name):
            takers.pop(0).append(event)
        else:
            kept = self.state.kept.setdefault(event.name, [])
            kept.insert(0 if first else len(kept), event)
            self._count_kept(event, 1)

    def _count_kept(self, event: Delivery, change: int) -> None:
        self._count += change
        self._inline_bytes += 0 if event.output.ref else change * event.output.size

    def _refuse(self, code: str, message: str) -> None:
        self._recorder.emit(events.EventRefused(code=code, message=message))
