"""`cerebrum tenant`: tenants' overrides of scenarios."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from cerebrum import limits, settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, with_client
from cerebrum.cli.job_options import current_user
from cerebrum.cli.preflight import is_scenario_file, load_scenario
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.spec.bundle import Bundle, LoadedScenario
    from cerebrum.store.overrides import OverrideStore

T = TypeVar("T")
_tenant_argument = click.argument("name", metavar="TENANT", type=TEXT)
_scenario_argument = click.argument("scenario", metavar="SCENARIO", type=TEXT)
_by_option = click.option("--by", type=TEXT, help="Who makes the change. Default: your user name.")


@click.group()
def tenant() -> None:
    """Tune a scenario for one tenant. SCENARIO is an id or a file."""


@tenant.command("set")
@_tenant_argument
@_scenario_argument
@click.argument("file", type=click.Path(path_type=Path))
@_by_option
@output.json_option
def set_(name: str, scenario: str, file: Path, by: str | None, as_json: bool) -> None:
    """Check an override and store it, in place of any earlier one."""
    from cerebrum.jobs import tenants
    from cerebrum.llm.config import load_config
    from cerebrum.spec import files
    from cerebrum.spec.yaml.reader import read_yaml

    if not 0 < len(name) <= limits.MAX_NAME_CHARS:
        message = f"A tenant's name has 1 to {limits.MAX_NAME_CHARS} characters."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    bundle, config = _load_bundle(scenario), load_config(settings.config_dir(_env()))
    content = files.read_bytes(file.expanduser(), ErrorCode.INVALID_OVERRIDE)
    loaded = tenants.validate_override(bundle, read_yaml(content, str(file)), config)
    source = files.decode_spec_file(content)
    changed = _with_overrides(lambda store: store.change(name, bundle.root, source, _author(by)))
    if loaded.scenario.budget.max_cost_usd > (limit := config.controls.confirm_above_usd):
        output.note(f"The budget is over ${limit:g}, so each job needs confirmation.", "yellow")
    data = _as_json(name, bundle.root, source, loaded) | {"changed": changed}
    action = "Stored" if changed else "No change to"
    output.result(as_json, data, f"{action} the override of {name} for {bundle.root}.")


@tenant.command()
@_tenant_argument
@_scenario_argument
@output.json_option
def get(name: str, scenario: str, as_json: bool) -> None:
    """Show an override and the resulting scenario. Exits with 1 if it no longer applies."""
    import yaml

    from cerebrum.jobs.tenants import apply_overrides

    scenario_id = _scenario_id(scenario)
    sources = _with_overrides(lambda store: store.sources(name, [scenario_id]))
    source, loaded, failure = sources.get(scenario_id), None, None
    try:
        loaded = apply_overrides(_load_bundle(scenario), name, sources).scenarios[scenario_id]
    except InputError as error:
        if source is None:
            raise
        failure = {"code": error.code, "message": error.message}
        output.note(f"error ({error.code}): {error.message}", "red")
    view = _as_json(name, scenario_id, source, loaded) | {"error": failure}
    if as_json:
        output.echo_json(view)
    else:
        output.echo(f"# The override of {name} for {scenario_id}\n{(source or '# None').rstrip()}")
        if loaded:
            output.echo(f"---\n# The effective scenario: {view['effective_checksum']}")
            output.echo(yaml.safe_dump(view["effective"], sort_keys=False, allow_unicode=True))
    sys.exit(failure is not None)


@tenant.command()
@_tenant_argument
@_scenario_argument
@_by_option
@output.json_option
def unset(name: str, scenario: str, by: str | None, as_json: bool) -> None:
    """Remove an override."""
    scenario_id = _scenario_id(scenario)
    if not _with_overrides(lambda store: store.change(name, scenario_id, None, _author(by))):
        message = f"'{name}' has no override for '{scenario_id}'. See `cerebrum tenant list`."
        raise InputError(ErrorCode.UNKNOWN_OVERRIDE, message)
    data = {"tenant": name, "scenario_id": scenario_id, "changed": True}
    output.result(as_json, data, f"Removed the override of {name} for {scenario_id}.")


@tenant.command("list")
@click.argument("name", metavar="[TENANT]", type=TEXT, required=False)
@output.json_option
def list_(name: str | None, as_json: bool) -> None:
    """List the overrides."""
    rows = _with_overrides(lambda store: store.find(name))
    if as_json:
        output.echo_json([row.model_dump(mode="json") for row in rows])
        return
    output.table(
        ("TENANT", "SCENARIO", "SET BY", "SET AT"),
        ((r.tenant, r.scenario_id, r.set_by, f"{r.set_at.astimezone():%F %T}") for r in rows),
    )


@tenant.command()
@click.argument("name", metavar="[TENANT]", type=TEXT, required=False)
@click.argument("scenario", type=TEXT, required=False)
@output.json_option
def history(name: str | None, scenario: str | None, as_json: bool) -> None:
    """Show who changed which override, when and how, oldest first."""
    scenario_id = scenario and _scenario_id(scenario)
    changes = _with_overrides(lambda store: store.history(name, scenario_id))
    if as_json:
        output.echo_json([change.model_dump(mode="json") for change in changes])
        return
    for change in changes:
        verb = "unset" if change.after is None else "set"
        when = f"{change.changed_at.astimezone():%F %T}"
        output.echo(f"{when}  {change.changed_by} {verb} {change.tenant} {change.scenario_id}")
        before, after = ((text or "").splitlines() for text in (change.before, change.after))
        for line in list(difflib.unified_diff(before, after, lineterm=""))[2:]:
            output.echo(f"  {line}")


def _with_overrides(work: Callable[[OverrideStore], Awaitable[T]]) -> T:
    from cerebrum.store.overrides import OverrideStore

    return with_client(lambda client, _: work(OverrideStore(client.database)))


def _env() -> settings.Environment:
    from cerebrum.stack.control import effective_env

    return effective_env(os.environ, starts_jobs=False)


def _load_bundle(scenario: str) -> Bundle:
    return load_scenario(scenario, settings.scenarios_dir(_env()))[0]


def _scenario_id(scenario: str) -> str:
    """Return the scenario's id. It need not exist, because an override outlives its scenario."""
    from cerebrum.spec.library import read_file

    if not is_scenario_file(scenario):
        return scenario
    return read_file(Path(scenario).expanduser()).id or _load_bundle(scenario).root


def _author(by: str | None) -> str:
    return by or current_user() or f"uid {os.getuid()}"


def _as_json(
    name: str, scenario_id: str, source: str | None, loaded: LoadedScenario | None
) -> dict[str, Any]:
    from cerebrum.spec.yaml.reader import read_yaml

    return {
        "tenant": name,
        "scenario_id": scenario_id,
        "override": source and read_yaml(source.encode(), "override").data,
        "effective": loaded and loaded.scenario.model_dump(mode="json", exclude_unset=True),
        "checksum": loaded and loaded.checksum,
        "effective_checksum": loaded and (loaded.effective_checksum or loaded.checksum),
    }
