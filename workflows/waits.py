"""Tracking a job's open waits, and ending each at its deadline or its event."""

from contextlib import suppress
from itertools import islice

from temporalio import workflow

from cerebrum.payloads import events
from cerebrum.payloads.state.waits import Delivery, OpenWait, WaitResult
from cerebrum.payloads.user_metadata import fit_summary
from cerebrum.payloads.value import Value
from cerebrum.workflows.errors import ContinueAsNew
from cerebrum.workflows.inbox import Inbox
from cerebrum.workflows.parent_channel import ParentChannel
from cerebrum.workflows.recorder import EventRecorder

_MAX_SHOWN = 10


class WaitManager:
    """A job's waits. The root job also runs its sub-jobs' waits, since it holds the events."""

    def __init__(self, recorder: EventRecorder, inbox: Inbox, parent: ParentChannel | None) -> None:
        self.open: dict[str, OpenWait] = {}
        self._recorder = recorder
        self._inbox = inbox
        self._parent = parent

    async def wait(
        self, wait: OpenWait, *, resumed: bool = False, may_continue: bool = False
    ) -> WaitResult:
        """Wait. With `may_continue`, a long history raises ContinueAsNew and leaves it open."""
        self.open[wait.wait_id] = wait
        if not resumed:
            self._emit_started(wait)
        result = None
        try:
            if self._parent:
                result = (await self._parent.ask(kind="wait", wait=wait)).waited
            else:
                result = await self._wait_here(wait, may_continue)
        except ContinueAsNew:
            raise
        except BaseException:
            self._close(wait, None)
            raise
        assert result is not None
        self._close(wait, result)
        return result

    def describe(self) -> list[str]:
        return [wait.description for wait in islice(self.open.values(), _MAX_SHOWN)]

    def record_reused(self, wait: OpenWait, result: WaitResult) -> None:
        self._emit_started(wait)
        self._close(wait, result, reused=True)

    async def _wait_here(self, wait: OpenWait, may_continue: bool) -> WaitResult:
        taken: list[Delivery] = []
        left_s = (wait.deadline - workflow.now()).total_seconds() if wait.deadline else None
        action = "wait for an event" if wait.event else "wait"

        def must_continue() -> bool:
            return may_continue and workflow.info().is_continue_as_new_suggested()

        if wait.event:
            self._inbox.subscribe(wait.event, taken)
        try:
            if not taken and (left_s is None or left_s > 0):
                with suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda: bool(taken) or must_continue(),
                        timeout=left_s and max(left_s, 0.001),
                        timeout_summary=fit_summary(f"{wait.wait_id}: {action}"),
                    )
                    if not taken:
                        raise ContinueAsNew
            # One that came in time may not have been read yet. With one taken, nothing is
            # awaited, so the wait's start and end are stored together and notify nobody.
            if wait.event and not taken:
                await workflow.wait_condition(lambda: bool(taken) or self._inbox.all_read)
            if taken:
                event = taken.pop()
                return WaitResult(output=event.output, event_number=event.number)
        finally:
            if wait.event:
                self._inbox.unsubscribe(wait.event, taken)
        output = Value.of({"data": None, "timed_out": wait.times_out})
        return WaitResult(output=output, timed_out=wait.times_out)

    def _emit_started(self, wait: OpenWait) -> None:
        started = events.WaitStarted(**dict(wait), description=wait.description)
        self._recorder.emit(started, wait.level_id)

    def _close(self, wait: OpenWait, result: WaitResult | None, *, reused: bool = False) -> None:
        self.open.pop(wait.wait_id, None)
        finished = events.WaitFinished(**dict(wait), withdrawn=result is None, reused=reused)
        if result:
            finished.output, finished.output_ref = result.output.public(), result.output.ref
            finished.timed_out, finished.event_number = result.timed_out, result.event_number
        self._recorder.emit(finished, wait.level_id)
