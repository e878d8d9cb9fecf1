import pytest

from tests.support.api import served


@pytest.fixture(scope="module")
async def api(shared_engine):
    async with served(shared_engine) as api:
        yield api


@pytest.fixture
async def ana(api):
    return await api.user("lead")
