"""The activities that prepare a gate with a form or files, and check a form's values."""

import asyncio
from typing import Any

from cerebrum.activities.render import load_scope, prompt_text
from cerebrum.activities.services import Services
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities import gates
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import Fault
from cerebrum.payloads.value import Value
from cerebrum.spec.json_schema.validator import with_defaults
from cerebrum.spec.paths import lookup, parse_path
from cerebrum.spec.templates import renderer
from cerebrum.util.values import preview, strings_in

_MAX_SHOWN_FILES = 10


async def prepare_gate(services: Services, request: gates.PrepareGateRequest) -> gates.PreparedGate:
    assert request.wording is not None
    names = await load_scope(services, request)
    prompt = await prompt_text(services, request.job, request.wording, names)
    prepared = gates.PreparedGate(prompt=await services.blobs.pack(prompt))
    if request.form is not None:
        if request.refused:
            values = (await services.blobs.load(request.refused))["values"]
        else:
            values = await asyncio.to_thread(_propose, request, names)
        prepared.values, prepared.values_ref = await _pack(services, values, request.inline_bytes)
    if search := request.file_search:
        names = search.scope.names(await services.blobs.loader(search.scope.values()))
        files = await asyncio.to_thread(_find_files, search.places, names)
        prepared.files = [JobFile(**file) for file in files[:_MAX_SHOWN_FILES]]
        prepared.more_files = len(files) - len(prepared.files)
    return prepared


async def check_form(services: Services, request: gates.CheckFormRequest) -> gates.CheckedForm:
    # Imported late, because jsonschema adds 5 MB to a worker that checks no schema.
    from cerebrum.spec.json_schema.forms import FormEdit, describe_problems, form_problems

    stored = request.proposed
    proposed = await services.blobs.load(Value(data=stored.values, ref=stored.values_ref))
    edit = FormEdit(request.values, request.unset)
    values = await asyncio.to_thread(edit.applied_to, request.form, proposed)
    if problems := await asyncio.to_thread(form_problems, request.form, values, proposed):
        message = f"The values do not fit the form. {describe_problems(problems)}"
        refusal = Fault(code=ErrorCode.INVALID_FORM_VALUES, message=message)
        return gates.CheckedForm(refusal=refusal, fields=problems)
    inline, ref = await _pack(services, values, request.inline_bytes)
    return gates.CheckedForm(values=inline, values_ref=ref)


def _propose(request: gates.PrepareGateRequest, names: dict[str, Any]) -> dict[str, Any]:
    """Fill the form. Values that break its schema are kept, for the person to correct."""
    values = renderer.render_value(request.defaults, names)
    if not isinstance(values, dict):
        message = f"its `defaults` must give an object of fields, and gave {preview(values)}."
        raise InputError(ErrorCode.TEMPLATE_ERROR, message)
    return with_defaults(request.form, values)


async def _pack(
    services: Services, values: dict[str, Any], inline_bytes: int
) -> tuple[dict[str, Any] | None, str | None]:
    ref = (await services.blobs.pack(values, inline_bytes)).ref
    return None if ref else values, ref


def _find_files(places: list[list[str]], names: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the files named, by id or else by name, in the first place that names any."""
    files: list[dict[str, Any]] = names["files"]
    for paths in places:
        texts = set(strings_in([lookup(names, parse_path(path)) for path in paths]))
        for key in ("id", "name"):
            if found := [file for file in files if file[key] in texts]:
                return found
    return files
