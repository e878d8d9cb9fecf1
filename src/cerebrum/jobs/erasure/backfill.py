"""Records which shared values and files the jobs of version 0.1.0 refer to: their holds."""

from collections.abc import Mapping, Sequence

from cerebrum.jobs.erasure.histories import Histories, WorkflowContents
from cerebrum.store.holds import HoldStore

_BATCH = 100
_WITHOUT_ROWS = ""


async def scan_next_batch(holds: HoldStore, histories: Histories) -> bool:
    """Return False if every old job has been scanned."""
    if not (ids := await holds.unscanned(_BATCH)):
        return False
    if _WITHOUT_ROWS in ids:
        await holds.add_unscanned(await histories.running_jobs())
    await record_holds(holds, ids, await histories.read_listed([*filter(None, ids)]))
    return True


async def record_holds(
    holds: HoldStore, workflow_ids: Sequence[str], contents: Mapping[str, WorkflowContents]
) -> None:
    read = [each for each in workflow_ids if each in contents]
    await holds.scan(workflow_ids, [(each, ref) for each in read for ref in contents[each].hashes])
