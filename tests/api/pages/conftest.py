import pytest

from tests.support.api import served
from tests.support.pages import Visitor


@pytest.fixture(scope="module")
async def api(shared_engine):
    async with served(shared_engine, CEREBRUM_TEMPORAL_UI=shared_engine.stack.temporal_ui) as api:
        yield api


@pytest.fixture
async def ana(api):
    return await api.user("lead")


@pytest.fixture
async def visitor(api, ana):
    async with Visitor(api) as visitor:
        await visitor.sign_in(ana)
        yield visitor
