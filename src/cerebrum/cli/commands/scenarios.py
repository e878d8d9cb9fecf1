"""Commands for writing scenarios. None of them needs a running service."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cerebrum import settings
from cerebrum.cli import output
from cerebrum.cli.github_workflow import STARTER_DIR, installed_from, render_workflow
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec import files
from cerebrum.spec.problems import InvalidFile, Problem, errors_in

if TYPE_CHECKING:
    from cerebrum.jobs.loader import LoadResult


@click.command()
@click.argument("targets", nargs=-1, metavar="[FILE|FOLDER|ID]...")
@output.json_option
@click.pass_context
def validate(ctx: click.Context, targets: tuple[str, ...], as_json: bool) -> None:
    """Report every problem in scenarios, with its line and likely fix.

    With no argument, checks CEREBRUM_SCENARIOS_DIR, or else ./scenarios, or else this folder.
    """
    from cerebrum.spec import library

    default = _scenarios_dir() or ("scenarios" if library.yaml_files(Path("scenarios")) else ".")
    results = dict(chain.from_iterable(map(_validate_target, targets or [str(default)])))
    problems = list(dict.fromkeys(chain.from_iterable(results.values())))
    errors = errors_in(problems)
    if as_json:
        summary = [{"file": name, "valid": not errors_in(results[name])} for name in results]
        details = [asdict(problem) for problem in problems]
        output.echo_json({"valid": not errors, "files": summary, "problems": details})
    else:
        for problem in problems:
            output.echo(str(problem))
        for name, file_problems in results.items():
            count = len(errors_in(file_problems))
            output.echo(f"{name}: {count} error{'s' * (count > 1)}" if count else f"{name}: ok")
    ctx.exit(2 if errors else 0)


@click.command()
@click.argument("target", metavar="FILE|ID")
@output.json_option
def graph(target: str, as_json: bool) -> None:
    """Print a scenario's flow as a Mermaid chart."""
    from cerebrum.spec.outline import flowchart

    bundle = _check_scenario(target).require()
    chart = flowchart(bundle.scenarios[bundle.root].scenario)
    output.result(as_json, {"id": bundle.root, "mermaid": chart}, chart)


@click.command()
@output.json_option
def scenarios(as_json: bool) -> None:
    """List the bundled scenarios and those in CEREBRUM_SCENARIOS_DIR."""
    from cerebrum.jobs import loader

    rows = [_summarize(name) for name in loader.known_ids(_scenarios_dir())]
    if as_json:
        output.echo_json(rows)
    else:
        columns = ("id", "version", "description")
        output.table([name.upper() for name in columns], ([r[c] for c in columns] for r in rows))


@click.command()
@output.json_option
def schema(as_json: bool) -> None:
    """Print the JSON Schema of a scenario file, for editors."""
    from cerebrum.spec.scenario import Scenario

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | Scenario.model_json_schema(), indent=None if as_json else 2))


@click.command()
@click.argument("folder", metavar="[DIR]", default="scenarios", type=click.Path(path_type=Path))
@output.json_option
def init(folder: Path, as_json: bool) -> None:
    """Write a starter scenario into DIR (default: scenarios). Existing files are kept.

    The repository that holds DIR gets a GitHub workflow that runs the replay gate.
    """
    sources = sorted(path for path in STARTER_DIR.rglob("*") if path.suffix in (".yaml", ".md"))
    report: dict[str, list[str]] = {"created": [], "kept": []}
    contents = {folder / source.relative_to(STARTER_DIR): source.read_bytes() for source in sources}
    origin = installed_from()
    workflow, contents[workflow] = render_workflow(folder, origin)
    for target, content in contents.items():
        report["created" if _create_if_absent(target, content) else "kept"].append(str(target))
    file = shlex.quote(str(folder / "hello.yaml"))
    commands = [f"cerebrum validate {file}", f'cerebrum run {file} "Why is the sky blue?"']
    if as_json:
        output.echo_json({**report, "next": commands})
        return
    for action, paths in report.items():
        for path in paths:
            output.echo(f"{action} {path}")
    output.echo("\n  ".join(["\nNext:", *commands]))
    if origin is None and str(workflow) in report["created"]:
        output.note(
            "\nThe workflow needs a source for Cerebrum. On GitHub, set the repository"
            " variable CEREBRUM_PACKAGE to its git URL, as git+https://HOST/PATH@COMMIT."
        )


def _scenarios_dir() -> Path | None:
    return settings.scenarios_dir(settings.environment())


def _check_scenario(target: str) -> LoadResult:
    from cerebrum.jobs import loader
    from cerebrum.spec import library

    path = Path(target)
    if path.suffix.lower() in library.SUFFIXES or "/" in target or files.is_file(path):
        return loader.check_file(path, _scenarios_dir())
    return loader.check_id(target, _scenarios_dir())


def _validate_target(target: str) -> Iterator[tuple[str, list[Problem]]]:
    from cerebrum.spec import library

    paths = library.yaml_files(Path(target))
    if not paths and (target == "." or "/" in target) and Path(target).is_dir():
        yield target, [Problem(target, 1, "this folder holds no .yaml or .yml file")]
        return
    for name in map(str, paths) if paths else [target]:
        try:
            checked = _check_scenario(name)
            warnings = [*_connection_problems(checked), *_cascade_problems(checked)]
            yield str(checked.file), [*checked.problems, *warnings]
        except InvalidFile as error:
            yield name, error.problems
        except InputError as error:
            yield name, [Problem(name, 1, error.message)]
    if duplicate_ids := library.Library([Path(target)]).duplicate_ids():
        yield target, duplicate_ids


def _connection_problems(checked: LoadResult) -> Iterator[Problem]:
    """Yield warnings, not errors: the worker may have another tools.yaml and other variables."""
    from cerebrum.tools.config import check_connection, connections_used

    if (bundle := checked.bundle) is None:
        return
    env, scenario = settings.environment(), bundle.scenarios[bundle.root].scenario
    for name, method in dict.fromkeys(connections_used(scenario, env)):
        try:
            check_connection(name, method, env)
        except InputError as error:
            text = files.read_text(checked.file, ErrorCode.INVALID_SCENARIO)
            use = re.search(rf"(connection\W+|http\.){re.escape(name)}", text)
            line = text.count("\n", 0, use.end() if use else 0) + 1
            yield Problem(str(checked.file), line, error.message, severity="warning")


def _cascade_problems(checked: LoadResult) -> Iterator[Problem]:
    """Yield warnings, not errors: the worker may have another catalog."""
    from cerebrum.spec.scenario import walk

    bundle = checked.bundle
    for level in walk(bundle.scenarios[bundle.root].scenario.levels) if bundle else ():
        if level.kind == "llm" and level.model_constraint.cascade:
            from cerebrum.llm.config import load_config
            from cerebrum.policy.selection import cascade_problems

            offer = load_config(settings.config_dir(settings.environment())).offer({})
            for name, message in cascade_problems(level, offer).items():
                text = files.read_text(checked.file, ErrorCode.INVALID_SCENARIO)
                use = re.search(rf"{re.escape(name)}(?![\w.-])", text)
                line = text.count("\n", 0, use.start() if use else 0) + 1
                yield Problem(str(checked.file), line, message, severity="warning")


def _summarize(name: str) -> dict[str, object]:
    from cerebrum.jobs import loader

    try:
        checked = loader.check_id(name, _scenarios_dir())
        loaded = checked.require().scenarios[name]
    except InvalidFile:
        description = f"Has errors. See: cerebrum validate {shlex.quote(name)}"
        return {"id": name, "valid": False, "version": "-", "description": description}
    return {
        **loaded.scenario.model_dump(include={"id", "version", "description"}),
        "valid": True,
        "file": str(checked.file),
        "checksum": loaded.checksum,
    }


def _create_if_absent(path: Path, content: bytes) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() or path.is_symlink():
            return False
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}. Choose another folder."
        raise InputError(ErrorCode.CANNOT_WRITE, message) from error
    return True
