"""The stores, clients and configuration that a worker's activities share."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from redis import RedisError

from cerebrum import limits, settings
from cerebrum.activities.cap_queues import CapQueues
from cerebrum.activities.fair_scheduler import FairScheduler
from cerebrum.catalog.entries import Api
from cerebrum.errors import InputError
from cerebrum.jobs.planning import plugins_for
from cerebrum.knowledge.ingest.followed_folder import FollowedFolder
from cerebrum.llm.attachment_loader import AttachmentLoader
from cerebrum.llm.client import ModelClient
from cerebrum.llm.config import Config, load_config
from cerebrum.llm.model_snapshot import ModelSnapshot
from cerebrum.payloads.activities.core import FilesRequest
from cerebrum.payloads.state.job import JobRef
from cerebrum.plugins.loader import Plugins
from cerebrum.sandbox.shell import Shell
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.files import FileStore
from cerebrum.store.jobs.records import JobRecords
from cerebrum.store.jobs.turns import TurnStore
from cerebrum.store.journal.calls import CallJournal
from cerebrum.store.journal.caps import CapStore
from cerebrum.store.journal.effects import EffectJournal
from cerebrum.store.knowledge import KnowledgeStore
from cerebrum.store.redis.connection import connect_redis
from cerebrum.store.redis.rate_limits import RateLimiter
from cerebrum.store.redis.relay import EventRelay
from cerebrum.store.webhooks.notifications import NotificationStore
from cerebrum.tools.config import secret_values
from cerebrum.tools.toolbox import Toolbox
from cerebrum.util import secrets
from cerebrum.workspace.workspaces import Workspaces

_log = logging.getLogger(__name__)
_CONFIG_POLL_S = 0.5


class Services:
    def __init__(
        self, database: Database, redis_url: str, config: Config, models: ModelClient
    ) -> None:
        self.database = database
        self.blobs = BlobStore(database)
        self.files = FileStore(database)
        self.notifications = NotificationStore(database)
        self.attachments = AttachmentLoader(self.files)
        self.journal = CallJournal(database)
        self.caps = CapStore(database)
        self.cap_queues = CapQueues()
        self.records = JobRecords(database, self._lineup)
        self.turns = TurnStore(database)
        self._redis = connect_redis(redis_url)
        self.relay = EventRelay(database, self._redis)
        self.rate_limiter = RateLimiter(self._redis)
        self.scheduler = FairScheduler(lambda: database.is_congested)
        self.knowledge = KnowledgeStore(database)
        self.followed = FollowedFolder()
        self.models = models
        self.searchable = False
        self.effects = EffectJournal(database)
        self.workspaces = Workspaces(database)
        self.toolbox = Toolbox()
        self.leased: set[asyncio.Task[Any]] = set()
        """Calls and effects in flight, which may outlive the activity that made them."""
        self._plugin_folders: dict[str, list[str]] = {}
        """By `owner_id`. Cleared each time that the configuration is polled."""
        self.config = config
        self._config_error: str | None = None
        self.reread_config()

    def reread_config(self) -> tuple[Config, settings.Environment]:
        """Reload the configuration. After an invalid edit, keep the last valid one."""
        self.env = settings.environment()
        try:
            self.config, self._config_error = load_config(settings.config_dir(self.env)), None
        except InputError as error:
            if error.message != self._config_error:
                _log.error("The last good configuration stays in use. %s", error)
            self._config_error = error.message
        for variable in self.config.key_variables:
            secrets.register(self.env.get(variable, ""))
        for secret in settings.service_secrets(self.env):
            secrets.register(secret)
        with suppress(InputError):  # A job that needs that file reports it.
            for secret in secret_values(self.env):
                secrets.register(secret)
        return self.config, self.env

    async def follow_config(self) -> None:
        """Poll the configuration for running jobs. A job that starts reloads it itself."""
        while True:
            await asyncio.sleep(_CONFIG_POLL_S)
            self._plugin_folders.clear()
            with suppress(OSError):  # The home may just have been deleted.
                self.reread_config()

    def apis_in_use(self) -> set[Api]:
        config, env = self.config, self.env
        usable = (model for model in config.catalog.models if not config.unusable(model, env))
        return {config.catalog.providers[model.provider].api for model in usable}

    async def plugins(self, job: JobRef) -> Plugins:
        if (folders := self._plugin_folders.get(job.owner_id)) is None:
            folders = await self.records.plugin_folders(job.owner_id)
            self._plugin_folders[job.owner_id] = folders
        return await asyncio.to_thread(plugins_for, folders, self.env)

    def shell(self, root: Path, request: FilesRequest, in_sandbox: bool) -> Shell:
        """Return the shell that runs a project's code."""
        return Shell(root, request.network, in_sandbox, request.timeout_s or limits.PLUGIN_SECONDS)

    def _lineup(self) -> str:
        return ModelSnapshot.of(self.config, self.env).model_dump_json(exclude_defaults=True)

    async def drain(self) -> None:
        await asyncio.gather(*self.leased, return_exceptions=True)
        await self.models.aclose()
        await self.toolbox.aclose()
        with suppress(RedisError, TimeoutError):
            await asyncio.wait_for(self.relay.catch_up(), timeout=2)
        await self._redis.aclose()
