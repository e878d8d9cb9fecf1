# ruff: noqa: F811
import pytest

from tests.engine.conftest import engine, shared_engine  # noqa: F401
from tests.support.api import served


@pytest.fixture(scope="module")
async def api(shared_engine):
    async with served(shared_engine) as api:
        yield api


@pytest.fixture
async def ana(api):
    return await api.user("lead")
