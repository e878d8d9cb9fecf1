"""`cerebrum run`."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from cerebrum import limits, settings
from cerebrum.cli import describing, output
from cerebrum.cli.connect import TEXT, config_is_sound, with_client
from cerebrum.cli.spending import show_forecast
from cerebrum.cli.workspaces import project_fields
from cerebrum.errors import InputError
from cerebrum.text import storable

if TYPE_CHECKING:
    from cerebrum.client import Client
    from cerebrum.payloads.job import JobInput, JobResult
    from cerebrum.spec.bundle import Bundle
    from cerebrum.stack.control import Stack

_INTERRUPTED = 130


@click.command()
@click.argument("scenario", metavar="SCENARIO|FILE.yaml")
@click.argument("prompt", type=TEXT, required=False)
@click.option("--prompt-file", type=click.File("rb"), help="Read the prompt from a file.")
@click.option("--id", "job_id", type=TEXT, help="The job's id. Default: a new one.")
@click.option("--input", "inputs", type=TEXT, multiple=True, metavar="K=V", help="One of `inputs`.")
@click.option("--compute", type=click.Choice(["free", "cheap", "frontier"]))
@click.option("--tenant", type=TEXT)
@click.option("--max-cost", type=float, metavar="USD", help="Lower the scenario's cost limit.")
@click.option("--repo", type=TEXT, metavar="PATH|URL", help="Work on a clone of this repository.")
@click.option("--ref", type=TEXT, help="The branch, tag or commit of --repo. Default: its HEAD.")
@click.option("--project", type=TEXT, metavar="NAME", help="Go on from this project's last job.")
@click.option("--scaffold", type=TEXT, metavar="python|web", help="Begin from a template.")
@click.option("--deploy", is_flag=True, help="Deploy to Vercel, once checked and confirmed.")
@click.option("--detach", is_flag=True, help="Start the job, print its id and return.")
@click.option("--dry-run", is_flag=True, help="Show the models and the worst-case cost, and stop.")
@output.json_option
def run(
    scenario: str,
    prompt: str | None,
    prompt_file: BinaryIO | None,
    job_id: str | None,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a scenario, by its id or its file. A PROMPT of - is read from standard input."""
    from cerebrum.client import check_job_id, new_job_id
    from cerebrum.forecast import forecast
    from cerebrum.models.config import load_config
    from cerebrum.planning import compile_plan
    from cerebrum.stack.control import effective_env

    # Everything that can be refused is refused here, before any service starts.
    sound = dry_run or config_is_sound()
    env = effective_env(os.environ, starts_jobs=sound)
    bundle, is_file = _load(scenario, settings.scenarios_dir(env))
    given = _job_input(bundle, _prompt(prompt, prompt_file), **options)
    if sound:
        plan = compile_plan(bundle, given, load_config(settings.config_dir(env)), env)
        if dry_run:
            show_forecast(forecast(plan, bundle.root, given), as_json)
            return
    name = new_job_id(bundle.root) if job_id is None else job_id
    check_job_id(name)

    async def work(client: Client, stack: Stack) -> JobResult:
        from cerebrum.cli.following import watch

        await client.start(name, bundle.root, given, bundle if is_file else None)
        url = stack.job_url(name)
        output.note(f"Job {name}" + (f": {url}" if url else ""))
        if detach:
            return await client.accepted(name, bundle.root)
        try:
            await watch(client, name)
        except BaseException:
            output.note(f"\nThe job goes on. See it with: cerebrum show {shlex.quote(name)}")
            raise
        return await client.result(name)

    try:
        result = with_client(work, starts_jobs=sound)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    _report(result, detach, as_json)
    sys.exit(result.error is not None)


def _load(scenario: str, folder: Path | None) -> tuple[Bundle, bool]:
    from cerebrum.spec.loader import load_bundle, load_bundle_file

    if scenario.lower().endswith((".yaml", ".yml")) or os.sep in scenario:
        return load_bundle_file(Path(scenario).expanduser(), folder), True
    return load_bundle(scenario, folder), False


def _prompt(typed: str | None, file: BinaryIO | None) -> str:
    from cerebrum.spec.files import decode

    if (typed is None) == (file is None):
        raise InputError("invalid_input", "Give the prompt once: as an argument or --prompt-file.")
    if typed is not None and typed != "-":
        return typed
    content = (file or sys.stdin.buffer).read(limits.MAX_PROMPT_BYTES + 1)
    if len(content) > limits.MAX_PROMPT_BYTES:
        message = f"The prompt is over the limit of {limits.MAX_PROMPT_BYTES:,} bytes."
        raise InputError("limit_exceeded", message)
    return storable(decode(content))


def _job_input(
    bundle: Bundle,
    prompt: str,
    inputs: tuple[str, ...],
    compute: str | None,
    tenant: str | None,
    max_cost: float | None,
    **project: Any,
) -> JobInput:
    from cerebrum.payloads.job import JobInput
    from cerebrum.planning import job_inputs, validated
    from cerebrum.spec.json_schemas import coerce_inputs

    pairs: dict[str, str] = {}
    for pair in inputs:
        key, equals, value = pair.partition("=")
        if not (key and equals) or key in pairs:
            raise InputError("invalid_input", f"--input takes K=V, each key once, not '{pair}'.")
        pairs[key] = value
    schema = bundle.scenarios[bundle.root].scenario.inputs
    fields = {
        "prompt": prompt,
        "inputs": job_inputs(schema, coerce_inputs(schema, pairs)),
        "compute": compute,
        "tenant": tenant,
        "budget": {"max_cost_usd": max_cost},
        "project": project_fields(**project),
    }
    return validated(JobInput, fields)


def _report(result: JobResult, detach: bool, as_json: bool) -> None:
    if as_json:
        output.emit(result.model_dump())
    elif detach:
        output.say(result.job_id)
    elif result.output is not None:
        output.say(describing.as_shown(result.output))
    if result.error:
        output.note(f"error ({result.error.code}): {result.error.message}", "red")
    if not detach:
        if branch := describing.branch(result):
            output.note(branch)
        cost = f"{describing.dollars(result.cost_usd)}, {result.tokens:,} tokens"
        output.note(f"{result.status}: {cost}", "red" if result.error else "green")
