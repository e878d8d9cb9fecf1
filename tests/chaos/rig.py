"""A stack of the run's own, with a second worker beside it, and the means to kill their parts."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import yaml

from cerebrum.stack.home import Home as StackHome
from cerebrum.stack.state import StackState
from tests.chaos.company import SIGNING_SECRET, TOKEN
from tests.chaos.faults import DISK, Kill
from tests.chaos.provider import PRICE
from tests.chaos.senders import HOOK
from tests.chaos.workload import NOTIFY, SCENARIOS, USUAL_BUDGET_USD
from tests.support.engine import PLUGINS, model
from tests.support.stack import Home, until

_SERVED = ("postgres", "temporal", "redis", "worker", "api")
_KEY = "sk-chaos-key-of-"
_CREATE_TOKEN = ("token", "create", "--tenant", "default", "--role", "admin")
_CREATE_HOOK = (
    *("hook", "create", HOOK, "--scenario", "ticket", "--max-cost", USUAL_BUDGET_USD),
    *("--prompt", "{{ body.id }}", "--label", "order={{ body.id }}"),
)


class Rig(ExitStack):
    def __init__(self, folder, provider_url, company_url, idle_timeout_s, **variables):
        super().__init__()
        self.kills = []
        self._folder = folder
        self._second = None
        config = _write_config(folder / "config", provider_url, company_url, idle_timeout_s)
        self.home = Home(
            folder / "home",
            CEREBRUM_CONFIG_DIR=config,
            CEREBRUM_SCENARIOS_DIR=_write_scenarios(folder / "flows"),
            CEREBRUM_WITHOUT="knowledge,background,inference,learner",
            CEREBRUM_ALWAYS_ON="api",
            CEREBRUM_PUBLIC_URL="https://cerebrum.invalid",  # Both workers put it in notifications.
            CEREBRUM_API_RATE=1_000_000,
            ACME_KEY=f"{_KEY}worker",
            COMPANY_TOKEN=TOKEN,
            COMPANY_SIGNING_SECRET=SIGNING_SECRET,
            **variables,
        )

    async def up(self):
        self.callback(self.home.down, wait_s=0)
        self.callback(lambda: self._second and (self._second.kill(), self._second.wait()))
        self.stack = await asyncio.to_thread(self.home.start)
        self._start_second()
        token, hook = await asyncio.gather(
            *(asyncio.to_thread(self.home.json, *args) for args in (_CREATE_TOKEN, _CREATE_HOOK))
        )
        self.token, self.hook_secret = token["token"], hook["secret"]
        self.secrets = (_KEY, TOKEN, SIGNING_SECRET, self.token, self.hook_secret)
        await self._well()

    async def inflict(self, fault):
        """Kill the victims, keep them dead for a while, and return once all is well again."""
        supervisor = self._processes()["supervisor"]
        if DISK not in fault.victims:
            supervisor.send_signal(signal.SIGSTOP)  # It would bring them back at once.
        try:
            died = {name: self._kill(name) for name in fault.victims}
            await asyncio.sleep(fault.down_s)
            died |= {name: self._kill(name) for name in fault.late}
        finally:
            supervisor.send_signal(signal.SIGCONT)
            (self.home.path / "ballast").unlink(missing_ok=True)
        if "second" in died:
            self._start_second()
        if "supervisor" in died:  # Only a command brings it back.
            await asyncio.to_thread(self.home.start)
        await self._well()
        self.kills += [Kill(n, at, time.time(), fault.is_one_worker) for n, at in died.items()]

    def _kill(self, name):
        if name == DISK:
            fill(self.home.path)
        elif name == "second":
            self._second.kill()
            self._second.wait()
        else:
            self._processes()[name].send_signal(signal.SIGKILL)
        return time.time()

    def _processes(self):
        return StackState.load(StackHome.of(self.home.env)).alive()

    async def _well(self):
        def well():
            ready = [name for name, process in self._processes().items() if process.ready]
            return {*ready} >= {*_SERVED} and (self._folder / "second.ready").exists()

        await until(well, 150)

    def _start_second(self):
        (self._folder / "second.ready").unlink(missing_ok=True)
        own = {
            "CEREBRUM_HOME": self._folder / "second",
            "CEREBRUM_READY_FILE": self._folder / "second.ready",
            "ACME_KEY": f"{_KEY}second",
        }
        env = {name: os.fspath(v) for name, v in (self.home.env | self.stack.env | own).items()}
        command = [sys.executable, "-P", "-m", "cerebrum.runtime.worker", "jobs"]
        with (self._folder / "second.log").open("ab") as log:
            self._second = subprocess.Popen(command, env=env, stdout=log, stderr=log)


def fill(disk):
    assert disk.is_mount(), f"{disk} shares its disk"
    with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(2**20))


def _write_config(folder, url, company_url, idle_timeout_s):
    entry = {"api": "openai_chat", "base_url": f"{url}/v1", "api_key_env": "ACME_KEY"}
    names, features = ("acme", "other"), ["tools", "json_schema", "vision"]
    catalog = {
        "providers": {name: entry | {"idle_timeout_s": idle_timeout_s} for name in names},
        "models": [model(f"{name}:small", price=PRICE, features=features) for name in names],
    }
    company = {
        "url": company_url,
        "headers": {"Authorization": "Bearer ${COMPANY_TOKEN}"},
        "signing_secret": "${COMPANY_SIGNING_SECRET}",
    }
    folder.mkdir()
    (folder / "tools.yaml").write_text(yaml.safe_dump({"connections": {"company": company}}))
    (folder / "model_catalog.yaml").write_text(yaml.safe_dump(catalog))
    (folder / "team_controls.yaml").write_text("{}")
    return folder


def _write_scenarios(folder):
    (folder / "plugins").mkdir(parents=True)
    shutil.copy(PLUGINS, folder / "plugins")
    for name, levels in SCENARIOS.items():
        scenario = {"id": name, "version": "1.0.0", "levels": levels, "notify": NOTIFY}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(scenario))
    return folder
