"""A running stack with a scripted provider, driven through a plain Temporal client."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import uuid
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import psycopg
import yaml
from psycopg.rows import dict_row
from temporalio.client import Client
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from cerebrum.stack.home import Home, write_private
from cerebrum.store.blobs import BlobStore
from cerebrum.store.data_converter import data_converter
from cerebrum.store.database import Database
from cerebrum.workflows.job import JobWorkflow
from tests.support.jobs import Job
from tests.support.stack import until

KEY = "sk-acme-0123456789-secret"
PLUGINS = Path(__file__).with_name("engine_plugins.py")


def model(model_id, tier="cheap", strength=40, price=(1.0, 2.0), **more):
    return {
        "id": model_id,
        "tier": tier,
        "strength": strength,
        "context_tokens": 128_000,
        "max_output_tokens": 4096,
        "price": {"input": price[0], "output": price[1]},
        "features": ["tools", "json_schema"],
        **more,
    }


def unique(prefix="m"):
    return f"{prefix}{uuid.uuid4().hex[:10]}"


class Engine:
    def __init__(self, make_home, folder, provider):
        self.provider = provider
        self._replayed = set()
        self.config = folder / "config"
        self.scenarios = folder / "flows"
        self.config.mkdir()
        (self.scenarios / "plugins").mkdir(parents=True)
        shutil.copy(PLUGINS, self.scenarios / "plugins" / "helpers.py")
        self.configure()
        self.home = make_home(
            CEREBRUM_CONFIG_DIR=self.config, CEREBRUM_SCENARIOS_DIR=self.scenarios, ACME_KEY=KEY
        )

    def configure(self, models=None, controls=None, defaults=()):
        """Write the catalog. Every provider is the one stand-in, which uses the model's name."""
        models = models or [model("acme:small")]
        entry = {
            "api": "openai_chat",
            "base_url": f"{self.provider.url}/v1",
            "api_key_env": "ACME_KEY",
        }
        providers = {m["id"].partition(":")[0]: dict(entry) for m in models}
        for model_id in defaults:
            providers[model_id.partition(":")[0]]["default_model"] = model_id
        catalog = {"providers": providers, "models": models}
        (self.config / "model_catalog.yaml").write_text(yaml.safe_dump(catalog))
        (self.config / "team_controls.yaml").write_text(yaml.safe_dump(controls or {}))

    async def up(self):
        self.stack = await asyncio.to_thread(self.home.up)
        self.temporal = await Client.connect(self.stack.temporal_address)
        return self

    @contextmanager
    def exporting(self, **variables):
        """Give jobs that start in the block these variables, as if a command had forwarded them."""
        file = Home.of(self.home.env).env_file
        before = file.read_text()
        write_private(file, json.dumps(json.loads(before) | variables))
        try:
            yield
        finally:
            write_private(file, before)

    @asynccontextmanager
    async def another_worker(self, home, log=None, **variables):
        """Kill the stack's worker, and let one with a home of its own serve in its place."""
        stack = self.home.stack()
        env = {**self.home.env, **stack.env, "CEREBRUM_HOME": home, **variables}
        os.kill(stack.processes["supervisor"], signal.SIGSTOP)
        os.kill(stack.processes["worker"], signal.SIGKILL)
        command = [sys.executable, "-m", "cerebrum.runtime.worker", "jobs"]
        env = {name: str(value) for name, value in env.items()}
        worker = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            yield
        finally:
            worker.kill()
            worker.wait()
            os.kill(stack.processes["supervisor"], signal.SIGCONT)
            await until(
                lambda: (
                    self.home.stack().processes.get("worker")
                    not in (None, stack.processes["worker"])
                )
            )
            await asyncio.to_thread(self.home.up)

    def write(self, body, scenario_id=None):
        """Save a scenario, given all but its id and version, and return its id."""
        scenario_id = scenario_id or unique("s")
        text = f"id: {scenario_id}\nversion: 1.0.0\n{textwrap.dedent(body)}"
        (self.scenarios / f"{scenario_id}.yaml").write_text(text)
        return scenario_id

    async def start(self, body, prompt="hello", **fields):
        return await self.start_raw(self.write(body), {"prompt": prompt, **fields})

    async def start_raw(self, scenario_id, *args, job_id=None, **options):
        handle = await self.temporal.start_workflow(
            scenario_id, args=args, id=job_id or unique("j"), task_queue="cerebrum", **options
        )
        return self.job(handle.id)

    def job(self, job_id):
        return Job(self, job_id)

    async def run(self, body, prompt="hello", **fields):
        return await (await self.start(body, prompt, **fields)).ended()

    async def replay_new_jobs(self):
        """Replay each history as a fresh worker would, which fails if it is not deterministic."""
        rows = self.sql("SELECT job_id FROM jobs")
        new = [row["job_id"] for row in rows if row["job_id"] not in self._replayed]
        self._replayed.update(new)
        async with Database(self.stack.database_url, retry_forever=False) as database:
            replayer = Replayer(
                workflows=[JobWorkflow],
                workflow_runner=UnsandboxedWorkflowRunner(),
                data_converter=data_converter(BlobStore(database)),
            )
            for job_id in new:
                await replayer.replay_workflow(await self.job(job_id).handle.fetch_history())

    def script(self, *answers):
        """Return a new marker, to put in a prompt that should get these answers."""
        marker = unique()
        self.provider.on(marker, *answers or ["ok"])
        return marker

    def by_model(self, **answers):
        """Like `script`, with an answer for each model's name. Others reply with their name."""
        return self.script(lambda call: answers.get(call.model, call.model))

    def models_called(self, marker):
        return [call.model for call in self.calls(marker)]

    def calls(self, marker):
        return self.provider.calls_with(marker)

    def sql(self, query, *params):
        with psycopg.connect(self.stack.database_url, row_factory=dict_row) as connection:
            return connection.execute(query, params).fetchall()
