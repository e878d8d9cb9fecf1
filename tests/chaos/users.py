"""Those who start jobs and decide gates. Like any careful client, they repeat until answered."""

import asyncio
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import httpx2
from redis import RedisError
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

_DECISIONS = {
    "pick": {"decision": "answer", "text": "left"},
    "yes": {"decision": "approve"},
    "no": {"decision": "reject"},
}
_PATIENCE = timedelta(seconds=20)


@dataclass(frozen=True)
class Verdict:
    """A decision, and what its sender was told."""

    job: str
    gate_id: str
    comment: str
    sent_at: float
    accepted: bool


class Users:
    def __init__(self, http, redis, temporal):
        self.accepted_at = {}
        self.verdicts = []
        self._http, self._redis, self._temporal = http, redis, temporal

    async def submit(self, order):
        await _insist(getattr(self, f"_start_by_{order.door}"), order)
        self.accepted_at[order.id] = time.time()

    async def attend(self):
        """Deal with each gate that the API lists, once."""
        seen = set()
        async with asyncio.TaskGroup() as group:
            while True:
                listed = await _insist(self._request, "GET", "/v1/approvals?limit=100")
                for gate in {(g["job_id"], g["gate_id"]) for g in listed.json()["items"]} - seen:
                    seen.add(gate)
                    group.create_task(self._attend(*gate))
                await asyncio.sleep(0.4)

    async def _attend(self, job, gate_id):
        name = re.findall("[a-z]+", gate_id)[-1]
        if name == "cancel":
            await _insist(self._request, "POST", f"/v1/jobs/{job}/cancel")
        elif name == "terminate":
            await _insist(self._terminate, job)
        else:  # Two people at once, of whom only one can win.
            rivals = {"by the API": self._decide_by_api, "by Temporal": self._decide_by_temporal}
            await asyncio.gather(
                *(self._decide(job, gate_id, _DECISIONS[name], *rival) for rival in rivals.items())
            )

    async def _decide(self, job, gate_id, decision, comment, send):
        sent_at = time.time()
        accepted = await _insist(send, job, decision | {"gate_id": gate_id, "comment": comment})
        self.verdicts.append(Verdict(job, gate_id, comment, sent_at, accepted))

    async def _start_by_api(self, order):
        headers = {"Idempotency-Key": order.id}
        reply = await self._request("POST", "/v1/jobs", json=_submission(order), headers=headers)
        assert reply.status_code == 201, reply.text

    async def _start_by_redis(self, order):
        await self._redis.rpush("cerebrum:jobs", json.dumps(_submission(order)))

    async def _start_by_temporal(self, order):
        with suppress(WorkflowAlreadyStartedError):
            await self._temporal.start_workflow(
                order.kind,
                order.input,
                id=order.id,
                task_queue="cerebrum",
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                rpc_timeout=_PATIENCE,
            )

    async def _decide_by_api(self, job, body):
        reply = await self._request("POST", f"/v1/jobs/{job}/decisions", json=body)
        assert reply.status_code in (200, 409), reply.text
        return reply.status_code == 200

    async def _decide_by_temporal(self, job, body):
        handle = self._temporal.get_workflow_handle(job)
        with suppress(WorkflowUpdateFailedError):
            receipt = await _unless_ended(
                handle.execute_update("decide", body, rpc_timeout=_PATIENCE)
            )
            return bool(receipt and receipt["accepted"])
        return False

    async def _terminate(self, job):
        handle = self._temporal.get_workflow_handle(job)
        await _unless_ended(handle.terminate(rpc_timeout=_PATIENCE))

    async def _request(self, method, path, **options):
        reply = await self._http.request(method, path, **options)
        if reply.status_code == 503:
            raise ConnectionError(reply.text)
        assert reply.status_code < 500, f"{method} {path}: {reply.text}"
        return reply


def _submission(order):
    return {"scenario": order.kind, "job_id": order.id, **order.input}


async def _unless_ended(call):
    try:
        return await call
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def _insist(action, *args):
    outages = (ConnectionError, httpx2.TransportError, RedisError, RPCError)
    while True:
        with suppress(*outages, WorkflowUpdateRPCTimeoutOrCancelledError):
            return await action(*args)
        await asyncio.sleep(0.3)
