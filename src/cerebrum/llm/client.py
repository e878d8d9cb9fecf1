"""The interface through which activities call a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from cerebrum.catalog.entries import Model, Provider
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.messages import ModelReply, ModelRequest
from cerebrum.settings import Environment


@dataclass(frozen=True)
class ModelCall:
    provider: Provider
    model: Model
    request: ModelRequest
    env: Environment
    on_text: Callable[[str], None]
    path: str = ""
    """Identifies the call within its job, if it belongs to one."""
    ceiling: Amount | None = None
    """What the job has reserved for it."""


class ModelClient(Protocol):
    """Makes single calls. The caller chooses the model, retries and keeps to the budget."""

    async def complete(self, call: ModelCall) -> ModelReply:
        """Stream one reply, or raise `ProviderError`. There is no deadline: cancel it to stop."""

    async def aclose(self) -> None: ...
