import pytest

from tests.support.quick_stack import STAND_IN, write_config
from tests.support.schedule import folder_homes

# The stand-in worker does not look for the other roles' work.
_STAND_INS = {"PYTHONPATH": STAND_IN, "CEREBRUM_ALWAYS_ON": "all"}


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="package")
def home(make_home, tmp_path_factory, config):
    """One running stack for the tests that leave it running."""
    path = tmp_path_factory.mktemp("home") / "it's a home" / ("long " * 30 + "é")
    home = make_home(path, CEREBRUM_CONFIG_DIR=config, ACME_KEY="sk-first", **_STAND_INS)
    folder_homes.append(home)
    home.up()
    return home


@pytest.fixture
def new_home(make_home, config):
    home = make_home(CEREBRUM_CONFIG_DIR=config, **_STAND_INS)
    yield home
    home.down(wait_s=0)


@pytest.fixture
def guest(new_home, home):
    """A second home that uses the first one's servers as external services."""
    services = home.stack().env
    new_home.env |= {k: services[k] for k in ("TEMPORAL_ADDRESS", "DATABASE_URL", "REDIS_URL")}
    return new_home
