"""Reading the JSON Lines that `--file` takes."""

from __future__ import annotations

import json
from typing import Any, BinaryIO

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.text import storable

_EXAMPLE = 'Write one object on each line, such as {"text": "..."}.'


def read_texts(file: BinaryIO) -> list[str]:
    return [record["text"] for _, record in read_records(file)]


def read_records(file: BinaryIO) -> list[tuple[str, dict[str, Any]]]:
    """Each line that is not blank, after its place. Each has a `text`."""
    from cerebrum.spec.files import decode

    name, content = getattr(file, "name", "-"), file.read(limits.MAX_VALUE_BYTES + 1)
    if len(content) > limits.MAX_VALUE_BYTES:
        message = f"{name} is over the limit of {limits.MAX_VALUE_BYTES:,} bytes."
        raise InputError("limit_exceeded", message)
    records = []
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    for number, line in enumerate(decode(content).split("\n"), 1):
        if not (line := line.strip().strip("\ufeff\x1a")):
            continue
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            raise InputError("invalid_input", f"{name}:{number}: not JSON. {_EXAMPLE}") from None
        if not isinstance(record, dict) or not isinstance(record.get("text"), str):
            raise InputError("invalid_input", f"{name}:{number}: there is no text. {_EXAMPLE}")
        records.append((f"{name}:{number}", record | {"text": storable(record["text"])}))
    return records
