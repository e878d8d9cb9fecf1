"""Reading scenario, prompt and config files, within the size limit."""

import codecs
from pathlib import Path
from typing import Any

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.util.text import normalize, storable

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
TOO_LARGE = f"the file is larger than the limit of {limits.MAX_FILE_BYTES // limits.MIB} MiB"


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a name that is too long
        return False


def read_bytes(path: Path, code: str) -> bytes:
    """Read at most one byte past the size limit, so that the caller can detect a larger file."""
    try:
        if not path.is_file():
            reason = "it is not a file" if path.exists() else "there is no such file"
            raise InputError(code, f"Cannot read {path}: {reason}. Check the path.")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, limits.MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise InputError(code, f"Cannot read {path}: {error.strerror}.") from error


def decode_spec_file(content: bytes) -> str:
    """Return the text of a scenario, prompt, config, override or fixture file.

    This rule is part of the file format: checksums and fixtures depend on the text, so it must not
    vary with a detector's guess. Any other file is read by `cerebrum.util.text.decode`.
    """
    for marks, encoding in _MARKS:
        if content.startswith(marks):
            return normalize(content.decode(encoding, "replace"))
    if content[:2].count(0) == 1:  # UTF-16 with no mark
        return normalize(content.decode("utf-16-le" if content[0] else "utf-16-be", "replace"))
    return normalize(content.decode("utf-8", "cerebrum-cp1252"))


def _read_as_cp1252(error: Any) -> tuple[str, int]:
    """Decode invalid UTF-8 bytes as Windows-1252: a file may hold text pasted from Windows."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("cerebrum-cp1252", _read_as_cp1252)


def read_text(path: Path, code: str) -> str:
    content = read_bytes(path, code)
    if len(content) > limits.MAX_FILE_BYTES:
        raise InputError(code, f"Cannot read {path}: {TOO_LARGE}.")
    return storable(decode_spec_file(content))
