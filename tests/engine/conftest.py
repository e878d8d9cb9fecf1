import pytest
from redis import Redis

from tests.support.engine import Engine
from tests.support.provider import Provider


@pytest.fixture(scope="session")
async def shared_engine(make_home, tmp_path_factory):
    with Provider() as provider:
        yield await Engine(make_home, tmp_path_factory.mktemp("engine"), provider).up()


@pytest.fixture
async def engine(shared_engine):
    yield shared_engine
    shared_engine.configure()
    with Redis.from_url(shared_engine.stack.redis_url) as redis:
        for key in redis.scan_iter("cerebrum:traffic:*", count=10_000):
            redis.delete(key)
    await shared_engine.replay_new_jobs()
