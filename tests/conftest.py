import os
from contextlib import ExitStack

import pytest

from cerebrum.programs import conda
from cerebrum.stack.endpoints import SERVERS
from tests.support import knowledge  # noqa: F401 (it notes QDRANT_URL before that is hidden)
from tests.support.stack import Home, is_developers_own


def pytest_configure():
    # Before any test module is imported, so that no test can spend money.
    for variable in list(filter(is_developers_own, os.environ)):
        del os.environ[variable]


def pytest_collection_finish(session):
    # Here, so that the first download does not count against some test's timeout.
    if any("make_home" in getattr(item, "fixturenames", ()) for item in session.items):
        conda.install(SERVERS, print)


@pytest.fixture(scope="session")
def make_home(tmp_path_factory):
    """`make_home(path=None, **env)` gives a Home, not yet started, that is stopped at the end."""
    with ExitStack() as homes:

        def make(path=None, **env):
            home = Home(path or tmp_path_factory.mktemp("home"), **env)
            homes.callback(home.down, wait_s=0)
            return home

        yield make
