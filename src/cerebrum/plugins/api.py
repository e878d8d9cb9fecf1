"""The public interface for plugin authors. Every name here is also importable from `cerebrum`."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from cerebrum.plugins.registry import PluginKind, add_plugin
from cerebrum.spec.names import BUILT_IN_TOOLS
from cerebrum.spec.replies.extractor import extract_json
from cerebrum.spec.replies.scanner import NoJson as NoJson
from cerebrum.util.values import as_text

if TYPE_CHECKING:
    from cerebrum.sandbox.shell import Shell
    from cerebrum.workspace.change import ProjectChange

_Target = TypeVar("_Target", bound=Callable[..., Any])


@dataclass(frozen=True)
class Subject:
    """The output that a verifier checks, with its context."""

    output: Any
    parsed: bool = False
    """True when `output` is JSON data already, and not the raw text of a reply."""
    params: dict[str, Any] = field(default_factory=dict)
    prompt: str = ""
    """The job's prompt."""
    inputs: dict[str, Any] = field(default_factory=dict)
    item: Any = None
    level_id: str = ""
    job_id: str = ""
    workspace: Path | None = None
    """A copy of the job's files, if it has any. Changes to it are dropped."""
    tracked: frozenset[str] | None = None
    """The paths in `workspace` that are in the job's commit. Git ignores the rest."""
    shell: Shell | None = None
    """Runs commands on that copy, for a verifier that sets `runs_code`."""
    sources: list[str] = field(default_factory=list)
    """All that the job has retrieved so far, for a verifier that sets `reads_sources`."""
    expected: Any = None
    """The right output, for a scorer in an experiment. A level's verifier always gets None."""
    _failed: bool = False
    """Whether the engine set the verdict to FAIL, for example because a joined child failed."""
    _change: ProjectChange | None = None
    """The job's commit and its base, for the project checks."""
    _names: Callable[[], dict[str, Any]] = dict
    """Returns what an `assert` reads. As a function, it is not copied with the other fields."""

    @property
    def text(self) -> str:
        """The output if it is text, and otherwise its JSON."""
        return as_text(self.output)

    def json(self, fits: Callable[[Any], bool] = lambda _: True) -> Any:
        """Return the output as data. Raise NoJson if a reply has none, or several that differ.

        `fits` selects the answer among the JSON values in the reply.
        """
        if self.parsed or not isinstance(self.output, str):
            return self.output
        return extract_json(self.output, fits)


class VerifierResult(BaseModel):
    """A verifier's result. On a failure, `message` is the feedback for the next attempt."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    passed: bool = Field(strict=True)
    score: float | None = Field(default=None, ge=0, le=1, allow_inf_nan=False, strict=True)
    """Defaults to 1 for a pass and 0 for a failure."""
    message: str = ""
    findings: list[Any] = []


class Verifier:
    """Subclass this, set `name` and write `verify`. One instance serves many jobs at once."""

    name: str = ""
    reads_workspace: bool = True
    """Set to False to skip the checkout, if the verifier reads only the output."""
    runs_code: bool = False
    reads_sources: bool = False
    needs_expected: bool = False
    """Set to True for a scorer that cannot do without `subject.expected`. No level can use it."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name := vars(cls).get("name"):
            add_plugin("verifier", name, cls)

    def verify(self, subject: Subject) -> VerifierResult | bool | Awaitable[VerifierResult | bool]:
        """Check the subject. May be `async`. Raise only if the check could not be made."""
        raise NotImplementedError(f"{type(self).__name__} has no verify method")

    def check_params(self, params: dict[str, Any]) -> list[str]:
        """Return the problems in a scenario's `params`, for `cerebrum validate`."""
        return []

    def _time_limit(self, params: dict[str, Any], timeout_s: float) -> float:
        """Return the timeout of `verify`, given the timeout of each command that it runs."""
        return timeout_s


@dataclass(frozen=True)
class Child:
    """One result of a fan-out."""

    id: str
    index: int | None = None
    """The item's number under a `for_each`, from 0."""
    output: Any = None
    error: dict[str, Any] | None = None
    """`{code, message}` if the child failed."""
    item: Any = None
    """The item that it failed on, under a `for_each`. A long one is truncated."""
    _skipped: bool = False
    """Only the built-in `list` is given skipped children."""

    @property
    def value(self) -> Any:
        if self.error is None:
            return self.output
        return {"error": self.error} | ({} if self.item is None else {"item": self.item})


class PromptNames(dict[str, Any]):
    """The names that a template reads, as `names["inputs"]["topic"]` or `names.inputs.topic`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r} among {list(self)[:50]}")
        value = self[name]
        return PromptNames(value) if isinstance(value, dict) else value


def register_verifier(name: str) -> Callable[[_Target], _Target]:
    """Register `fn(subject) -> VerifierResult | bool`, or a class with such a `verify` method."""
    return _registrar("verifier", name)


def register_aggregator(name: str) -> Callable[[_Target], _Target]:
    """Register `fn(children: list[Child], params: dict)`, which returns the level's output."""
    return _registrar("aggregator", name)


def register_prompt_builder(name: str) -> Callable[[_Target], _Target]:
    """Register `fn(names: PromptNames) -> str`. Its result is sent as it is, never rendered."""
    return _registrar("prompt_builder", name)


def register_target(name: str) -> Callable[[_Target], _Target]:
    """Register a target kind: a subclass of `TargetKind`, or `fn(call: TargetCall)`."""
    return _registrar("target", name)


def register_tool(
    name: str, *, safe_to_repeat: bool = False, read_only: bool = False
) -> Callable[[_Target], _Target]:
    """Register a function as a tool. Its docstring and signature are what a model sees.

    A call that a crash interrupts is repeated only if the tool is `safe_to_repeat`. One that is
    `read_only` changes nothing, so it is safe to repeat, and also runs in experiments.
    """
    register = _registrar("tool", name)
    if name in BUILT_IN_TOOLS:
        raise ValueError(f"the tool name {name!r} belongs to a built-in; choose another")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"{name!r} cannot name a tool; use up to 64 letters, digits, _ and -")

    def register_safe(target: _Target) -> _Target:
        # The flags go on a wrapper, as one function may be registered under several names.
        marked = wraps(target)(lambda *args, **keywords: target(*args, **keywords))
        vars(marked).update(safe_to_repeat=True, read_only=read_only)
        register(marked)
        return target

    return register_safe if safe_to_repeat or read_only else register


def _registrar(kind: PluginKind, name: str) -> Callable[[_Target], _Target]:
    if not isinstance(name, str):
        raise TypeError(f'give the plugin a name, as in @register_{kind}("my_name")')

    def register(target: _Target) -> _Target:
        add_plugin(kind, name, target)
        return target

    return register
