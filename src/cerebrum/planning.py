"""From a job's input and its scenario to a plan, or to the reason why it cannot run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from cerebrum import large_json, limits, settings, vercel
from cerebrum.errors import InputError
from cerebrum.models.config import Config
from cerebrum.payloads.job import BudgetLimits, Handover, JobInput
from cerebrum.payloads.mistakes import describe
from cerebrum.payloads.plan import Plan, PlannedScenario, Wording
from cerebrum.plugins.loading import Plugins, load_plugins
from cerebrum.policy import judging, selection
from cerebrum.settings import Environment
from cerebrum.spec import templates
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle, LoadedScenario, level_digests
from cerebrum.spec.conditions import tested_verdicts
from cerebrum.spec.json_schemas import violations, with_defaults
from cerebrum.spec.names import TEMPLATE_NAMES, WORKSPACE_TOOLS
from cerebrum.spec.scenario import (
    Budget,
    GateLevel,
    JsonSchema,
    Level,
    LlmLevel,
    Strict,
    SubJobLevel,
    ToolLevel,
    walk,
)
from cerebrum.tools.config import check_tools
from cerebrum.values import clean
from cerebrum.workspace.projects import check_project

_Input = TypeVar("_Input", bound=Strict)
_JOBS_PROMPT = "{{ prompt }}"
_DEFAULT_QUESTION = "Go on?{% if output is defined %}\n\n{{ output }}{% endif %}"
_EXAMPLE = 'Give one JSON object, such as {"prompt": "..."}.'


def read_input(arguments: Sequence[str | None]) -> JobInput | Handover:
    """Read a workflow's arguments, given as JSON texts."""
    if len(arguments) != 1:
        raise _invalid(f"there are {len(arguments)} inputs. {_EXAMPLE}")
    try:
        given = clean(large_json.loads(arguments[0] or ""))
    except InputError as error:
        raise _invalid(error.message) from None
    except (ValueError, RecursionError):
        raise _invalid(f"it is not JSON, or is nested too deeply. {_EXAMPLE}") from None
    if isinstance(given, str):
        given = {"prompt": given}
    if not isinstance(given, dict):
        raise _invalid(f"it is neither an object nor a string. {_EXAMPLE}")
    if given.keys() & {"bundle_ref", "input_ref", "fork", "retry"}:
        return validated(Handover, given)
    return validated(JobInput, given)


def validated(shape: type[_Input], fields: dict[str, Any]) -> _Input:
    """A field that is null counts as left out."""
    try:
        return shape.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as error:
        raise _invalid(f"{describe(error, shape)}.") from None


def job_inputs(schema: JsonSchema | None, inputs: dict[str, Any]) -> dict[str, Any]:
    if schema is None:
        return inputs
    filled = with_defaults(schema, inputs)
    if found := violations(schema, filled):
        raise _invalid(f"`inputs` does not fit the scenario's schema: {'; '.join(found)}")
    return filled


def job_budget(scenarios: Budget, asked: BudgetLimits) -> Budget:
    """A job can lower its scenario's limits, and never raise them."""
    lower = {
        name: min(limit, getattr(scenarios, name)) for name, limit in asked if limit is not None
    }
    return scenarios.model_copy(update=lower)


def compile_plan(
    bundle: Bundle, given: JobInput, config: Config, env: Environment, *, searchable: bool = False
) -> Plan:
    if (size := len(given.prompt.encode())) > limits.MAX_PROMPT_BYTES:
        message = f"The prompt has {size:,} bytes, and the limit is {limits.MAX_PROMPT_BYTES:,}."
        raise InputError("limit_exceeded", message)
    if given.project is not None:
        check_project(given.project)
        if given.project.deploy:
            vercel.check_configured(env)
    scenarios = {key: _planned(bundle, key) for key in bundle.scenarios}
    for key, planned in scenarios.items():
        planned.needs_workspace = _needs_workspace(scenarios, key, bundle.folders, env)
    plan = Plan(
        scenarios=scenarios,
        offer=config.offer(env),
        confirm_above_usd=config.controls.confirm_above_usd,
        without_sandbox=config.controls.without_sandbox,
        searchable=searchable,
    )
    plan.size = len(plan.model_dump_json())
    if bundle.root == BRAIN:
        if not given.prompt.strip():
            raise _invalid("the request is empty. Say what you want done.")
        return plan  # Many requests need no model.
    for planned in plan.scenarios.values():
        for level in walk(planned.scenario.levels):
            check_tools(_tools(level), env)
            for _, asked in judging.calls_of(level):
                chosen = selection.select(asked, selection.Casting(given.compute), plan.offer)
                if not chosen.candidates:
                    raise InputError("no_model", selection.why_none(asked, chosen))
    return plan


def plugins_for(folders: Sequence[str], env: Environment) -> Plugins:
    """Those beside a job's scenario, and then this process's own."""
    own = settings.scenarios_dir(env)
    return load_plugins(list(dict.fromkeys([*map(Path, folders), *([own] if own else [])])))


def _planned(bundle: Bundle, scenario_id: str) -> PlannedScenario:
    loaded = bundle.scenarios[scenario_id]
    tested = (tested_verdicts(e.when, e.source) for e in loaded.scenario.edges if e.when)
    return PlannedScenario(
        scenario=loaded.scenario,
        checksum=loaded.checksum,
        effective_checksum=loaded.effective_checksum or loaded.checksum,
        wordings=_wordings(loaded),
        digests=level_digests(bundle, scenario_id),
        rubrics=loaded.rubrics,
        tested_verdicts=sorted({level_id for ids in tested for level_id in ids}),
    )


def _needs_workspace(
    scenarios: Mapping[str, PlannedScenario], key: str, folders: Sequence[str], env: Environment
) -> bool:
    """A verifier that only reads files is no reason: an empty workspace would show it nothing."""
    levels = list(walk(scenarios[key].scenario.levels))
    templated = (wording for wording in scenarios[key].wordings.values() if not wording.builder)
    used = {use.name for level in levels for use in level.verifiers}
    verifiers = plugins_for(folders, env).verifiers if used else {}
    sub_jobs = (level.scenario for level in levels if level.kind == "scenario")
    return (
        any(name in WORKSPACE_TOOLS for level in levels for name in _tools(level))
        or any(verifiers[name].runs_code for name in used & verifiers.keys())
        or any(path[0] == "workspace" for wording in templated for path in wording.reads)
        or any(_needs_workspace(scenarios, sub_job, folders, env) for sub_job in sub_jobs)
    )


def _tools(level: Level) -> list[str]:
    return [level.tool] if level.kind == "tool" else level.tools if level.kind == "llm" else []


def _wordings(loaded: LoadedScenario) -> dict[str, Wording]:
    return {
        level.id: _with_context(level, _wording(level, loaded))
        for level in walk(loaded.scenario.levels)
        if isinstance(level, LlmLevel | GateLevel | SubJobLevel | ToolLevel)
    }


def _wording(
    level: LlmLevel | GateLevel | SubJobLevel | ToolLevel, loaded: LoadedScenario
) -> Wording:
    if isinstance(level, ToolLevel):
        return Wording(reads=_reads(level.args))
    name = None if isinstance(level, SubJobLevel) else level.prompt_ref
    if name and name not in loaded.prompts:
        return Wording(builder=name, reads=[(n,) for n in TEMPLATE_NAMES])
    template = loaded.prompts[name] if name else level.prompt
    if template is None:
        template = _DEFAULT_QUESTION if isinstance(level, GateLevel) else _JOBS_PROMPT
    others = [getattr(level, key, None) for key in ("system", "inputs", "role", "compute")]
    return Wording(template=template, reads=_reads([template, others]))


def _reads(value: Any) -> list[tuple[str | int, ...]]:
    paths = {path for _, text in templates.find_all(value) for path in templates.reads(text)}
    return sorted(paths, key=str)


def _with_context(level: Level, wording: Wording) -> Wording:
    """An `llm` level gets context unless it says not to. Any other gets it by reading it."""
    placed = any(path[0] == "context" for path in wording.reads)
    if isinstance(level, LlmLevel):
        wording.context = True if level.context is None else level.context
        wording.adds_context = bool(wording.builder) or not placed
    else:
        wording.context = placed
    return wording


def _invalid(why: str) -> InputError:
    return InputError("invalid_input", f"The job's input is invalid: {why}")
