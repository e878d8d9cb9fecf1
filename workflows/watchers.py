"""What runs beside the interpreter for as long as the job does."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any

from temporalio import workflow

from cerebrum.payloads import attributes
from cerebrum.workflows.context import Job
from cerebrum.workflows.uplink import Uplink


def of(job: Job) -> list[Coroutine[Any, Any, None]]:
    watchers = [job.recorder.run(), _describe(job)]
    if job.plan.searchable:
        watchers.append(_index(job))
    if job.uplink:
        watchers += [job.uplink.run(), _report_idling(job, job.uplink)]
    return watchers


async def _describe(job: Job) -> None:
    """Keep the Web UI's "current details" true."""

    def standing() -> tuple[str, list[str], bool]:
        return job.state.progress.current, list(job.gates.open), bool(job.waiting_for)

    shown = None
    try:
        while True:
            await workflow.wait_condition(lambda shown=shown: standing() != shown)  # type: ignore[misc]
            shown = standing()
            at = f"At level `{shown[0]}`" + ", waiting out an outage" * shown[2]
            details = job.gates.waits_for() if job.gates.open else f"{at}."
            workflow.set_current_details(details)
    finally:
        workflow.set_current_details("")


async def _index(job: Job) -> None:
    workflow.upsert_search_attributes(
        [
            attributes.SCENARIO.value_set(job.scenario.id),
            attributes.TENANT.value_set(attributes.keyword(job.ref.tenant)),
            attributes.WAITING.value_set(False),
        ]
    )
    while True:
        await workflow.wait_condition(lambda: bool(job.gates.open))
        workflow.upsert_search_attributes([attributes.WAITING.value_set(True)])
        try:
            await workflow.wait_condition(lambda: not job.gates.open)
        finally:
            workflow.upsert_search_attributes([attributes.WAITING.value_set(False)])


async def _report_idling(job: Job, uplink: Uplink) -> None:
    """While a sub-job only waits for people, its parent has its money and its clock back."""
    while True:
        await workflow.wait_condition(lambda: job.clock.idle and not job.state.ledger.holds)
        job.purse.give_back()
        uplink.tell(kind="idle")
        await workflow.wait_condition(lambda: not job.clock.idle)
        uplink.tell(kind="busy")
