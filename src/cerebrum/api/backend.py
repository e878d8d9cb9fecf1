"""What every route works with."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cerebrum import settings
from cerebrum.brain.client import BrainClient
from cerebrum.client import Client
from cerebrum.errors import InputError
from cerebrum.models.config import TeamControls, load_config
from cerebrum.store.database import Database
from cerebrum.store.tokens import Tokens
from cerebrum.workspace.workspaces import Workspaces

_log = logging.getLogger(__name__)


class Backend:
    def __init__(
        self,
        database: Database,
        environment: Callable[[], settings.Environment] = settings.environment,
    ) -> None:
        self.database = database
        self.environment = environment
        self.client = Client(database, environment())
        self.brain = BrainClient(environment())
        self.queries = self.client.queries
        self.tokens = Tokens(database)
        self.workspaces = Workspaces(database, settings.home_dir(environment()) / "workspaces")
        self.streams: Counter[str] = Counter()
        """How many each token has open."""
        self._controls = TeamControls()

    @property
    def scenarios_dir(self) -> Path | None:
        return settings.scenarios_dir(self.environment())

    def controls(self) -> TeamControls:
        """The team controls as they are now, or the last good ones after a bad edit."""
        try:
            self._controls = load_config(settings.config_dir(self.environment())).controls
        except InputError as error:
            _log.error("The last good team controls stay in use. %s", error)
        return self._controls


def whole_number(env: settings.Environment, variable: str, default: int) -> int:
    text = env.get(variable, "").strip() or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) > 0):
        raise InputError("invalid_config", f"{variable} must be a whole number above 0.")
    return int(text)
