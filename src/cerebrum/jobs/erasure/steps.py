"""The steps of an erasure. Each is safe to repeat, and to run in two processes at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from redis.asyncio import Redis
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from cerebrum import settings
from cerebrum.brain.store.erased_decisions import ErasedDecisions
from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.jobs.erasure import backfill
from cerebrum.jobs.erasure.arguments import ArgumentReader, parse_fields
from cerebrum.jobs.erasure.histories import Histories, WorkflowContents, batches
from cerebrum.jobs.erasure.selection import is_selected
from cerebrum.jobs.redis_intake import QUEUE
from cerebrum.knowledge.client import KnowledgeClient
from cerebrum.payloads import signals
from cerebrum.payloads.activities import knowledge, routing
from cerebrum.payloads.memo import ASKED_BY_MEMO
from cerebrum.store.blobs import BlobStore
from cerebrum.store.data_converter import data_converter
from cerebrum.store.database import Database
from cerebrum.store.erasures import ErasureRecords, ErasureState
from cerebrum.store.holds import HoldStore
from cerebrum.store.jobs.erasable import ErasableJobs
from cerebrum.store.jobs.turns import TurnStore
from cerebrum.store.journal.calls import CallJournal
from cerebrum.store.redis.connection import connect_redis, run_batch
from cerebrum.store.redis.relay import events_key
from cerebrum.store.temporal_client import connect_temporal
from cerebrum.store.workspaces import WorkspaceStore
from cerebrum.workspace.workspaces import Workspaces

ErasureStep = Callable[[ErasureState], Awaitable[str | None]]
"""Returns None when it is done, and otherwise what it waits for."""

JOB_STEPS = ("postgres", "temporal", "shared", "checkouts", "redis", "routing")
TENANT_STEPS = ("tenant", *JOB_STEPS, "knowledge")

_SCHEDULER_PREFIX = "temporal-sys-scheduler:"
_JOB_REQUESTS = (routing.ROUTE, routing.SIMILAR, knowledge.SEARCH)
_TENANT_REQUESTS = (*_JOB_REQUESTS, routing.REWARD, knowledge.INGEST)
# How long the caller of a one-activity workflow is given to read its result.
_READ_WITHIN = timedelta(seconds=5)


class ErasureSteps:
    def __init__(self, database: Database, env: settings.Environment) -> None:
        self._database = database
        self._env = env
        self._records = ErasureRecords(database)
        self._jobs = ErasableJobs(database)
        self._holds = HoldStore(database)
        self._blobs = BlobStore(database)
        self._histories: Histories | None = None
        self.by_name: dict[str, ErasureStep] = {
            "tenant": self._close_tenant,
            "postgres": self._stop_and_delete_jobs,
            "temporal": self._delete_histories,
            "shared": self._release_holds,
            "checkouts": self._clear_disks,
            "redis": self._clear_redis,
            "routing": self._delete_decisions,
            "knowledge": self._delete_knowledge,
        }

    async def histories(self) -> Histories:
        if self._histories is None:
            client = await connect_temporal(self._env, data_converter(self._blobs))
            self._histories = Histories(client)
        return self._histories

    async def arguments(self) -> ArgumentReader:
        return ArgumentReader(await self.histories(), self._blobs)

    async def unopened_jobs(
        self, tenant: str | None, digests: Sequence[str], job_ids: Sequence[str] = ()
    ) -> dict[str, str]:
        """Return the selected jobs that are in Temporal but have no row, each with its tenant."""
        candidates = {*(job_ids or await (await self.histories()).running_jobs())}
        reader, found = await self.arguments(), {}
        for job_id in candidates - (await self._jobs.by_id(list(candidates))).keys():
            argument = await reader.of_workflow(job_id)
            if argument and argument.is_job and is_selected(argument.fields, tenant, digests):
                found[job_id] = argument.tenant
        return found

    async def _close_tenant(self, state: ErasureState) -> None:
        """Delete whatever starts the tenant's jobs, then add its newest jobs to the erasure."""
        tenant = state.tenant or ""
        await self._jobs.delete_tenant_data(tenant)
        histories = await self.histories()
        for name, argument in (await (await self.arguments()).of_schedules()).items():
            if argument.tenant == tenant:
                await self._holds.mark_unused(argument.refs)
                # A schedule is a workflow, whose history would outlive it.
                scheduler = _SCHEDULER_PREFIX + name
                await self._records.add_runs(state.id, await histories.runs_of(scheduler))
                await histories.client.get_schedule_handle(name).delete()
                await self._records.add_runs(state.id, await histories.runs_of(scheduler))
        await self._jobs.add_to_erasure(state.id, list(await self._jobs.matching(tenant, {}, None)))

    async def _stop_and_delete_jobs(self, state: ErasureState) -> None:
        if state.digests or state.whole_tenant:
            unopened = await self.unopened_jobs(state.tenant, state.digests)
            await self._jobs.add_to_erasure(state.id, list(unopened))
        done: set[str] = set()
        # A fork can be started until its job's row is gone.
        while roots := sorted({*await self._jobs.add_to_erasure(state.id)} - done):
            histories = await self.histories()
            followers = await self._cancel(histories, roots)
            for batch in batches(roots):
                await self._delete_batch(state, histories, batch)
            for job_id in followers:
                with suppress(RPCError):  # It has ended, or it checks again by itself.
                    await histories.client.get_workflow_handle(job_id).signal(signals.CHECK_TURN)
            done.update(roots)
        await self._find_requests(state, sorted(done))

    async def _cancel(self, histories: Histories, roots: Sequence[str]) -> set[str]:
        """Cancel the running jobs, and return the sessions' next turns, which wait for them."""
        running, followers = await self._jobs.unended(roots), set()
        for job_id in running:
            await CallJournal(self._database).stop(job_id)
            followers.update(await TurnStore(self._database).next_after(job_id))
        await histories.cancel(running)
        return followers

    async def _delete_batch(
        self, state: ErasureState, histories: Histories, roots: Sequence[str]
    ) -> None:
        members = await self._jobs.members(roots)
        contents: dict[str, WorkflowContents] = {}
        while unread := sorted(members.keys() - contents.keys()):
            contents |= await histories.terminate_and_read(unread)
            children = {c: members[each] for each in unread for c in contents[each].children}
            others = await self._jobs.by_id(list(children.keys() - members.keys()))
            # A sub-job's id may belong to another job, which was there first.
            members |= {c: root for c, root in children.items() if others.get(c, [root])[0] == root}
        runs = [(each, run) for each, content in contents.items() for run in content.runs]
        await self._records.add_runs(state.id, runs)
        if unscanned := await self._holds.unscanned(None, list(members)):
            await backfill.record_holds(self._holds, unscanned, contents)
        await self._jobs.delete(roots, members)

    async def _find_requests(self, state: ErasureState, roots: Sequence[str]) -> None:
        """Find the one-activity workflows that carried a job's request, or any of the tenant's."""
        histories, reader = await self.histories(), await self.arguments()
        activities = _TENANT_REQUESTS if state.whole_tenant else _JOB_REQUESTS
        jobs, decisions = await self._jobs.members(roots), await self._jobs.decision_ids(roots)
        tenants = {tenant for _, tenant in (await self._jobs.by_id(roots)).values()}

        async def is_erased(run: WorkflowExecution) -> bool:
            job_id = await run.memo_value(ASKED_BY_MEMO, None)
            if job_id in jobs:
                return True
            if not job_id:
                argument = await reader.of_workflow(run.id)
                tenant = argument and argument.fields.get("tenant")
                if tenant and tenant == state.whole_tenant:
                    return True
                # Version 0.1.0 did not say which job searched, so every ended search may be one's.
                if run.workflow_type == knowledge.SEARCH.name:
                    is_read = run.close_time and run.close_time < state.requested_at - _READ_WITHIN
                    return bool(is_read) and tenant in tenants
            # A search's result quotes past decisions, and a request of 0.1.0 has its own.
            if decisions and (not job_id or run.workflow_type == routing.SIMILAR.name):
                text = "".join(map(str, await histories.events(run.id)))
                return any(decision in text for decision in decisions)
            return False

        types = ", ".join(f"'{activity.name}'" for activity in activities)
        listed = histories.listed(f"WorkflowType IN ({types})")
        found = list({run.id async for run in listed if await is_erased(run)})
        contents = await histories.terminate_and_read(found)
        await self._holds.drop(found)
        await self._records.add_runs(state.id, [(w, r) for w in found for r in contents[w].runs])

    async def _delete_histories(self, state: ErasureState) -> str | None:
        if not (runs := await self._records.runs(state.id)):
            return None
        left = await (await self.histories()).delete(runs)
        await self._records.remove_runs(state.id, runs.keys() - left)
        return f"Temporal is still deleting {len(left):,} of the workflows." if left else None

    async def _release_holds(self, state: ErasureState) -> None:
        histories = await self.histories()
        while await backfill.scan_next_batch(self._holds, histories):
            pass
        for job_id in await self._holds.failed_starts():
            if not await histories.exists(job_id):
                await self._holds.drop_failed_start(job_id)
        schedules = await (await self.arguments()).of_schedules()
        keep = {ref for argument in schedules.values() for ref in argument.refs}
        for batch in [*batches(state.job_ids)] or [[]]:
            await self._holds.release(state.id, list(await self._jobs.members(batch)), keep)

    async def _clear_disks(self, state: ErasureState) -> str | None:
        folder = settings.home_dir(self._env) / "workspaces"
        await Workspaces(self._database, folder).drop_erased()
        disks = await WorkspaceStore(self._database).disks_to_wait_for()
        return "Workers have yet to delete their checkouts." if disks else None

    async def _clear_redis(self, state: ErasureState) -> None:
        jobs = await self._jobs.members(state.job_ids)
        decisions = await self._jobs.decision_ids(state.job_ids)
        by_tags = state.digests or state.whole_tenant

        def is_erased_job(fields: dict[str, Any]) -> bool:
            is_own = str(fields.get("job_id")) in jobs and is_selected(fields, state.tenant, [])
            return is_own or bool(by_tags and is_selected(fields, state.tenant, state.digests))

        def is_erased_decision(entry: bytes) -> bool:
            fields = parse_fields(entry)
            if state.whole_tenant and fields.get("tenant") == state.whole_tenant:
                return True
            return fields.get("job_id") in jobs or fields.get("decision_id") in decisions

        async with connect_redis(self._env["REDIS_URL"]) as redis:
            for batch in batches(list(jobs)):
                for reply in await run_batch(redis, [("DEL", events_key(each)) for each in batch]):
                    if isinstance(reply, Exception):
                        raise reply
            await WriteQueue(redis).remove_where("decisions", is_erased_decision)
            await _remove_from_list(redis, QUEUE, lambda job: is_erased_job(parse_fields(job)))
            await _remove_from_list(
                redis,
                f"{QUEUE}:dead",
                lambda letter: is_erased_job(parse_fields(str(parse_fields(letter).get("job")))),
            )

    async def _delete_decisions(self, state: ErasureState) -> str | None:
        decisions = ErasedDecisions(self._database)
        # The learner may have stored more since the jobs' rows were deleted.
        await decisions.mark(await self._jobs.decision_ids(state.job_ids), state.whole_tenant)
        if not await decisions.remove_texts():
            return "The learner is training on examples that must go."
        if await decisions.indexed():
            return "The learner role has yet to delete decisions from Qdrant."
        return None

    async def _delete_knowledge(self, state: ErasureState) -> str | None:
        client = KnowledgeClient(self._database, (await self.histories()).client)
        failures = await client.remove_tenant(state.tenant or "")
        return failures[0].message if failures else None


async def _remove_from_list(redis: Redis, key: str, is_erased: Callable[[bytes], bool]) -> None:
    entries: Any = await redis.lrange(key, 0, -1)
    for entry in await asyncio.to_thread(lambda: set(filter(is_erased, entries))):
        await redis.lrem(key, 0, entry)
