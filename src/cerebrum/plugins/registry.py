"""Plugin registrations, each stored in the module whose import made it.

There is no process-wide table, so two projects can use the same name, and the registrations of
a module that is reloaded or fails halfway are discarded with it.
"""

import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from cerebrum.util.secrets import redact_error
from cerebrum.util.text import clip, storable

PluginKind = Literal["verifier", "aggregator", "tool", "prompt_builder", "target"]

_GLOBAL = "__cerebrum_declarations__"
_INTERNAL_MODULES = ("cerebrum.plugins.", "asyncio.", "importlib", "_frozen_importlib")


@dataclass(frozen=True)
class Registration:
    kind: PluginKind
    name: str
    target: Callable[..., Any]
    location: str
    """The file and line that registered it."""


def add_plugin(kind: PluginKind, name: str, target: Callable[..., Any]) -> None:
    if not isinstance(name, str) or not name or name != name.strip():
        raise ValueError(f"{name!r} cannot name a plugin; use a word such as 'my_check'")
    if not callable(target):
        raise TypeError(f"the plugin {name!r} must be a function or a class")
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame:
        location = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame.f_globals.setdefault(_GLOBAL, []).append(Registration(kind, name, target, location))


def modules_in(package: str) -> list[str]:
    """Return the names of the package and of its imported modules."""
    return sorted(name for name in sys.modules.copy() if f"{name}.".startswith(f"{package}."))


def registered_in(package: str) -> list[Registration]:
    modules = (sys.modules.get(name) for name in modules_in(package))
    return [
        registration
        for module in modules
        # An import that timed out is still in sys.modules, partly initialised.
        if not getattr(getattr(module, "__spec__", None), "_initializing", False)
        for registration in getattr(module, "__dict__", {}).get(_GLOBAL, ())
    ]


def describe_error(error: BaseException) -> tuple[str | None, str]:
    """Return the last `file:line` of the plugin's own code in the traceback, and the message."""
    frames = [
        (module.partition(".")[0], f"{frame.f_code.co_filename}:{line}")
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not (module := str(frame.f_globals.get("__name__"))).startswith(_INTERNAL_MODULES)
    ]
    location = next((at for package, at in reversed(frames) if package == frames[0][0]), None)
    if isinstance(error, SyntaxError) and error.filename and error.filename.endswith(".py"):
        return f"{error.filename}:{error.lineno or 1}", f"{type(error).__name__}: {error.msg}"
    cause = "".join(traceback.format_exception_only(error)).strip()
    return location, storable(clip(redact_error(cause), 1000))
