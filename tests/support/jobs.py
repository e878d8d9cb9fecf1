"""One job of an engine: deciding its gates, and reading its result, events and files."""

import asyncio
import json

from temporalio.client import WorkflowFailureError

from cerebrum.payloads.workspace import Workspace
from cerebrum.store.database import Database
from cerebrum.workspace.workspaces import Workspaces
from tests.support.stack import until


class Job:
    def __init__(self, engine, job_id):
        self.engine = engine
        self.id = job_id
        self.result = None

    @property
    def handle(self):
        return self.engine.temporal.get_workflow_handle(self.id)

    async def status(self):
        return await self.handle.query("status")

    async def ended(self):
        try:
            self.result = await self.handle.result()
        except WorkflowFailureError:
            self.result = await self.status()
        return self

    async def gates(self, count=1):
        """Wait until that many gates are open, and return their ids."""

        def open_ids():
            rows = [row["gate_id"] for row in self.approvals() if row["status"] == "open"]
            return sorted(rows) if len(rows) == count else None

        return await until(open_ids)

    async def signal(self, name, **body):
        await self.handle.signal(name, body)

    async def decide(self, decision, **body):
        return await self.handle.execute_update("decide", {"decision": decision, **body})

    def approvals(self):
        return self.engine.sql("SELECT * FROM approvals WHERE job_id = %s ORDER BY 2", self.id)

    def events(self, *types):
        rows = self.engine.sql("SELECT * FROM events WHERE job_id = %s ORDER BY seq", self.id)
        assert [row["seq"] for row in rows] == list(range(1, len(rows) + 1))
        return [row for row in rows if not types or row["type"] in types]

    def data(self, kind):
        return [event["data"] for event in self.events(kind)]

    @property
    def path(self):
        return [event["level_id"] for event in self.events("level_started")]

    @property
    def output(self):
        assert self.result["status"] == "succeeded", json.dumps(self.result["error"])
        return self.result["output"]

    @property
    def code(self):
        assert self.result["error"], self.result
        return self.result["error"]["code"]

    @property
    def message(self):
        return self.result["error"]["message"]

    def level(self, level_id):
        return next(level for level in self.result["levels"] if level["id"] == level_id)

    async def files(self):
        """Return the text of each file on the job's branch."""
        workspace = Workspace(**self.result["workspace"])
        async with Database(self.engine.stack.database_url, retry_forever=False) as database:
            workspaces = Workspaces(database)
            paths = (await workspaces.view(workspace, ["files"]))["files"]
            async with workspaces.checkout(workspace) as checkout:
                return {path: (checkout.path / path).read_text() for path in paths}

    async def sleeping_s(self):
        """Return the length of the timer on which the job waits for a model, if there is one."""
        for event in (await self.handle.fetch_history()).events:
            if b"wait for a model" in event.user_metadata.summary.data:
                return event.timer_started_event_attributes.start_to_fire_timeout.ToSeconds()
        return None

    async def reset(self, *options):
        """Reset the job to its start, with Temporal's own command."""
        args = ["workflow", "reset", "-w", self.id, "--type", "FirstWorkflowTask", "--reason", "x"]
        done = await asyncio.to_thread(self.engine.home.cli, "temporal", *args, *options)
        assert done.returncode == 0, done.stderr
