"""Reading the new job form's fields into a submission."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from cerebrum.api import admission
from cerebrum.api.backend import Backend
from cerebrum.api.pages.field_errors import FieldErrors, project_error
from cerebrum.api.pages.input_fields import LIMIT_LABELS, read_inputs, read_labels, read_limits
from cerebrum.api.pages.uploads import UploadForm
from cerebrum.errors import InputError
from cerebrum.jobs.repo_hosts import check_repo
from cerebrum.jobs.submit import Submission
from cerebrum.payloads.job import Project
from cerebrum.spec.brain import BRAIN
from cerebrum.workspace.projects import check_project

FIELD_LABELS = {
    "prompt": "Prompt",
    "files": "Files",
    "scenario": "Scenario",
    "compute": "Compute",
    "session": "Session key",
    "labels": "Labels",
    "project.name": "Project name",
    "project.scaffold": "Scaffold",
    "project.repo": "Repository",
    "project.ref": "Branch, tag or commit",
    **LIMIT_LABELS,
}
_PROJECT_FIELDS = ("name", "repo", "ref", "scaffold")
_PROJECT_FLAGS = ("deploy", "pull_request")


async def read_submission(backend: Backend, tenant: str, posted: UploadForm) -> Submission:
    """Return the job that the form asks for, or raise `FieldErrors` with every wrong field."""
    form, errors = posted.fields, list[FieldErrors]()
    fields: dict[str, Any] = {
        "scenario": form.get("scenario") or None,
        "prompt": form.get("prompt", ""),
        "compute": form.get("compute"),
        "session": form.get("session", "").strip() or None,
        "files": [file.id for file in posted.files],
    }

    @contextmanager
    def reading(name: str) -> Iterator[None]:
        try:
            yield
        except FieldErrors as error:
            errors.append(error)
        except InputError as error:
            errors.append(FieldErrors({name: error.message}, error.code))

    if posted.refusals:
        errors.append(FieldErrors({"files": " ".join(posted.refusals)}))
    with reading("scenario"):
        if fields["scenario"] not in (None, BRAIN):
            scenario = await admission.load_tenant_scenario(backend, tenant, fields["scenario"])
            fields["inputs"] = await asyncio.to_thread(read_inputs, scenario.inputs, form)
        elif not fields["prompt"].strip():
            raise FieldErrors({"prompt": "Write a prompt, or choose a scenario."})
    with reading("max_cost_usd"):
        fields["budget"] = read_limits(form)
    with reading("labels"):
        fields["labels"] = read_labels(form.get("labels", "").split("\n"))
    with reading("project.name"):
        fields["project"] = _read_project(backend, form)
    try:
        job = Submission.model_validate(fields)
    except ValidationError as error:
        errors.append(FieldErrors({str(e["loc"][0]): f"{e['msg']}." for e in error.errors()}))
    if errors:
        raise FieldErrors({k: v for e in errors for k, v in e.by_field.items()}, errors[0].code)
    return job


def _read_project(backend: Backend, form: Mapping[str, str]) -> Project | None:
    texts = {name: form.get(f"project.{name}", "").strip() or None for name in _PROJECT_FIELDS}
    flags = {name: bool(form.get(f"project.{name}")) or None for name in _PROJECT_FLAGS}
    project = Project.model_validate(texts | flags)
    try:
        if project.repo:
            check_repo(project.repo, backend.controls().repo_hosts)
        check_project(project)
    except InputError as error:
        raise project_error(error, FIELD_LABELS) from None
    return None if project == Project() else project
