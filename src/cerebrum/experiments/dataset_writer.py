"""Writes a data set's rows as a file that `read_dataset` reads back."""

import json
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.datasets import cell_value
from cerebrum.payloads.experiments import DataRow
from cerebrum.util.values import as_text

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx")


def check_dataset_name(name: str) -> None:
    if PurePath(name).suffix.lower() not in _SUFFIXES:
        message = f"{name} does not end in .jsonl, .json, .csv, .tsv or .xlsx."
        raise InputError(ErrorCode.UNSUPPORTED_FILE, message)


def dataset_bytes(name: str, rows: Sequence[DataRow]) -> bytes:
    """Return the file, in the format that its name ends with."""
    check_dataset_name(name)
    unused = {key for key in ("inputs", "files") if not any(getattr(row, key) for row in rows)}
    records = [row.model_dump(exclude=unused) for row in rows]
    match PurePath(name).suffix.lower():
        case ".jsonl" | ".ndjson":
            return "".join(f"{as_text(record)}\n" for record in records).encode()
        case ".json":
            return f"{json.dumps(records, indent=2, ensure_ascii=False)}\n".encode()
    from cerebrum.documents.tables.writer import table_bytes

    return table_bytes(name, [{key: _cell(key, v) for key, v in each.items()} for each in records])


def _cell(key: str, value: Any) -> Any:
    if key == "expected" and isinstance(value, str) and cell_value(value) != value:
        return json.dumps(value, ensure_ascii=False)
    return None if key in ("inputs", "files") and not value else value
