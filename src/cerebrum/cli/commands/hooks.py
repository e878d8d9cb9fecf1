"""`cerebrum hook`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from cerebrum import limits, settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT, config_is_valid, with_client
from cerebrum.cli.preflight import compile_for_tenant, load_scenario
from cerebrum.cli.start_job import max_cost_option, pull_request_option, review_comments_option
from cerebrum.errors import ErrorCode, InputError

if TYPE_CHECKING:
    from cerebrum.jobs.client import JobClient
    from cerebrum.payloads.job import Project
    from cerebrum.stack.control import Stack
    from cerebrum.store.webhooks.hooks import Hook

_MIN_SECRET_CHARS = 8
_DEFAULT_API_URL = "http://127.0.0.1:8080"
_name_argument = click.argument("name", type=TEXT)


@click.group()
def hook() -> None:
    """Let another system start jobs with its own webhooks."""


@hook.command()
@_name_argument
@click.option(
    "--scenario",
    required=True,
    metavar="ID|FILE.yaml",
    help="An id is looked up at each delivery; a file is copied now.",
)
@click.option("--tenant", type=TEXT, default="default", show_default=True, help="Whose jobs.")
@click.option("--prompt", type=TEXT, metavar="TEMPLATE", help="Default: the payload, as JSON.")
@click.option("--session", type=TEXT, metavar="TEMPLATE", help="The job's conversation.")
@click.option(
    "--key",
    type=TEXT,
    metavar="TEMPLATE",
    help="Names a delivery, so that a repeat starts nothing. Default: the sender's id header.",
)
@click.option(
    "--label", "labels", type=TEXT, multiple=True, metavar="K=TEMPLATE", help="Repeatable."
)
@click.option("--when", type=TEXT, metavar="CONDITION", help="Ignore all other deliveries.")
@click.option(
    "--compute",
    type=click.Choice(["free", "cheap", "frontier"]),
    help="How strong a model each job may use. Default: cheap.",
)
@max_cost_option
@click.option("--repo", type=TEXT, metavar="TEMPLATE", help="The URL of the repository to work on.")
@click.option("--ref", type=TEXT, metavar="TEMPLATE", help="Its branch. Default: its HEAD.")
@pull_request_option
@review_comments_option
@click.option(
    "--secret-env", metavar="VARIABLE", help="Use the secret in this variable. Default: a new one."
)
@output.json_option
def create(
    scenario: str,
    tenant: str,
    labels: tuple[str, ...],
    compute: str | None,
    max_cost: float | None,
    repo: str | None,
    ref: str | None,
    pull_request: bool,
    review_comments: bool,
    secret_env: str | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Print a new hook's URL and secret. The templates read `body` and `headers`."""
    from cerebrum.integrations.webhooks.deliveries import check_hook
    from cerebrum.integrations.webhooks.signatures import new_secret
    from cerebrum.jobs.planning import validate_input
    from cerebrum.payloads.job import JobInput, Project
    from cerebrum.stack import control
    from cerebrum.store.blobs import BlobStore
    from cerebrum.store.webhooks.hooks import Hook, HookStore
    from cerebrum.util.pairs import parse_pairs

    config_ok = config_is_valid()
    env = control.effective_env(os.environ, starts_jobs=config_ok)
    bundle, is_file = load_scenario(scenario, settings.scenarios_dir(env))
    templates = parse_pairs("--label", labels)
    # A sample job, so that the settings that all the hook's jobs share are checked now.
    sample: dict[str, Any] = {"prompt": "A delivery.", "labels": dict.fromkeys(templates, "value")}
    shared = {"tenant": tenant, "compute": compute, "budget": {"max_cost_usd": max_cost}}
    project = Project(
        repo=repo,
        ref=ref,
        pull_request=pull_request or None,
        review_comments=review_comments or None,
    )
    if project != Project():
        fields["project"], sample["project"] = project, _sample_project(project)
    job = validate_input(JobInput, sample | shared)
    new = Hook(
        scenario=bundle.root, labels=templates, **job.model_dump(include=set(shared)), **fields
    )
    check_hook(new)
    secret = new_secret() if secret_env is None else _read_secret(secret_env)
    if config_ok:
        if job.project and job.project.repo:
            _check_repo_host(job.project.repo, env)
        compile_for_tenant(bundle, job, env, starts_jobs=True)

    async def work(client: JobClient, _: Stack) -> Stack:
        stack = control.await_api(os.environ)  # First, so that a failure here creates no hook.
        if is_file:
            new.bundle_ref = await BlobStore(client.database).put_bundle(bundle)
        await HookStore(client.database).create(new, secret)
        return stack

    created = _describe(new, _api_url(with_client(work, starts_jobs=config_ok)))
    if not as_json:
        output.note(f"Hook {new.name} runs {new.scenario} for {tenant}. Its secret is shown once.")
    shown = secret if secret_env is None else f"as in {secret_env}"
    text = f"URL     {created['url']}\nSecret  {shown}"
    output.result(as_json, created | {"secret": secret}, text)


@hook.command("list")
@click.option("--tenant", type=TEXT, help="Only this tenant's.")
@output.json_option
def list_hooks(tenant: str | None, as_json: bool) -> None:
    """List the hooks, without their secrets."""
    from cerebrum.store.webhooks.hooks import HookStore

    async def work(client: JobClient, stack: Stack) -> list[dict[str, Any]]:
        hooks = await HookStore(client.database).list_all(tenant)
        api_url = _api_url(stack) if hooks else ""
        return [_describe(each, api_url) for each in hooks]

    rows = with_client(work)
    if as_json:
        output.echo_json(rows)
        return
    output.table(
        ("HOOK", "SCENARIO", "TENANT", "URL"),
        ((row["name"], row["scenario"], row["tenant"], row["url"]) for row in rows),
    )


@hook.command()
@_name_argument
@output.json_option
def delete(name: str, as_json: bool) -> None:
    """Delete a hook. Its URL stops working at once, and its jobs stay."""
    from cerebrum.store.webhooks.hooks import HookStore

    with_client(lambda client, _: HookStore(client.database).delete(name))
    output.result(as_json, {"name": name, "deleted": True}, f"Deleted the hook {name}.")


def _sample_project(project: Project) -> Project | None:
    """Return what can be checked before a delivery: nothing, if `repo` is a template."""
    from cerebrum.workspace.projects import check_no_credentials, check_project

    if project.ref and "{" in project.ref:
        project = project.model_copy(update={"ref": "branch"})
    if project.repo and "{" in project.repo:
        check_no_credentials(project.repo)
        check_project(project.model_copy(update={"repo": "https://example.com/team/app"}))
        return None
    check_project(project)
    return project


def _check_repo_host(repo: str, env: settings.Environment) -> None:
    from cerebrum.jobs.repo_hosts import check_repo
    from cerebrum.llm.config import load_config

    check_repo(repo, load_config(settings.config_dir(env)).controls.repo_hosts)


def _read_secret(variable: str) -> str:
    secret = os.environ.get(variable, "").strip()
    is_usable = secret.isascii() and secret.isprintable()
    if not (is_usable and _MIN_SECRET_CHARS <= len(secret) <= limits.KIB):
        # The argument is not quoted, because it may be the secret itself.
        raise InputError(
            ErrorCode.INVALID_INPUT,
            "--secret-env takes the name of an exported variable, which holds "
            f"{_MIN_SECRET_CHARS} to {limits.KIB:,} printable ASCII characters.",
        )
    return secret


def _api_url(stack: Stack) -> str:
    if url := settings.public_url({**stack.env, **os.environ}) or stack.api_url:
        return url
    output.warn(
        "the API's address is not known here. Run the `api` role, and set CEREBRUM_PUBLIC_URL."
    )
    return _DEFAULT_API_URL


def _describe(row: Hook, api_url: str) -> dict[str, Any]:
    from cerebrum.store.webhooks.hooks import HOOKS_PATH

    fields = row.model_dump(mode="json", exclude={"bundle_ref"})
    return fields | {"url": f"{api_url}{HOOKS_PATH}{row.name}"}
