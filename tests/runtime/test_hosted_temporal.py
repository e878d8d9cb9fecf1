"""What a hosted Temporal needs: few heartbeats, and no operator service."""

import asyncio
from datetime import timedelta

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from cerebrum.activities import heartbeats
from cerebrum.errors import InputError
from cerebrum.runtime.namespace import has_search_attributes
from tests.support.engine import Engine, unique
from tests.support.provider import Provider
from tests.support.stack import until

KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD


@pytest.fixture
def no_operator(monkeypatch):
    async def refuse(*_, **__):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    monkeypatch.setattr("temporalio.service.OperatorService.list_search_attributes", refuse)


async def test_search_attributes_are_found_without_the_operator_service(engine, no_operator):
    assert await has_search_attributes(engine.temporal)


@pytest.mark.parametrize("waiting", [None, KEYWORD])
async def test_missing_or_mistyped_attributes_are_not_used(engine, no_operator, waiting):
    name, retention = unique(), Duration(seconds=86400)
    await engine.temporal.workflow_service.register_namespace(
        RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=retention)
    )
    client = await Client.connect(engine.stack.temporal_address, namespace=name)
    types = {"CerebrumScenario": KEYWORD, "CerebrumTenant": KEYWORD, "CerebrumWaiting": waiting}
    types = {key: kind for key, kind in types.items() if kind}

    async def succeeds(call):
        return not isinstance((await asyncio.gather(call, return_exceptions=True))[0], RPCError)

    request = AddSearchAttributesRequest(namespace=name, search_attributes=types)
    await until(lambda: succeeds(client.operator_service.add_search_attributes(request)))
    await until(lambda: succeeds(client.count_workflows("CerebrumTenant = 'a'")))

    assert not await has_search_attributes(client)


@pytest.mark.parametrize("text", ["0", "-5", "nan", "inf", "10s", "601"])
def test_a_bad_interval_is_refused(text):
    with pytest.raises(InputError, match="from 1 to 600"):
        heartbeats.configured_interval_s({"CEREBRUM_HEARTBEAT_S": text})


@pytest.mark.parametrize(
    ("setting", "timeout_s", "local", "expected"),
    [("", 5, False, [0.5]), ("30", 90, False, [30]), ("30", 5, False, [3]), ("", 0, True, [])],
)
async def test_an_activity_beats_at_the_interval_and_within_its_timeout(
    monkeypatch, setting, timeout_s, local, expected
):
    class Info:
        heartbeat_timeout = timedelta(seconds=timeout_s)
        is_local = local

    loop, pauses = asyncio.get_running_loop(), []
    with monkeypatch.context() as patch:
        patch.setenv("CEREBRUM_HEARTBEAT_S", setting)
        patch.setattr(heartbeats.activity, "info", Info)
        patch.setattr(loop, "call_later", lambda s, _: pauses.append(s) or loop.create_future())
        with heartbeats.heartbeating():
            assert pauses == expected


@pytest.mark.slow
async def test_timeouts_follow_the_setting_and_histories_replay_without_it(make_home, tmp_path):
    with Provider() as provider:
        engine = Engine(make_home, tmp_path, provider)
        engine.home.env |= {"CEREBRUM_HEARTBEAT_S": "20", "EMBEDDING_PROVIDER": "hash"}
        await engine.up()
        job = await engine.run("levels: [{id: a}]", engine.script("ok"))

        timeouts = {
            event.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds
            for event in (await job.handle.fetch_history()).events
        }
        assert (job.output, timeouts - {0}) == ("ok", {60})
        await engine.replay_new_jobs()
        engine.home.down()
