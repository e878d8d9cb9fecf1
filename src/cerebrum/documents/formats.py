"""Tells a file's format from its content, and refuses one that is broken, locked or too large."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Literal

from cerebrum import limits
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.util.text import clip, decode, storable

FileFormat = Literal["pdf", "docx", "xlsx", "picture", "other"]

MAX_UNPACKED_BYTES = 1024 * limits.MIB
# Real sheets shrink about 10 times, and a run of one byte about 1,000 times.
_MAX_RATIO = 200
_ALWAYS_UNPACKED_BYTES = 16 * limits.MIB

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_PICTURE_BRANDS = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")


def detect_format(name: str, content: bytes) -> FileFormat:
    """Return the format by content, since people rename files. Text is `other`."""
    suffix = PurePath(name).suffix.lower()
    if content.lstrip().startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in content[:1024]):
        return "pdf"
    if content.startswith(b"PK\x03\x04"):
        return _zip_format(name, content)
    if content.startswith(_COMPOUND_FILE):
        if _ENCRYPTED_STREAM in content:
            raise locked_error(name)
        message = f"{name} is in an old Office format, such as .doc or .xls."
        raise InputError(ErrorCode.UNSUPPORTED_FILE, f"{message} Save it as .docx or .xlsx.")
    if content.startswith(_PICTURES) or (content[8:12] in _PICTURE_BRANDS and b"\0" in content):
        return "picture"
    if suffix in (".pdf", ".docx", ".xlsx", ".xlsm"):
        why = f"it is not a {suffix} file" if content else "it is empty"
        raise _damaged_error(name, why)
    return "other"


def plain_text(content: bytes) -> str | None:
    """Return a text file's text, without spaces at line ends, or None if it is binary."""
    text = decode(content).rstrip("\x00\x1a")
    return None if is_binary(text) else "\n".join(map(str.rstrip, storable(text).split("\n")))


def is_binary(text: str) -> bool:
    start = text[:8_000]
    return sum(char < "\t" or "\r" < char < "\x1b" for char in start) > max(1, len(start) // 100)


def locked_error(name: str) -> InputError:
    message = f"{name} is locked with a password. Save a copy without one."
    return InputError(ErrorCode.UNREADABLE_FILE, message)


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turn any exception of a parser into an InputError which says that the file is damaged."""
    try:
        yield
    except CerebrumError:
        raise
    except Exception as error:
        raise _damaged_error(name, str(error) or type(error).__name__) from None


def _damaged_error(name: str, why: str) -> InputError:
    message = f"{name} is damaged: {clip(why, 200).rstrip('.')}. Save or download it again."
    return InputError(ErrorCode.UNREADABLE_FILE, message)


def _zip_format(name: str, content: bytes) -> FileFormat:
    with refusing_damage(name), zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise locked_error(name)
    # zipfile never unpacks more than a member's declared size.
    unpacked = sum(member.file_size for member in members)
    limit = min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, _MAX_RATIO * len(content)))
    if unpacked > limit:
        raise InputError(
            ErrorCode.LIMIT_EXCEEDED,
            f"{name} unpacks to {unpacked // limits.MIB:,} MiB, over the limit of "
            f"{limit // limits.MIB:,} MiB for a file of its size.",
        )
    paths = [member.filename for member in members]
    if any(path.startswith("word/document") for path in paths):
        return "docx"
    if "xl/workbook.xml" in paths:
        return "xlsx"
    message = f"{name} is an archive, or an office file of another kind."
    raise InputError(ErrorCode.UNSUPPORTED_FILE, f"{message} Save it as .docx, .xlsx or .pdf.")
