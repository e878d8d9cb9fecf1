"""Reading text files as editors really save them."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from pathlib import Path

from cerebrum import limits
from cerebrum.errors import InputError
from cerebrum.text import storable

_NOT_UTF8 = re.compile("[\udc80-\udcff]+")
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
    """The file's bytes, cut one past the size limit so that the caller can refuse it."""
    try:
        if not path.is_file():
            reason = "it is not a file" if path.exists() else "there is no such file"
            raise InputError(code, f"Cannot read {path}: {reason}. Check the path.")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, limits.MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise InputError(code, f"Cannot read {path}: {error.strerror}.") from error


def decode(content: bytes) -> str:
    """Text with LF line ends and no byte order mark."""
    text = _decoded(content).lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, code: str) -> str:
    content = read_bytes(path, code)
    if len(content) > limits.MAX_FILE_BYTES:
        raise InputError(code, f"Cannot read {path}: {TOO_LARGE}.")
    return storable(decode(content))


def _decoded(content: bytes) -> str:
    for marks, encoding in _MARKS:
        if content.startswith(marks):
            return content.decode(encoding, "replace")
    if content[:2].count(0) == 1:  # UTF-16 with no mark
        return content.decode("utf-16-le" if content[0] else "utf-16-be", "replace")
    with suppress(UnicodeDecodeError):
        return content.decode()
    # Byte by byte, as a UTF-8 file may hold a few characters pasted from Windows.
    return _NOT_UTF8.sub(
        lambda found: found[0].encode(errors="surrogateescape").decode("cp1252", "replace"),
        content.decode(errors="surrogateescape"),
    )
