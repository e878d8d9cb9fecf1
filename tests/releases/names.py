"""Every public name, as `{owner: {member: whether a caller must give it}}`."""

import dataclasses
import hashlib
import inspect
import re
from importlib import resources

import click
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

import cerebrum
from cerebrum.api import client_calls
from cerebrum.api.protocols import mcp_tools
from cerebrum.cli.main import main
from cerebrum.errors import ErrorCode
from cerebrum.evals.fixture import Fixture
from cerebrum.integrations.slack.config import SlackConfig
from cerebrum.jobs.loader import known_ids
from cerebrum.llm.config import Bands, Catalog, TeamControls
from cerebrum.payloads import events, search_attributes
from cerebrum.payloads.experiments import DataRow
from cerebrum.payloads.job import GateDecision, JobInput
from cerebrum.payloads.sent_event import SentEvent
from cerebrum.plugins.loader import load_built_ins
from cerebrum.sandbox.shell import Ran, Shell
from cerebrum.spec.names import BUILT_IN_TOOLS, DOCUMENT_TOOLS, TEMPLATE_NAMES, WORKSPACE_FIELDS
from cerebrum.spec.packs import RegistrySpec
from cerebrum.spec.scenario import Scenario
from cerebrum.spec.templates.filters import FILTERS
from cerebrum.telemetry import metrics
from cerebrum.tools.config import McpServer, _ToolsFile
from tests.support.api import served
from tests.support.docs import page

# Not exported, but handed to callers or taken from them.
_REACHED = (
    *(Shell.run, Ran, client_calls.JobFields, client_calls.DecisionFields),
    *(client_calls.JobFilters, client_calls.DatasetFilters),
)
_SPECIAL = ("__init__", "__enter__", "__aenter__")
_WRITTEN_BY_USERS = {
    "scenario": Scenario,
    "job input": JobInput,
    "decision": GateDecision,
    "catalog": Catalog,
    "team controls": TeamControls,
    "bands": Bands,
    "capabilities": RegistrySpec,
    "slack": SlackConfig,
    "tool server": McpServer,
    "tools file": _ToolsFile,
    "sent event": SentEvent,
    "data row": DataRow,
    "fixture": Fixture,
    f"mcp {mcp_tools.GET_JOB}": mcp_tools.GetJobArguments,
    f"mcp {mcp_tools.LIST_JOBS}": mcp_tools.ListJobsArguments,
}


async def public_names(engine):
    async with served(engine) as api:
        openapi = await (await api.user()).get("/openapi.json")
    exported = [getattr(cerebrum, name) for name in cerebrum.__all__]
    plugins = load_built_ins()
    migrations = (resources.files("cerebrum.store") / "migrations").iterdir()
    return {
        "python cerebrum": _optional(cerebrum.__all__),
        **dict(entry for thing in (*exported, *_REACHED) for entry in _python(thing)),
        **dict(_command("cerebrum", main)),
        **dict(_http(openapi)),
        **dict(entry for named in _WRITTEN_BY_USERS.items() for entry in _model(*named)),
        **dict(_events()),
        "search attributes": _optional(key.name for key in search_attributes.ALL),
        "metrics": _optional(_metrics()),
        "verifiers": _optional(plugins.verifiers),
        "aggregators": _optional(plugins.aggregators),
        "targets": _optional(plugins.targets),
        **dict(_targets(plugins.targets)),
        "tools": _optional([*BUILT_IN_TOOLS, *DOCUMENT_TOOLS]),
        "templates": _optional([*TEMPLATE_NAMES, *(f"workspace.{f}" for f in WORKSPACE_FIELDS)]),
        "template filters": _optional(FILTERS),
        "mcp scenario": _optional(mcp_tools.SCENARIO_ARGUMENTS),
        "bundled scenarios": _optional(known_ids(None)),
        "error codes": _optional(map(str, ErrorCode)),
        "environment variables": _optional(environment_variables()),
        "migrations": _optional(f"{file.name} {_digest(file)}" for file in migrations),
    }


def environment_variables():
    """The public ones are those that the manual lists."""
    return set(re.findall(r"`([A-Z][A-Z_]+)`", page("environment").read_text()))


def breaks(released, current):
    """What a program written against `released` would trip over."""
    for owner, members in released.items():
        now = current.get(owner, {})
        yield from (f"{owner}: {name} is gone" for name in members if name not in now)
        needed = (name for name in now if now[name] and not members.get(name))
        yield from (f"{owner}: {name} is newly required" for name in needed)


def _optional(names):
    return dict.fromkeys(sorted(names), False)


def _digest(file):
    return hashlib.sha256(file.read_text().encode()).hexdigest()[:16]


def _python(thing):
    owner = f"python {thing.__qualname__}"
    if not inspect.isclass(thing):
        yield owner, _parameters(thing)
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith("cerebrum")]
    members = {name: value for base in reversed(ours) for name, value in vars(base).items()}
    if issubclass(thing, BaseModel):
        members = dict.fromkeys(thing.model_fields)
    elif dataclasses.is_dataclass(thing):
        members |= dict.fromkeys(field.name for field in dataclasses.fields(thing))
    else:
        members = dict.fromkeys(getattr(thing, "__annotations__", ())) | members
    members = {name: v for name, v in members.items() if name[0] != "_" or name in _SPECIAL}
    yield owner, _optional(members)
    for name, value in members.items():
        if inspect.isfunction(value) and (name != "__init__" or thing not in _REACHED):
            yield f"{owner}.{name}", _parameters(value)


def _parameters(function):
    found = {}
    for place, given in enumerate(inspect.signature(function).parameters.values()):
        gathers = given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD)
        found[given.name] = given.default is given.empty and not gathers
        if given.kind is given.POSITIONAL_OR_KEYWORD:
            found[f"{given.name} in place {place}"] = False
    return found


def _command(path, command):
    members = {}
    arguments = [given for given in command.params if isinstance(given, click.Argument)]
    for given in command.params:
        names = [f"argument {arguments.index(given) + 1}"] if given in arguments else given.opts
        members |= dict.fromkeys([*names, *given.secondary_opts], given.required)
        members |= _optional(f"{names[-1]} {c}" for c in getattr(given.type, "choices", ()))
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            members[name] = False
            yield from _command(f"{path} {name}", command.get_command(None, name))
    yield path, members


def _http(document):
    schemas = document["components"]["schemas"]
    yield "http", _optional(document["paths"])
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            owner = f"http {method.upper()} {path}"
            given = {p["name"]: p.get("required", False) for p in operation.get("parameters", ())}
            yield owner, given | _optional([operation["operationId"], *operation["responses"]])
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from _keys(f"{owner} body", body["schema"], schemas)
    for name, schema in schemas.items():
        fields = schema.get("properties", {})
        values = (f"{key} {value}" for key, field in fields.items() for value in _values(field))
        yield f"http schema {name}", _optional([*fields, *values])


def _model(path, model, mode="validation"):
    schema = model.model_json_schema(mode=mode)
    return _keys(path, schema, schema.get("$defs", {}))


def _events():
    for model in filter(inspect.isclass, vars(events).values()):
        if issubclass(model, events.EventData) and "type" in vars(model):
            for owner, fields in _model(f"event {model.type}", model, "serialization"):
                yield owner, _optional(fields)


def _targets(kinds):
    for name in kinds:
        if model := getattr(kinds[name], "model", None):
            yield from _model(f"target {name}", model)


def _metrics():
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            yield from (f"{family.name} {family.type}" for family in metric.describe())


def _values(schema):
    own = schema.get("enum", [schema["const"]] if "const" in schema else [])
    parts = filter(None, [*schema.get("anyOf", ()), schema.get("items")])
    return [*own, *(value for part in parts for value in _values(part))]


def _keys(path, schema, definitions, within=()):
    """By their path, as the models' own names are private."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in within:
            yield from _keys(path, definitions[name], definitions, (*within, name))
        return
    fields = schema.get("properties", {})
    if kinds := _values(fields.get("kind", {})):
        path += f"[{kinds[0]}]"
    if fields:
        values = (f"{key} {value}" for key, field in fields.items() for value in _values(field))
        yield path, {key: key in schema.get("required", ()) for key in fields} | _optional(values)
    for key, field in fields.items():
        yield from _keys(f"{path}.{key}", field, definitions, within)
    held = [schema.get("items"), schema.get("additionalProperties")]
    held += schema.get("patternProperties", {}).values()
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *held):
        if isinstance(part, dict):
            yield from _keys(path, part, definitions, within)
