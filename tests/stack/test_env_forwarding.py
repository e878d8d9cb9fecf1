import json
import socket

import psutil
import pytest

from cerebrum import settings
from cerebrum.errors import CerebrumError, InputError
from cerebrum.llm.config import load_config
from cerebrum.stack import control
from tests.support.quick_stack import refusing_address
from tests.support.stack import is_developers_own


def start(home, *, starts_jobs=True, bare=False, **variables):
    least = ("CEREBRUM_HOME", "CEREBRUM_WITHOUT", "CEREBRUM_ALWAYS_ON", "PYTHONPATH")
    base = {name: home.env[name] for name in least} if bare else home.env
    return control.ensure_up(base | variables, starts_jobs=starts_jobs, say=print)


def worker_sees(home):
    own = psutil.Process(home.stack().processes["worker"]).environ()
    return own | json.loads((home.path / "handover.json").read_text())


def test_on_a_running_stack_set_wins_unset_keeps_and_empty_clears(guest):
    worker = start(guest, ACME_KEY="one").processes["worker"]
    assert start(guest, ACME_KEY="two").env["ACME_KEY"] == worker_sees(guest)["ACME_KEY"] == "two"
    assert start(guest, bare=True).env["ACME_KEY"] == "two"
    assert start(guest, starts_jobs=False, ACME_KEY="").env["ACME_KEY"] == "two"
    assert start(guest, starts_jobs=False, ACME_KEY="three").env["ACME_KEY"] == "three"

    assert "ACME_KEY" not in start(guest, ACME_KEY="").env
    assert not worker_sees(guest)["ACME_KEY"]
    assert guest.stack().processes["worker"] == worker


def test_after_down_only_a_command_that_starts_jobs_forgets(guest):
    before = start(guest, ACME_KEY="one")
    guest.down()

    after = start(guest, starts_jobs=False, bare=True)
    assert after.env == before.env
    assert set(after.processes) == {"supervisor", "worker", "knowledge", "background"}
    assert after.job_url("j") is None

    guest.down()
    assert "ACME_KEY" not in start(guest).env


def test_effective_env_predicts_without_writing(home, new_home, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    change = {"CEREBRUM_SCENARIOS_DIR": "flows", "OLLAMA_HOST": "127.0.0.1:1", "UNRELATED": "x"}
    before = home.stack().env

    assert control.effective_env(home.env | change, starts_jobs=True) == before | {
        "CEREBRUM_SCENARIOS_DIR": str(tmp_path / "flows"),
        "OLLAMA_HOST": "127.0.0.1:1",
    }
    assert home.stack().env == before
    assert "CEREBRUM_EMBEDDED_OLLAMA" in control.effective_env(new_home.env, starts_jobs=True)
    assert list(new_home.path.iterdir()) == []


def test_a_bad_config_is_refused_before_anything_starts_or_changes(home, new_home, tmp_path):
    bad = {"CEREBRUM_CONFIG_DIR": str(tmp_path), "ACME_KEY": "other"}
    before = home.stack().env

    for either in (home, new_home):
        with pytest.raises(InputError, match=r"model_catalog\.yaml"):
            start(either, **bad)

    assert control.running(new_home.env) is None
    assert start(home, starts_jobs=False, **bad).env == before


@pytest.mark.parametrize(
    ("variable", "form"),
    [
        ("TEMPORAL_ADDRESS", "{}"),
        ("DATABASE_URL", "postgresql://ana:s3cret@{}/db"),
        ("REDIS_URL", "redis://:s3cret@{}/0"),
        ("DATABASE_URL", "mysql://ana:s3cret@{}/db"),
        ("REDIS_URL", "s3cret@{}"),
    ],
)
def test_an_unusable_external_service_is_named_and_not_remembered(new_home, variable, form):
    with refusing_address() as address, pytest.raises(CerebrumError, match=variable) as caught:
        start(new_home, **{variable: form.format(address)})

    assert "s3cret" not in caught.value.message
    assert not (new_home.path / "handover.json").exists()


def test_a_service_that_never_answers_is_an_error_not_a_hang(new_home, monkeypatch):
    monkeypatch.setattr("cerebrum.stack.probes._TIMEOUT_S", 0.2)
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(CerebrumError, match="Redis"),
    ):
        start(new_home, REDIS_URL=f"redis://127.0.0.1:{mute.getsockname()[1]}")


def test_an_unknown_namespace_is_named(guest):
    with pytest.raises(CerebrumError, match=r"nowhere.*TEMPORAL_NAMESPACE"):
        start(guest, TEMPORAL_NAMESPACE="nowhere")


def test_another_service_is_refused_while_running_but_the_stacks_own_are_fine(home):
    own = home.stack()

    with refusing_address() as address, pytest.raises(InputError, match="different REDIS_URL"):
        start(home, REDIS_URL=f"redis://{address}")

    assert start(home, **own.env) == own


def test_tests_never_see_a_real_provider_key():
    keys = load_config(settings.bundled_dir("config")).key_variables

    assert keys
    assert [key for key in keys if not is_developers_own(key)] == []
