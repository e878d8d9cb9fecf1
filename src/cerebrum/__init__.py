"""Agent flows described in YAML and run as durable Temporal workflows."""

# Importing `typing` for this flag would cost more than the rest of this file.
TYPE_CHECKING = False

__all__ = [
    "Child",
    "NoJson",
    "PromptNames",
    "Subject",
    "Verifier",
    "VerifierResult",
    "register_aggregator",
    "register_prompt_builder",
    "register_tool",
    "register_verifier",
]

if TYPE_CHECKING:
    from cerebrum.plugins.api import (
        Child,
        NoJson,
        PromptNames,
        Subject,
        Verifier,
        VerifierResult,
        register_aggregator,
        register_prompt_builder,
        register_tool,
        register_verifier,
    )
else:

    def __getattr__(name: str) -> object:
        """Load the plugin API on first use, so that commands start without it."""
        if name not in __all__:
            raise AttributeError(f"module 'cerebrum' has no attribute {name!r}")
        from cerebrum.plugins import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
