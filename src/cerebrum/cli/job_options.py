"""Building a job's input, or a gate's decision, from a command's options and files."""

from __future__ import annotations

import getpass
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from cerebrum import limits
from cerebrum.cli import output
from cerebrum.cli.input_files import check_length, read_limited
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.media_types import UNKNOWN_BINARY, binary_media_type
from cerebrum.util.pairs import parse_pairs
from cerebrum.util.text import decode, storable
from cerebrum.workspace import projects

if TYPE_CHECKING:
    from cerebrum.payloads.job import GateDecision, JobInput
    from cerebrum.spec.bundle import Bundle

_EXAMPLE = 'Write one object, such as {"items": ["a", "b"]}.'


def build_job_input(
    bundle: Bundle,
    *,
    prompt: str | None,
    prompt_file: BinaryIO | None,
    inputs: tuple[str, ...],
    inputs_file: BinaryIO | None,
    compute: str | None,
    tenant: str | None,
    max_cost: float | None,
    files: Sequence[Path] = (),
    session: str | None = None,
    labels: tuple[str, ...] = (),
    **project: Any,
) -> JobInput:
    """Build a job's input. Its `files` are only counted, until `with_files_added` stores them."""
    from cerebrum.jobs.planning import resolve_inputs, validate_input
    from cerebrum.payloads.job import JobInput
    from cerebrum.spec.json_schema.validator import coerce_inputs

    has_other_input = inputs_file or files or project.get("review_comments")
    if has_other_input and prompt is None and prompt_file is None:
        prompt = ""
    text = _read_prompt(prompt, prompt_file)
    schema = bundle.scenarios[bundle.root].scenario.inputs
    from_file = _read_inputs_file(inputs_file) if inputs_file else {}
    pairs = parse_pairs("--input", inputs)
    fields = {
        "prompt": text,
        "inputs": resolve_inputs(schema, from_file | coerce_inputs(schema, pairs)),
        "compute": compute,
        "tenant": tenant,
        "budget": {"max_cost_usd": max_cost},
        "project": project_fields(**project),
        "files": [str(number) for number in range(len(files))],
        "session": session,
        "labels": parse_pairs("--label", labels),
    }
    return validate_input(JobInput, fields)


def _read_prompt(argument: str | None, file: BinaryIO | None) -> str:
    from cerebrum.spec import files

    if (argument is None) == (file is None):
        problem = "There is no prompt. Give it" if file is None else "Give the prompt once:"
        raise InputError(
            ErrorCode.INVALID_INPUT, f"{problem} as an argument, or with --prompt-file."
        )
    if argument is not None and argument != "-":
        return argument
    content = (file or sys.stdin.buffer).read(limits.MAX_PROMPT_BYTES + 1)
    # A prompt must keep the text that version 0.1.0 read.
    text = storable(files.decode_spec_file(content))
    media_type = binary_media_type(content)
    # Text with many control characters, such as a log with colours, still decodes whole.
    if media_type and (media_type != UNKNOWN_BINARY or "\ufffd" in text):
        raise InputError(
            ErrorCode.INVALID_INPUT,
            f"The prompt is not text: it is a file of the type {media_type}. Give it to the job "
            "with --file PATH, and show it to a model with `attach: files` on a level.",
        )
    check_length(content, "The prompt", limits.MAX_PROMPT_BYTES)
    return text


def _read_inputs_file(file: BinaryIO) -> dict[str, Any]:
    from cerebrum.util.values import clean

    name = getattr(file, "name", "-")
    text = decode(read_limited(file, name, limits.MAX_VALUE_BYTES))
    try:
        data = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        message = f"{name}:{error.lineno}: not JSON ({error.msg}). {_EXAMPLE}"
        raise InputError(ErrorCode.INVALID_INPUT, message) from None
    except (ValueError, RecursionError):
        message = f"{name} is nested too deeply, or has a number that is too long."
        raise InputError(ErrorCode.INVALID_INPUT, message) from None
    if not isinstance(data, dict):
        raise InputError(ErrorCode.INVALID_INPUT, f"{name} does not name its inputs. {_EXAMPLE}")
    return dict(clean(data))


def build_decision(choice: str, **fields: str | None) -> GateDecision:
    """Build a decision by the current user, unless `by` names someone else."""
    from pydantic import ValidationError

    from cerebrum.payloads.job import GateDecision

    by = fields.get("by") or current_user()
    try:
        return GateDecision.model_validate(fields | {"decision": choice, "by": by})
    except ValidationError as error:
        from cerebrum.spec.input_errors import describe_errors

        raise InputError(
            ErrorCode.MALFORMED_DECISION, describe_errors(error, GateDecision)
        ) from None


def current_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def project_fields(
    repo: str | None = None,
    ref: str | None = None,
    project: str | None = None,
    scaffold: str | None = None,
    **flags: bool,
) -> dict[str, Any] | None:
    """Return a job's `project` from a command's options, or None if there are none."""
    projects.check_no_credentials(repo or "")
    if repo and not repo.startswith("-") and projects.is_local(repo):
        repo = _resolve_local_repo(repo, warn=ref is None)
    fields = {"name": project, "repo": repo, "ref": ref, "scaffold": scaffold}
    present = {name: value for name, value in fields.items() if value is not None}
    return present | {name: True for name, is_set in flags.items() if is_set} or None


def _resolve_local_repo(repo: str, warn: bool) -> str:
    path = os.path.realpath(os.path.expanduser(repo))  # noqa: PTH111 (Path raises for an unknown user)
    # A worker on another machine may have a folder that this one lacks.
    if not os.path.exists(path) and not os.environ.get("TEMPORAL_ADDRESS"):  # noqa: PTH110
        raise projects.invalid(f"There is no {repo}. Check --repo.")
    if warn and _has_uncommitted_changes(path):
        output.warn(f"{path} has uncommitted changes. The job will not see them.")
    return path


def _has_uncommitted_changes(path: str) -> bool:
    """Whether the checkout is dirty. Its index is not refreshed, and no monitor or filter runs."""

    def git(*args: str) -> list[str]:
        command = ["git", "-C", path, "--no-optional-locks", "-c", "core.fsmonitor=false", *args]
        process = subprocess.run(command, capture_output=True, timeout=10, check=False)
        return os.fsdecode(process.stdout).splitlines()

    with suppress(OSError, subprocess.TimeoutExpired):
        filters = git("config", "--name-only", "--get-regexp", r"^filter\.")
        disabled = [word for name in filters for word in ("-c", f"{name}=")]
        return bool(git(*disabled, "status", "--porcelain", "--ignore-submodules"))
    return False
