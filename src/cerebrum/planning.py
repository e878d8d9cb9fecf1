"""From a job's input and its scenario to a plan, or to the reason why it cannot run."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.models.config import Config
from cerebrum.payloads.job import BudgetLimits, Handover, JobInput
from cerebrum.payloads.mistakes import describe
from cerebrum.payloads.plan import Plan, PlannedScenario, Wording
from cerebrum.policy import selection
from cerebrum.settings import Environment
from cerebrum.spec import templates
from cerebrum.spec.bundle import Bundle, LoadedScenario
from cerebrum.spec.json_schemas import violations, with_defaults
from cerebrum.spec.names import TEMPLATE_NAMES
from cerebrum.spec.scenario import (
    Budget,
    GateLevel,
    JsonSchema,
    Level,
    LlmLevel,
    SubJobLevel,
    walk,
)
from cerebrum.values import clean

_Input = TypeVar("_Input", JobInput, Handover)
_JOBS_PROMPT = "{{ prompt }}"
_DEFAULT_QUESTION = "Go on?{% if output is defined %}\n\n{{ output }}{% endif %}"
_EXAMPLE = 'Give one JSON object, such as {"prompt": "..."}.'
_NOT_BUILT = ("workspace",)


def read_input(arguments: Sequence[str | None]) -> JobInput | Handover:
    """Read a workflow's arguments, given as JSON texts."""
    if len(arguments) != 1:
        raise _invalid(f"there are {len(arguments)} inputs. {_EXAMPLE}")
    try:
        given = clean(json.loads(arguments[0] or ""))
    except InputError as error:
        raise _invalid(error.message) from None
    except (ValueError, RecursionError):
        raise _invalid(f"it is not JSON, or is nested too deeply. {_EXAMPLE}") from None
    if isinstance(given, str):
        given = {"prompt": given}
    if not isinstance(given, dict):
        raise _invalid(f"it is neither an object nor a string. {_EXAMPLE}")
    if given.keys() & {"bundle_ref", "input_ref"}:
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
        raise _unsupported("The job has a `project`")
    plan = Plan(
        scenarios={key: _planned(loaded) for key, loaded in bundle.scenarios.items()},
        offer=config.offer(env),
        confirm_above_usd=config.controls.confirm_above_usd,
        searchable=searchable,
    )
    for planned in plan.scenarios.values():
        for level in walk(planned.scenario.levels):
            _check_supported(level, planned.wordings.get(level.id))
            if isinstance(level, LlmLevel):
                chosen = selection.select(level, selection.Casting(given.compute), plan.offer)
                if not chosen.candidates:
                    raise InputError("no_model", selection.why_none(level, chosen))
    return plan


def _planned(loaded: LoadedScenario) -> PlannedScenario:
    wordings = {
        level.id: _with_context(level, _wording(level, loaded))
        for level in walk(loaded.scenario.levels)
        if isinstance(level, LlmLevel | GateLevel | SubJobLevel)
    }
    return PlannedScenario(
        scenario=loaded.scenario,
        checksum=loaded.checksum,
        effective_checksum=loaded.effective_checksum or loaded.checksum,
        wordings=wordings,
    )


def _wording(level: LlmLevel | GateLevel | SubJobLevel, loaded: LoadedScenario) -> Wording:
    name = None if isinstance(level, SubJobLevel) else level.prompt_ref
    if name and name not in loaded.prompts:
        return Wording(builder=name, reads=[(n,) for n in TEMPLATE_NAMES if n not in _NOT_BUILT])
    template = loaded.prompts[name] if name else level.prompt
    if template is None:
        template = _DEFAULT_QUESTION if isinstance(level, GateLevel) else _JOBS_PROMPT
    others = [getattr(level, key, None) for key in ("system", "inputs", "role", "compute")]
    sources = [template, *_strings(others)]
    reads = {path for source in sources for path in templates.reads(source)}
    return Wording(template=template, reads=sorted(reads, key=str))


def _with_context(level: Level, wording: Wording) -> Wording:
    """An `llm` level gets context unless it says not to. Any other gets it by reading it."""
    placed = any(path[0] == "context" for path in wording.reads)
    if isinstance(level, LlmLevel):
        wording.context = True if level.context is None else level.context
        wording.adds_context = bool(wording.builder) or not placed
    else:
        wording.context = placed
    return wording


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _check_supported(level: Level, wording: Wording | None) -> None:
    if level.kind == "tool" or (isinstance(level, LlmLevel) and level.tools):
        raise _unsupported(f"Level '{level.id}' uses tools")
    for path in wording.reads if wording else ():
        if path[0] in _NOT_BUILT:
            raise _unsupported(f"Level '{level.id}' reads `{path[0]}`")


def _invalid(why: str) -> InputError:
    return InputError("invalid_input", f"The job's input is invalid: {why}")


def _unsupported(what: str) -> InputError:
    return InputError("unsupported", f"{what}, which this version of Cerebrum cannot run.")
