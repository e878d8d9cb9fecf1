"""Runs one fixture's job through the real workflow, on a worker and task queue of its own."""

import asyncio
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio import worker, workflow
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowFailureError, WorkflowHandle
from temporalio.service import RPCError

from cerebrum import limits
from cerebrum.activities import registry
from cerebrum.evals.replay.gates import GateDecider
from cerebrum.evals.replay.player import Player
from cerebrum.jobs.client import JobClient
from cerebrum.llm.config import Config
from cerebrum.payloads.job import JobInput
from cerebrum.runtime.build_id import BUILD_ID
from cerebrum.runtime.interceptors import OutboundInterceptor
from cerebrum.runtime.replay.activities import REPLAY_HANDLERS
from cerebrum.runtime.replay.services import ReplayServices
from cerebrum.settings import Environment
from cerebrum.spec.bundle import Bundle
from cerebrum.spec.scenario import AggregatorLevel, GateLevel, Level, WaitLevel, walk
from cerebrum.store.database import Database
from cerebrum.tools.config import TOOLS_FILE
from cerebrum.workflows.job import JobWorkflow

_POLL_S = 0.05
_CANCEL_TIMEOUT_S = 60
_LIVE_PATIENCE_S = 90.0  # Longer than a rate limit's usual window.
_NEVER_S = 86_400.0
# After this long, Temporal ends a replay whose command was killed.
_ABANDONED_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class ReplayContext:
    """Where replays run. `database` is a scratch one."""

    temporal: Temporal
    database: Database
    env: Environment


async def play(
    context: ReplayContext,
    player: Player,
    bundle: Bundle,
    job_input: JobInput,
    config: Config,
    folder: Path,
) -> str:
    """Run the job until it ends or departs from its recording, and return its id."""
    job_id = f"eval-{secrets.token_hex(6)}"
    env = context.env if player.is_live else _offline_env(context.env, bundle, folder)
    services = ReplayServices(context.database, config, env, player, folder)
    client = JobClient(context.database, context.env)
    # The project and the session are added once the job is open, so that it is no session's turn.
    given = job_input.model_copy(update={"project": None, "session": None, "labels": {}})
    services.team_env = context.env
    services.bundle = _adjust_waits(bundle, live=player.is_live)
    body = await client.build_argument(given, services.bundle)
    try:
        async with _worker(context.temporal, job_id, services):
            handle = await context.temporal.start_workflow(
                bundle.root, body, id=job_id, task_queue=job_id, execution_timeout=_ABANDONED_AFTER
            )
            await _watch(handle, player, GateDecider(client, job_id, player))
    finally:
        await services.drain()
    return job_id


def _adjust_waits(bundle: Bundle, *, live: bool) -> Bundle:
    def adjust(level: Level) -> Level:
        changes: dict[str, Any] = {}
        if live:  # Someone is waiting, and each fixture would otherwise wait out an outage.
            changes["patience_s"] = min(level.patience_s, _LIVE_PATIENCE_S)
        if isinstance(level, AggregatorLevel):
            changes["fan_out"] = [adjust(child) for child in level.fan_out]
        if isinstance(level, GateLevel | WaitLevel) and level.timeout_s:
            changes["timeout_s"] = _NEVER_S  # The cassette decides whether it times out.
        return level.model_copy(update=changes)

    scenarios = {}
    for name, loaded in bundle.scenarios.items():
        levels = [adjust(level) for level in loaded.scenario.levels]
        scenario = loaded.scenario.model_copy(update={"levels": levels, "notify": None})
        scenarios[name] = loaded.model_copy(update={"scenario": scenario})
    return bundle.model_copy(update={"scenarios": scenarios})


def _offline_env(env: Environment, bundle: Bundle, folder: Path) -> Environment:
    """Return an environment without keys. Services are listed only so that the plan compiles."""
    levels = [level for one in bundle.scenarios.values() for level in walk(one.scenario.levels)]
    names = [
        n for level in levels for n in (getattr(level, "tool", ""), *getattr(level, "tools", ()))
    ]
    servers = {name.partition(".")[0]: {"command": "false"} for name in names if "." in name}
    users = [*levels, *(one.scenario.notify for one in bundle.scenarios.values())]
    used = filter(None, (getattr(user, "connection", None) for user in users))
    connections = {name: {"url": "http://replay.invalid"} for name in used}
    (folder / TOOLS_FILE).write_text(
        json.dumps({"mcp_servers": servers, "connections": connections})
    )
    return {"REDIS_URL": env["REDIS_URL"], "CEREBRUM_CONFIG_DIR": str(folder)}


async def _watch(handle: WorkflowHandle[Any, Any], player: Player, decider: GateDecider) -> None:
    async def end() -> None:
        with suppress(WorkflowFailureError):
            await handle.result()

    ended, deciding = asyncio.create_task(end()), asyncio.create_task(decider.run(handle))
    try:
        while not (ended.done() or deciding.done() or player.problems or player.reached_stop):
            await asyncio.wait([ended], timeout=_POLL_S)
        if deciding.done():
            deciding.result()
    finally:
        deciding.cancel()
        player.close()
        if not ended.done():
            with suppress(RPCError):
                await handle.cancel()
            await asyncio.wait([ended], timeout=_CANCEL_TIMEOUT_S)
            ended.cancel()


def _worker(temporal: Temporal, queue: str, services: ReplayServices) -> worker.Worker:
    return worker.Worker(
        temporal,
        task_queue=queue,
        build_id=BUILD_ID,
        workflows=[JobWorkflow],
        activities=registry.activities(services, {**registry.HANDLERS, **REPLAY_HANDLERS}),
        interceptors=[OutboundInterceptor(_OwnQueueOnly)],
        workflow_runner=worker.UnsandboxedWorkflowRunner(),
        max_concurrent_activities=5 * limits.MAX_PARALLEL,
        max_heartbeat_throttle_interval=timedelta(milliseconds=200),
    )


class _OwnQueueOnly(worker.WorkflowOutboundInterceptor):
    """Keeps every activity on the replay's queue, so that none reaches a production worker."""

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        input.task_queue = None
        return super().start_activity(input)
