"""Validating a job's input, and compiling its scenario into a plan."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from cerebrum import limits, settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.llm.config import Config
from cerebrum.payloads.job import BudgetLimits, JobInput, StartEnvelope
from cerebrum.payloads.plan import Plan, PlannedScenario, PromptSpec
from cerebrum.plugins.loader import Plugins, load_plugins
from cerebrum.policy import llm_judge, selection
from cerebrum.settings import Environment
from cerebrum.spec import assertions
from cerebrum.spec.brain import BRAIN
from cerebrum.spec.bundle import Bundle, LoadedScenario, level_digests
from cerebrum.spec.conditions.evaluator import tested_verdicts
from cerebrum.spec.input_errors import describe_errors
from cerebrum.spec.json_schema.validator import violations, with_defaults
from cerebrum.spec.names import TEMPLATE_NAMES, WORKSPACE_TOOLS
from cerebrum.spec.paths import parse_path
from cerebrum.spec.scenario import TEMPLATED_KEYS, Budget, JsonSchema, Level, StrictModel, walk
from cerebrum.spec.templates import renderer
from cerebrum.tools.config import check_connections, check_tools, export_plugin_secrets
from cerebrum.util import large_json
from cerebrum.util.values import clean
from cerebrum.workspace.projects import check_project

_Input = TypeVar("_Input", bound=StrictModel)
_DEFAULT_PROMPT = "{{ prompt }}"
_DEFAULT_QUESTION = "Go on?{% if output is defined %}\n\n{{ output }}{% endif %}"
_EXAMPLE = 'Give one JSON object, such as {"prompt": "..."}.'


def read_input(arguments: Sequence[str | None]) -> JobInput | StartEnvelope:
    """Read a workflow's arguments, given as JSON texts."""
    if len(arguments) != 1:
        raise _invalid_input(f"there are {len(arguments)} inputs. {_EXAMPLE}")
    try:
        data = clean(large_json.loads(arguments[0] or ""))
    except InputError as error:
        raise _invalid_input(error.message) from None
    except (ValueError, RecursionError):
        raise _invalid_input(f"it is not JSON, or is nested too deeply. {_EXAMPLE}") from None
    if isinstance(data, str):
        data = {"prompt": data}
    if not isinstance(data, dict):
        raise _invalid_input(f"it is neither an object nor a string. {_EXAMPLE}")
    if isinstance(start := data.get("experiment"), dict) and "spec_ref" in start:
        from cerebrum.payloads.experiments import ExperimentEnvelope

        return validate_input(ExperimentEnvelope, data)
    if data.keys() & {"bundle_ref", "input_ref", "fork", "retry"}:
        return validate_input(StartEnvelope, data)
    return validate_input(JobInput, data)


def validate_input(model: type[_Input], fields: dict[str, Any]) -> _Input:
    """Validate input fields against a model. A null field counts as omitted."""
    try:
        return model.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as error:
        raise _invalid_input(f"{describe_errors(error, model)}.") from None


def resolve_inputs(schema: JsonSchema | None, inputs: dict[str, Any]) -> dict[str, Any]:
    if schema is None:
        return inputs
    filled = with_defaults(schema, inputs)
    if errors := violations(schema, filled):
        raise _invalid_input(f"`inputs` does not fit the scenario's schema: {'; '.join(errors)}")
    return filled


def job_budget(budget: Budget, requested: BudgetLimits) -> Budget:
    """Return the scenario's budget, lowered by the job's limits. A job cannot raise it."""
    lower = {k: min(limit, getattr(budget, k)) for k, limit in requested if limit is not None}
    return budget.model_copy(update=lower)


def compile_plan(
    bundle: Bundle,
    job_input: JobInput,
    config: Config,
    env: Environment,
    *,
    searchable: bool = False,
) -> Plan:
    if (size := len(job_input.prompt.encode())) > limits.MAX_PROMPT_BYTES:
        message = f"The prompt has {size:,} bytes, and the limit is {limits.MAX_PROMPT_BYTES:,}."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)
    if job_input.project is not None:
        from cerebrum.integrations import vercel
        from cerebrum.integrations.forges import repositories

        check_project(job_input.project)
        if job_input.project.deploy:
            vercel.check_configured(env)
        if job_input.project.pull_request:
            if job_input.project.deploy and bundle.root == BRAIN:
                raise _invalid_input("to both deploy and open a pull request, name the scenario.")
            repositories.check_configured(job_input.project, job_input.tenant, env)
    cached = _plan_scenarios(_BundleKey(bundle.model_dump_json(), bundle))
    scenarios = {key: planned.model_copy() for key, planned in cached}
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
        if not job_input.prompt.strip():
            raise _invalid_input("the request is empty. Say what you want done.")
        return plan  # Many requests need no model.
    for planned in plan.scenarios.values():
        check_connections(planned.scenario, env)
        for level in walk(planned.scenario.levels):
            check_tools(tool_names(level), env)
            for _, call in llm_judge.calls_of(level):
                if problems := selection.cascade_problems(call, plan.offer):
                    raise InputError(ErrorCode.NO_MODEL, " ".join(problems.values()))
                selected = selection.select(
                    call, selection.ModelRequirements(job_input.compute), plan.offer
                )
                if not selected.candidates:
                    raise InputError(ErrorCode.NO_MODEL, selection.no_model_message(call, selected))
    return plan


def plugins_for(folders: Sequence[str], env: Environment) -> Plugins:
    """Load the plugins beside a job's scenario, and then those of this process."""
    with suppress(InputError):  # A job that needs that file reports it.
        export_plugin_secrets(env)
    own = settings.scenarios_dir(env)
    return load_plugins(list(dict.fromkeys([*map(Path, folders), *([own] if own else [])])))


@dataclass(frozen=True)
class _BundleKey:
    """A bundle as a cache key. Unlike its checksums, its JSON covers its prompts and rubrics."""

    json: str
    bundle: Bundle = field(compare=False)


@lru_cache(maxsize=64)
def _plan_scenarios(key: _BundleKey) -> list[tuple[str, PlannedScenario]]:
    """Plan what depends only on the bundle. Callers must not change the result."""
    return [(name, _plan_scenario(key.bundle, name)) for name in key.bundle.scenarios]


def _plan_scenario(bundle: Bundle, scenario_id: str) -> PlannedScenario:
    loaded = bundle.scenarios[scenario_id]
    tested = (tested_verdicts(e.when, e.source) for e in loaded.scenario.edges if e.when)
    return PlannedScenario(
        scenario=loaded.scenario,
        checksum=loaded.checksum,
        effective_checksum=loaded.effective_checksum or loaded.checksum,
        wordings={
            level.id: _with_context(level, _level_template(level, loaded))
            for level in walk(loaded.scenario.levels)
            if level.kind not in ("verify", "aggregator")
        }
        | dict(_assertions(loaded)),
        digests=level_digests(bundle, scenario_id),
        rubrics=loaded.rubrics,
        tested_verdicts=sorted({level_id for ids in tested for level_id in ids}),
    )


def _assertions(loaded: LoadedScenario) -> Iterator[tuple[str, PromptSpec]]:
    for level in walk(loaded.scenario.levels):
        for use in level.verifiers:
            if use.name == assertions.ASSERT:
                with suppress(renderer.TemplateError):  # A plugin's params may mean anything.
                    reads = _paths_read(assertions.templates(use.params))
                    context = any(path[0] == "context" for path in reads)
                    yield f"{level.id}:{use.key}", PromptSpec(reads=reads, context=context)


def _needs_workspace(
    scenarios: Mapping[str, PlannedScenario], key: str, folders: Sequence[str], env: Environment
) -> bool:
    """Whether a scenario needs a workspace. A read-only verifier has no use for an empty one."""
    levels = list(walk(scenarios[key].scenario.levels))
    templated = (wording for wording in scenarios[key].wordings.values() if not wording.builder)
    used = {use.name for level in levels for use in level.verifiers}
    verifiers = plugins_for(folders, env).verifiers if used else {}
    tools = {name for level in levels for name in tool_names(level)}
    sub_jobs = (level.scenario for level in levels if level.kind == "scenario")
    return (
        any(name in WORKSPACE_TOOLS for name in tools)
        or ("write_table" in tools and "write_table" not in plugins_for(folders, env).tools)
        or any(verifiers[name].runs_code for name in used & verifiers.keys())
        or any(path[0] == "workspace" for wording in templated for path in wording.reads)
        or any(_needs_workspace(scenarios, sub_job, folders, env) for sub_job in sub_jobs)
    )


def tool_names(level: Level) -> list[str]:
    return [level.tool] if level.kind == "tool" else level.tools if level.kind == "llm" else []


def _level_template(level: Level, loaded: LoadedScenario) -> PromptSpec:
    reads = _paths_read([getattr(level, key, None) for key in TEMPLATED_KEYS])
    if level.kind == "llm" and level.attach:
        reads.append(parse_path(level.attach))
    if not hasattr(level, "prompt"):
        return PromptSpec(reads=reads)
    name = getattr(level, "prompt_ref", None)
    if name and name not in loaded.prompts:
        return PromptSpec(builder=name, reads=[(n,) for n in TEMPLATE_NAMES])
    template = loaded.prompts[name] if name else getattr(level, "prompt", None)
    if template is None:
        template = _DEFAULT_QUESTION if level.kind == "human_approval" else _DEFAULT_PROMPT
    return PromptSpec(template=template, reads=sorted({*reads, *_paths_read(template)}, key=str))


def _paths_read(value: Any) -> list[tuple[str | int, ...]]:
    paths = {path for _, text in renderer.find_all(value) for path in renderer.paths_read(text)}
    return sorted(paths, key=str)


def _with_context(level: Level, wording: PromptSpec) -> PromptSpec:
    """Enable context: by default for an `llm` level, and for others if a template reads it."""
    reads_context = any(path[0] == "context" for path in wording.reads)
    if level.kind == "llm":
        wording.context = True if level.context is None else level.context
        wording.adds_context = bool(wording.builder) or not reads_context
    else:
        wording.context = reads_context
    return wording


def _invalid_input(reason: str) -> InputError:
    return InputError(ErrorCode.INVALID_INPUT, f"The job's input is invalid: {reason}")
