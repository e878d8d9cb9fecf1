import gc
import os
from contextlib import ExitStack

import pytest
from redis import Redis

from cerebrum.brain.cpu_limits import limit_blas_threads
from cerebrum.programs import conda
from cerebrum.stack.endpoints import SERVERS
from tests.support import knowledge, schedule  # noqa: F401 (QDRANT_URL is noted, then hidden)
from tests.support.engine import Engine
from tests.support.provider import Provider
from tests.support.quick_stack import refusing_address
from tests.support.stack import Home, is_developers_own


def pytest_configure(config):
    limit_blas_threads()
    gc.set_threshold(50_000)  # Thousands of modules and tests make each collection slow.
    config.pluginmanager.register(schedule)
    # Before any test module is imported, so that no test can spend money.
    for variable in list(filter(is_developers_own, os.environ)):
        del os.environ[variable]


def pytest_collection_finish(session):
    gc.freeze()
    # Here, so that the first download does not count against some test's timeout. Workers
    # that get here together wait on the installer's lock.
    if any("make_home" in getattr(item, "fixturenames", ()) for item in session.items):
        conda.install(SERVERS, print)


@pytest.fixture(scope="session")
def make_home(tmp_path_factory):
    """`make_home(path=None, **env)` gives a Home, not yet started, that is stopped at the end."""
    with ExitStack() as homes:
        # These two need no key, so only an address keeps a test away from the real ones.
        nowhere = f"http://{homes.enter_context(refusing_address())}"
        searches = {"OPENALEX_URL": nowhere, "ARXIV_URL": nowhere}

        def make(path=None, **env):
            home = Home(path or tmp_path_factory.mktemp("home"), **searches | env)
            homes.callback(home.down, wait_s=0)
            return home

        yield make


@pytest.fixture(scope="session")
async def shared_engine(make_home, tmp_path_factory):
    """One for each xdist worker. Importing it into another file would start a second."""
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
