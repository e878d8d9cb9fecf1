"""Checks on each level's own fields, and on the plugins that it names."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal, get_args

from cerebrum.spec.assertions import ASSERT
from cerebrum.spec.json_schema.validator import schema_problems
from cerebrum.spec.names import BUILT_IN_TOOLS, DOCUMENT_TOOLS, is_tool_pattern, matches_tool
from cerebrum.spec.paths import KeyPath
from cerebrum.spec.plugin_registry import PluginRegistry, load_error_hint, verifier_param_errors
from cerebrum.spec.problems import quoted, suggest
from cerebrum.spec.scenario import Compute, GateLevel, LlmLevel, Role, VerifierUse
from cerebrum.spec.templates.renderer import is_template
from cerebrum.spec.validation.draft import Draft
from cerebrum.spec.validation.http import check_http, check_notify
from cerebrum.spec.validation.model_choice import check_cascade, check_lifts
from cerebrum.spec.validation.steps import check_steps
from cerebrum.spec.validation.templates import check_assertions

_PORTABLE_STOPS = 4
_MODEL_PATTERN = re.compile(r"\*|[^:\s]+:\S+")
_SERVER_TOOL = re.compile(r"[\w-]+\.\S+")


def check_levels(draft: Draft, plugins: PluginRegistry) -> None:
    _check_schema(draft, ("inputs",), draft.scenario.inputs)
    check_notify(draft)
    asserts = any(use.name == ASSERT for each in draft.levels for use in each.level.verifiers)
    if asserts and getattr(plugins.verifiers.get(ASSERT), "_has_templates", False):
        check_assertions(draft)  # No plugin has replaced the built-in `assert`.
    for located in draft.levels:
        level, loc = located.level, located.loc
        check_verifiers(draft, plugins, (*loc, "verifiers"), level.verifiers, level.id)
        check_steps(draft, located)
        check_lifts(draft, located)
        if isinstance(level, LlmLevel | GateLevel) and None not in (level.prompt, level.prompt_ref):
            message = f"'{level.id}' has both prompt and prompt_ref"
            draft.report((*loc, "prompt_ref"), message, "Keep one.")
        if not isinstance(level.metadata.get("approver_role", ""), str):
            at = (*loc, "metadata", "approver_role")
            draft.report(at, "approver_role must be text", "Name one role.")
        if level.kind == "llm":
            _check_llm(draft, plugins, loc, level)
            check_cascade(draft, loc, level)
        elif level.kind == "tool":
            _check_tool(draft, plugins, (*loc, "tool"), level.tool)
            if is_tool_pattern(level.tool):
                message = f"{quoted(level.tool)} is a pattern, and '{level.id}' calls one tool"
                draft.report((*loc, "tool"), message, "Name the tool.")
            if level.parse and level.tool != "run_command":
                draft.report((*loc, "parse"), "only run_command takes parse", "Remove it.")
        elif level.kind == "http":
            check_http(draft, loc, level)
        elif level.kind == "aggregator":
            at, name = (*loc, "fan_in", "aggregator"), level.fan_in.aggregator
            _check_known(draft, plugins, at, "aggregator", name, plugins.aggregators)
            if level.fan_in.all_may_fail and level.fan_in.require != "any":
                message = f"'{level.id}' requires children to pass, and also has all_may_fail"
                draft.report((*loc, "fan_in", "require"), message, "Keep one.")
        elif level.kind == "verify" and not level.verifiers and draft.is_intact(loc):
            draft.report(loc, f"'{level.id}' verifies nothing", "List its verifiers.", "warning")


def _check_known(
    draft: Draft,
    plugins: PluginRegistry,
    loc: KeyPath,
    kind: str,
    name: str,
    known: Collection[str],
) -> None:
    if name not in known:
        fix = suggest(name, sorted(known)) + load_error_hint(plugins)
        draft.report(loc, f"unknown {kind} {quoted(name)}", fix)


def _check_schema(draft: Draft, loc: KeyPath, schema: dict[str, Any] | None) -> None:
    for problem in schema_problems(schema) if schema is not None else ():
        draft.report(loc, f"{loc[-1]} is not a usable JSON Schema: {problem}", "")


def check_verifiers(
    draft: Draft,
    plugins: PluginRegistry,
    list_loc: KeyPath,
    uses: Sequence[VerifierUse],
    level_id: str | None = None,
) -> None:
    """Check the names, ids and params of a level's verifiers or, with no level, of the scorers."""
    kind, owner = ("scorer", "") if level_id is None else ("verifier", f" in '{level_id}'")
    seen = set()
    for index, use in enumerate(uses):
        loc = (*list_loc, index)
        _check_known(draft, plugins, (*loc, "name"), kind, use.name, plugins.verifiers)
        if not draft.is_intact(loc):
            continue
        if use.key in seen:
            message = f"duplicate {kind} id {quoted(use.key)}{owner}"
            draft.report(loc, message, "Give each one an id of its own.")
        seen.add(use.key)
        for error in verifier_param_errors(plugins, use.name, use.params):
            draft.report((*loc, "params"), f"{kind} {quoted(use.name)}: {error}", "")


def _check_llm(draft: Draft, plugins: PluginRegistry, loc: KeyPath, level: LlmLevel) -> None:
    _check_schema(draft, (*loc, "output_schema"), level.output_schema)
    if "" in level.stop_sequences:
        draft.report((*loc, "stop"), "stop holds an empty text", "Remove it.")
    elif len(level.stop_sequences) > _PORTABLE_STOPS:
        message = f"stop has over {_PORTABLE_STOPS} texts, which many providers refuse"
        draft.report((*loc, "stop"), message, "List fewer.", "warning")
    for key, allowed in (("role", get_args(Role)), ("compute", get_args(Compute))):
        value = getattr(level, key)
        if value is not None and value not in allowed and not is_template(value):
            draft.report((*loc, key), f"unknown {key} {quoted(value)}", suggest(value, allowed))
    for key in ("allow", "fallback"):
        for index, pattern in enumerate(getattr(level.model_constraint, key) or ()):
            if not _MODEL_PATTERN.fullmatch(pattern):
                message = f"{quoted(pattern)} is not a model pattern"
                fix = "Write '*', 'free:*', 'paid:*', '<provider>:*' or '<provider>:<model>'."
                draft.report((*loc, "model_constraint", key, index), message, fix)
    for key in ("tools", "approve_tools"):
        for index, name in enumerate(getattr(level, key)):
            _check_tool(draft, plugins, (*loc, key, index), name)
    for index, name in enumerate(level.approve_tools):
        if matches_tool(name, level.tools) or any(matches_tool(t, [name]) for t in level.tools):
            continue
        at, message = (*loc, "approve_tools", index), "is in approve_tools, but not in tools"
        # With a pattern, a typo here could leave a tool that nobody named without approval.
        is_risky = any(map(is_tool_pattern, [name, *level.tools]))
        severity: Literal["error", "warning"] = "error" if is_risky else "warning"
        draft.report(at, f"{quoted(name)} {message}", "List it in both.", severity)


def _check_tool(draft: Draft, plugins: PluginRegistry, loc: KeyPath, name: str) -> None:
    if not _SERVER_TOOL.fullmatch(name):
        _check_known(
            draft, plugins, loc, "tool", name, {*BUILT_IN_TOOLS, *DOCUMENT_TOOLS, *plugins.tools}
        )
