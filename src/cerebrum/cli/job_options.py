"""A job's input, from what was typed and the files that were named."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

from cerebrum import limits
from cerebrum.cli.workspaces import project_fields
from cerebrum.errors import InputError
from cerebrum.text import storable

if TYPE_CHECKING:
    from cerebrum.payloads.job import JobInput
    from cerebrum.spec.bundle import Bundle

_EXAMPLE = 'Write one object, such as {"items": ["a", "b"]}.'


def job_input(
    bundle: Bundle,
    *,
    prompt: str | None,
    prompt_file: BinaryIO | None,
    inputs: tuple[str, ...],
    inputs_file: BinaryIO | None,
    compute: str | None,
    tenant: str | None,
    max_cost: float | None,
    **project: Any,
) -> JobInput:
    from cerebrum.payloads.job import JobInput
    from cerebrum.planning import job_inputs, validated
    from cerebrum.spec.json_schemas import coerce_inputs

    if inputs_file and prompt is None and prompt_file is None:
        prompt = ""  # A batch may be all inputs.
    text = _prompt(prompt, prompt_file)
    schema = bundle.scenarios[bundle.root].scenario.inputs
    filed = _filed_inputs(inputs_file) if inputs_file else {}
    fields = {
        "prompt": text,
        "inputs": job_inputs(schema, filed | coerce_inputs(schema, _pairs(inputs))),
        "compute": compute,
        "tenant": tenant,
        "budget": {"max_cost_usd": max_cost},
        "project": project_fields(**project),
    }
    return validated(JobInput, fields)


def _prompt(typed: str | None, file: BinaryIO | None) -> str:
    if (typed is None) == (file is None):
        fault = "There is no prompt. Give it" if file is None else "Give the prompt once:"
        raise InputError("invalid_input", f"{fault} as an argument, or with --prompt-file.")
    if typed is not None and typed != "-":
        return typed
    return storable(_read(file or sys.stdin.buffer, "The prompt", limits.MAX_PROMPT_BYTES))


def _pairs(typed: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in typed:
        key, equals, value = pair.partition("=")
        if not (key and equals) or key in pairs:
            raise InputError("invalid_input", f"--input takes K=V, each key once, not '{pair}'.")
        pairs[key] = value
    return pairs


def _filed_inputs(file: BinaryIO) -> dict[str, Any]:
    from cerebrum.values import clean

    name = getattr(file, "name", "-")
    text = _read(file, name, limits.MAX_VALUE_BYTES)
    try:
        found = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        message = f"{name}:{error.lineno}: not JSON ({error.msg}). {_EXAMPLE}"
        raise InputError("invalid_input", message) from None
    except (ValueError, RecursionError):
        message = f"{name} is nested too deeply, or has a number that is too long."
        raise InputError("invalid_input", message) from None
    if not isinstance(found, dict):
        raise InputError("invalid_input", f"{name} does not name its inputs. {_EXAMPLE}")
    return dict(clean(found))


def _read(file: BinaryIO, name: str, limit: int) -> str:
    from cerebrum.spec.files import decode

    content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError("limit_exceeded", f"{name} is over the limit of {limit:,} bytes.")
    return decode(content)
