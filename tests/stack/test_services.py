import json
import os
import stat
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import redis

from cerebrum.stack import postgres
from cerebrum.stack.endpoints import Endpoints
from cerebrum.stack.home import Home
from cerebrum.store.temporal_client import connect_temporal
from tests.support.quick_stack import sql


def test_status_gives_addresses_that_work_as_they_are(home):
    status = home.json("status")

    roles, servers = {"worker", "knowledge", "background"}, {"temporal", "postgres", "redis"}
    assert set(status["processes"]) == {*roles, *servers, "supervisor"}
    assert status["api_url"] is None
    with psycopg.connect(status["database_url"]) as connection:
        assert connection.execute("select upper('é')").fetchone() == ("É",)
    assert redis.Redis.from_url(status["redis_url"]).ping()
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert browser.open(home.stack().job_url("a/b c")).status == 200
    assert home.stack().job_url("a/b c").endswith("/namespaces/default/workflows/a%2Fb%20c")


def test_status_of_a_stopped_stack_exits_1_and_starts_nothing(new_home):
    done = new_home.cli("status", "--json")

    assert done.returncode == 1
    assert json.loads(done.stdout)["error"]["code"] == "stack_down"
    assert new_home.json("down") == {"was_running": False}
    assert list(new_home.path.iterdir()) == []


def test_the_stores_are_durable(home):
    assert sql(home.stack(), "show fsync") == "on"
    assert redis.Redis.from_url(home.stack().redis_url).info("persistence")["aof_enabled"] == 1


def test_nothing_listens_beyond_loopback(home):
    for name in ("supervisor", "temporal", "redis"):
        sockets = psutil.Process(home.stack().processes[name]).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    # Root in a container may not inspect another user's sockets, so Postgres is asked.
    assert sql(home.stack(), "show listen_addresses") == "127.0.0.1"


def test_the_stores_refuse_a_client_without_the_password(home):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(home.stack().database_url, password="guess")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", urlsplit(home.stack().redis_url).port, retry=None).ping()
    assert sql(home.stack(), "show unix_socket_directories") == ""


def test_everything_in_the_home_is_private(home):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in home.path.iterdir()}

    assert {"handover.json", "endpoints.json", "postgres", "logs"} <= set(modes)
    assert set(modes.values()) == {0o600, 0o700}


def test_keys_are_in_one_file_and_no_process(home):
    stack = home.up()
    passwords = [urlsplit(url).password for url in (stack.database_url, stack.redis_url)]

    for pid in stack.processes.values():
        process = psutil.Process(pid)
        assert not any(word in " ".join(process.cmdline()) for word in ("sk-first", *passwords))
        with suppress(psutil.AccessDenied):
            assert "sk-first" not in process.environ().values()
    files = [path for path in home.path.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"sk-first" in path.read_bytes()] == ["handover.json"]


def test_temporal_keeps_jobs_long_and_knows_the_search_attributes(home):
    done = home.cli("temporal", "operator", "namespace", "describe", "-n", "default", "-o", "json")

    config = json.loads(done.stdout)["config"]
    assert config["workflowExecutionRetentionTtl"] == f"{3650 * 86_400}s"
    attributes = set(config["customSearchAttributeAliases"].values())
    assert attributes == {"CerebrumScenario", "CerebrumTenant", "CerebrumWaiting"}


def test_temporal_passes_on_its_arguments_and_exit_status(home):
    done = home.cli("temporal", "workflow", "describe", "-w", "no such job")

    assert done.returncode == 1
    assert "no such job" in done.stderr
    assert "Usage:\n  temporal workflow" in home.cli("temporal", "workflow", "--help").stdout


async def test_a_temporal_profile_does_not_redirect_the_embedded_stack(home, tmp_path):
    profile = tmp_path / "temporal.toml"
    profile.write_text('[profile.default]\nnamespace = "other"\napi_key = "k"\n')
    variables = {"TEMPORAL_CONFIG_FILE": str(profile)}

    assert (await connect_temporal(home.stack().env | variables)).namespace == "default"
    assert home.cli("temporal", "workflow", "count", env=variables).returncode == 0


def test_a_warm_start_imports_no_client_library(home):
    program = (
        "import os, sys; from cerebrum.stack.control import ensure_up;"
        "ensure_up(os.environ, starts_jobs=True, say=print);"
        "print([m for m in ('rattler', 'temporalio', 'psycopg', 'redis') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], env=home.env) == b"[]\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's Postgres changes user")
def test_without_proc_roots_postgres_keeps_its_data_where_it_can_reach_it(tmp_path, monkeypatch):
    monkeypatch.setattr(postgres, "_OWN_FOLDER", Path("/no such folder"))
    monkeypatch.setattr(postgres.platformdirs, "site_data_path", lambda _: tmp_path / "shared")
    monkeypatch.setattr(
        postgres.PostgresService, "_initialise", lambda self, **_: self._data.mkdir()
    )
    home = Home(tmp_path / "home")
    home.create()

    launch = postgres.PostgresService(home, Endpoints.generate().with_free_ports()).prepare()

    data = Path(launch.command[2])
    assert data.is_relative_to(tmp_path / "shared")
    assert data.samefile(home.path / "postgres/data")
    assert data.stat().st_uid == launch.uid != 0
