"""The activity that finds and measures the files that a level attaches."""

from collections import defaultdict
from typing import Any

from cerebrum import limits
from cerebrum.activities.services import Services
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities import core
from cerebrum.payloads.files import JobFile
from cerebrum.policy import lookups
from cerebrum.spec.paths import MISSING
from cerebrum.spec.problems import quoted
from cerebrum.util.values import preview


async def measure_files(services: Services, request: core.AttachRequest) -> core.AttachResult:
    names = request.scope.names(await services.blobs.loader(request.scope.values()))
    keys = _keys(request.path, lookups.read(request.path, names))
    parts, text_bytes = [], 0
    for file in await _own_files(services, request, keys):
        parts.append(await services.attachments.describe(request.job.tenant, file))
        text_bytes += parts[-1].measurements.text_bytes
        if text_bytes > limits.MAX_PROMPT_BYTES:
            message = f"its files have over {limits.MAX_PROMPT_BYTES:,} bytes of text"
            raise InputError(ErrorCode.LIMIT_EXCEEDED, f"{message}, the limit for a prompt.")
    return core.AttachResult(files=parts)


def _keys(path: str, value: Any) -> list[str]:
    """Return the id or the name of each file. No other field of the value is trusted."""
    if value is MISSING:
        raise InputError(ErrorCode.INVALID_INPUT, f"`attach` is `{path}`, which has no value.")
    entries = value if isinstance(value, list) else [value]
    if len(entries) > limits.MAX_ATTACHED_FILES:
        raise InputError(
            ErrorCode.LIMIT_EXCEEDED,
            f"it attaches {len(entries):,} files, and the limit is {limits.MAX_ATTACHED_FILES:,}. "
            "Attach one `item` of a for_each.",
        )
    keys = []
    for entry in entries:
        key = entry.get("id") if isinstance(entry, dict) else entry
        if not isinstance(key, str):
            message = f"`attach` needs a file or a list of files, and `{path}` holds"
            raise InputError(ErrorCode.INVALID_INPUT, f"{message} {preview(entry)}.")
        keys.append(key)
    return keys


async def _own_files(
    services: Services, request: core.AttachRequest, keys: list[str]
) -> list[JobFile]:
    by_key: dict[str, set[JobFile]] = defaultdict(set)
    for file in await services.files.of_job(request.job.owner_id, keys):
        by_key[file.id].add(file)
        by_key[file.name].add(file)
    for key in keys:
        if len(by_key[key]) != 1:
            which = "several of this job's files" if by_key[key] else "none of this job's files"
            message = f"`attach` is `{request.path}`, and {quoted(key)} names {which}."
            raise InputError(ErrorCode.UNKNOWN_FILE, message)
    return list(dict.fromkeys(file for key in keys for file in by_key[key]))
