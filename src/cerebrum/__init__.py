"""Agent flows described in YAML and run as durable Temporal workflows."""

# Importing `typing` for this flag would cost more than the rest of this file.
TYPE_CHECKING = False

_MODULES = (
    "plugins.api",
    "plugins.targets",
    "errors",
    "payloads.job",
    "payloads.event",
    "api.schemas",
    "api.client",
)
__all__ = [
    "AsyncCerebrumClient",
    "CerebrumClient",
    "CerebrumError",
    "Child",
    "Event",
    "JobResult",
    "NoJson",
    "NothingToCheck",
    "PromptNames",
    "Receipt",
    "StreamedToken",
    "Subject",
    "TargetCall",
    "TargetKind",
    "Verifier",
    "VerifierResult",
    "register_aggregator",
    "register_prompt_builder",
    "register_target",
    "register_tool",
    "register_verifier",
]

if TYPE_CHECKING:
    from cerebrum.api.client import AsyncCerebrumClient, CerebrumClient
    from cerebrum.api.schemas import StreamedToken
    from cerebrum.errors import CerebrumError, NothingToCheck
    from cerebrum.payloads.event import Event
    from cerebrum.payloads.job import JobResult, Receipt
    from cerebrum.plugins.api import (
        Child,
        NoJson,
        PromptNames,
        Subject,
        Verifier,
        VerifierResult,
        register_aggregator,
        register_prompt_builder,
        register_target,
        register_tool,
        register_verifier,
    )
    from cerebrum.plugins.targets import TargetCall, TargetKind
else:

    def __getattr__(name: str) -> object:
        """Load a name on first use, lightest module first, so that commands start without it."""
        from importlib import import_module

        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"cerebrum.{module}"), name, None):
                return found
        raise AttributeError(f"module 'cerebrum' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
