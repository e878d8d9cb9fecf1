"""What validation needs to know about plugins. The caller loads them and passes them in."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class PluginRegistry(Protocol):
    """Plugins by name, and the errors of those that failed to load."""

    @property
    def verifiers(self) -> Mapping[str, Any]: ...
    @property
    def aggregators(self) -> Mapping[str, Any]: ...
    @property
    def tools(self) -> Mapping[str, Any]: ...
    @property
    def prompt_builders(self) -> Mapping[str, Any]: ...
    @property
    def errors(self) -> Sequence[str]: ...


def load_error_hint(plugins: PluginRegistry) -> str:
    """Return a hint for an unknown name, whose cause may be a plugin that failed to load."""
    return "".join(f" A plugin failed to load: {error}" for error in plugins.errors)


def verifier_param_errors(plugins: PluginRegistry, name: str, params: dict[str, Any]) -> list[str]:
    """Return what the named verifier finds wrong with `params`, or nothing if it is unknown."""
    verifier = plugins.verifiers.get(name)
    try:
        return list(map(str, verifier.check_params(params))) if verifier else []
    except Exception as error:  # a user's plugin can raise anything
        return [f"its check_params raised {error!r}"]
