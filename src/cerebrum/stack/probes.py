"""Connection tests for each service. A probe returns a description of the service, or raises."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Any

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.service import RPCError

from cerebrum.brain.store.write_queue import WriteQueue
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.knowledge.config import KnowledgeSetup
from cerebrum.knowledge.errors import check_embedders, mismatch_error
from cerebrum.payloads.activities.core import Empty
from cerebrum.payloads.activities.routing import InferenceHealth
from cerebrum.payloads.knowledge import QDRANT_NAMES
from cerebrum.settings import Environment, knowledge_dir
from cerebrum.store.database import Database
from cerebrum.store.knowledge import KnowledgeStore
from cerebrum.store.redis.connection import connect_redis
from cerebrum.store.temporal_client import connect_temporal
from cerebrum.util.urls import mask

_TIMEOUT_S = 5


def _probe_temporal(env: Environment) -> str:
    async def describe() -> str:
        client = await connect_temporal(env)
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace),
            timeout=timedelta(seconds=_TIMEOUT_S),
        )
        return f"namespace {client.namespace} at {env['TEMPORAL_ADDRESS']}"

    try:
        return asyncio.run(describe())
    except RPCError as error:
        raise CerebrumError(
            ErrorCode.SERVICE_UNREACHABLE,
            f"Temporal at {env['TEMPORAL_ADDRESS']} refused: {error.message.rstrip('.')}. "
            "Check TEMPORAL_NAMESPACE and TEMPORAL_API_KEY.",
        ) from None


def _probe_postgres(env: Environment) -> str:
    url = env["DATABASE_URL"]
    try:
        with psycopg.connect(url, connect_timeout=_TIMEOUT_S) as connection:
            return f"version {connection.info.parameter_status('server_version')} at {mask(url)}"
    except psycopg.ProgrammingError:  # its message may quote the password
        raise _malformed_error(
            "DATABASE_URL", "postgresql://user:password@host:port/database"
        ) from None
    except psycopg.Error as error:
        raise _unreachable_error("Postgres", "DATABASE_URL", url, error) from None


def _probe_redis(env: Environment) -> str:
    url = env["REDIS_URL"]
    options: dict[str, Any] = {
        "socket_connect_timeout": _TIMEOUT_S,
        "socket_timeout": _TIMEOUT_S,
        "retry": Retry(NoBackoff(), 0),
    }
    try:
        with redis.Redis.from_url(url, **options) as client:
            client.ping()
            state = _cluster_state(client)
        if state is None:
            return f"at {mask(url)}"
        if state != "ok":
            raise redis.RedisError("its cluster is down, or has slots that no node serves")
        # The nodes announce their own addresses, which this machine may be unable to reach.
        with redis.RedisCluster.from_url(url, **options) as cluster:
            cluster.ping(target_nodes=cluster.PRIMARIES)
            return f"a cluster of {len(cluster.get_primaries())} at {mask(url)}"
    except (TypeError, ValueError):
        raise _malformed_error("REDIS_URL", "redis://user:password@host:port/0") from None
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        raise _unreachable_error("Redis", "REDIS_URL", url, error) from None


def _cluster_state(client: Any) -> str | None:
    with suppress(redis.ResponseError):  # It is not a cluster, or its host forbids the command.
        return str(client.execute_command("CLUSTER INFO")["cluster_state"])
    return None


def probe_qdrant(setup: KnowledgeSetup) -> str:
    """Probe Qdrant over plain HTTP, because qdrant-client takes seconds to import."""
    import httpx2

    setup.check_hash_is_local()
    location = setup.qdrant
    if location.url is None:
        return f"embedded, in {location.folder}"
    headers = {"api-key": location.key} if location.key else {}
    with httpx2.Client(
        headers=headers, timeout=_TIMEOUT_S, trust_env=not location.is_local
    ) as http:
        for name in QDRANT_NAMES.values():
            try:
                response = http.get(f"{location.url}/collections/{name}")
                if response.status_code == httpx2.codes.NOT_FOUND:
                    continue
                shape = response.raise_for_status().json()["result"]["config"]["params"]["vectors"]
            except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
                variables = "QDRANT_URL and QDRANT_API_KEY"
                raise _unreachable_error("Qdrant", variables, location.url, error) from None
            if shape.get("size") != setup.width:
                raise mismatch_error(f"{name} is {shape.get('size')} wide", setup.stamp)
    return f"at {location.url}"


def check_knowledge(env: Environment, setup: KnowledgeSetup) -> str:
    """Check that stored vectors match the embedder, and that the followed folder is readable."""

    async def check() -> str:
        async with Database(env["DATABASE_URL"], retry_forever=False) as database:
            knowledge = KnowledgeStore(database)
            stored = await knowledge.embedders()
            check_embedders(stored, setup.stamp)
            folder = knowledge_dir(setup.env)
            if folder and (failure := (await knowledge.stored("", str(folder))).failure):
                raise CerebrumError(failure.reason, failure.message)
            return f"embedded by {setup.stamp}" if stored else "Nothing is stored."

    try:
        return asyncio.run(check())
    except psycopg.errors.UndefinedTable:  # no worker has started yet
        return "Nothing is stored."


def routing_health(env: Environment, is_resting: bool) -> InferenceHealth:
    """Ask the inference role or, so as not to start a resting one, make its checks here."""
    from cerebrum.brain.client import BrainClient
    from cerebrum.brain.router.service import InferenceService

    async def check_here() -> InferenceHealth:
        setup = KnowledgeSetup.read(env)
        async with Database(env["DATABASE_URL"], retry_forever=False) as database:
            writes = WriteQueue(connect_redis(env["REDIS_URL"]))
            return await InferenceService(database, writes, lambda: setup).health(Empty())

    return asyncio.run(check_here() if is_resting else BrainClient(env).health())


PROBES: dict[str, Callable[[Environment], str]] = {
    "temporal": _probe_temporal,
    "postgres": _probe_postgres,
    "redis": _probe_redis,
}


def require(servers: Iterable[str], env: Environment) -> None:
    """Probe the servers in threads: concurrently, and outside the caller's event loop."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda server: PROBES[server](env), servers))


def check_polling(env: Environment, pid: int, queue_name: str) -> str:
    """Check with Temporal that a worker has recently polled the task queue."""

    async def count_pollers() -> int:
        client = await connect_temporal(env)
        queue = await client.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(
                namespace=client.namespace, task_queue=TaskQueue(name=queue_name)
            ),
            timeout=timedelta(seconds=_TIMEOUT_S),
        )
        return len(queue.pollers)

    with suppress(RPCError):
        if asyncio.run(count_pollers()):
            return f"pid {pid}, polling the task queue {queue_name}"
    raise CerebrumError(
        ErrorCode.WORKER_IDLE,
        f"Temporal sees no worker on the task queue {queue_name}. Restart the stack.",
    )


def _malformed_error(variable: str, form: str) -> InputError:
    return InputError(ErrorCode.INVALID_CONFIG, f"{variable} cannot be read. Write it as {form}.")


def _unreachable_error(title: str, variable: str, url: str, error: Exception) -> CerebrumError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return CerebrumError(
        ErrorCode.SERVICE_UNREACHABLE,
        f"Cannot reach {title} at {mask(url)}: {reason}. "
        f"Check that it is running, and check {variable}.",
    )
