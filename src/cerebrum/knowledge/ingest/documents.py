"""Listing a folder's documents, and reading each into chunks. Every function here blocks."""

import hashlib
import io
import logging
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.knowledge.ingest import front_matter, html_text
from cerebrum.knowledge.ingest.chunker import Section, split_sections
from cerebrum.payloads.activities.knowledge import FileNote
from cerebrum.store.hub import HubFile
from cerebrum.util.text import decode, storable

_MARKDOWN = (".md", ".markdown", ".mdx")
_HTML = (".html", ".htm", ".xhtml")
_SUFFIXES = (*_MARKDOWN, *_HTML, ".txt", ".text", ".rst", ".pdf")
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "__MACOSX")
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "text_join"])


class UnreadableDocument(Exception):
    pass


@dataclass(frozen=True)
class FolderListing:
    files: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Each path's inode, size and times, which change when the file does."""
    unreadable: list[FileNote] = field(default_factory=list)
    unsupported: list[FileNote] = field(default_factory=list)


def list_folder(folder: str) -> FolderListing:
    result = FolderListing()

    def on_error(error: OSError) -> None:
        if error.filename == folder:
            raise InputError(ErrorCode.INVALID_INPUT, f"Cannot read {folder}: {error.strerror}.")
        result.unreadable.append(file_notice(error.filename, f"{error.strerror}."))

    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _SKIPPED_FOLDERS)
        for name in sorted(name for name in names if name[0] != "."):
            path = f"{parent.rstrip('/')}/{name}"
            try:
                _add_file(result, path)
            except OSError as error:
                on_error(error)
    return result


def file_notice(path: str, reason: str) -> FileNote:
    return FileNote(path=storable(path), reason=storable(reason))


def read(path: str, known_digest: str | None) -> tuple[HubFile, str | None] | None:
    """Return the file and any warning about it, or None if its digest is the known one."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise UnreadableDocument(f"{error.strerror}.") from None
    digest, suffix = hashlib.sha256(content).hexdigest(), Path(path).suffix.lower()
    if digest == known_digest:
        return None
    if suffix in _HTML:
        content = html_text.transcode(content)
    document = front_matter.split(_text(content) if suffix != ".pdf" else "")
    try:
        if suffix == ".pdf":
            sections = [Section(0, "", _pdf_text(content) if content else "")]
        elif suffix in _HTML:
            sections = html_text.sections(document.body)
        elif suffix in _MARKDOWN:
            sections = _markdown_sections(document.body)
        else:
            sections = [Section(0, "", document.body)]
    except UnreadableDocument:
        raise
    except Exception as error:  # a parser can fail in any way on a damaged file
        raise UnreadableDocument(f"It is damaged: {error or type(error).__name__}") from None
    texts = [
        storable(text) for text in split_sections([Section(-1, document.title, ""), *sections])
    ]
    return HubFile(path, digest, document.audience, texts), document.warning


def _add_file(result: FolderListing, path: str) -> None:
    if not path.lower().endswith(_SUFFIXES):
        result.unsupported.append(file_notice(path, "It is not Markdown, text, HTML or PDF."))
        return
    status = Path(path).stat()
    if storable(path) != path:
        result.unreadable.append(file_notice(path, "Its name is not UTF-8."))
    elif not stat.S_ISREG(status.st_mode):
        result.unreadable.append(file_notice(path, "It is not a regular file."))
    elif status.st_size > limits.MAX_HUB_FILE_BYTES:
        limit = limits.MAX_HUB_FILE_BYTES // limits.MIB
        result.unreadable.append(file_notice(path, f"It is over the limit of {limit} MiB."))
    else:
        result.files[path] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _text(content: bytes) -> str:
    text = decode(content).rstrip("\x00\x1a")
    start = text[:8_000]
    if sum(char < "\t" or "\r" < char < "\x1b" for char in start) > max(1, len(start) // 100):
        raise UnreadableDocument("It is not text.")
    return "\n".join(map(str.rstrip, storable(text).split("\n")))


def _markdown_sections(text: str) -> list[Section]:
    lines, tokens = text.split("\n"), _BLOCKS.parse(text)
    sections: list[Section] = []
    depth, title, start = 0, "", 0
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            sections.append(Section(depth, title, "\n".join(lines[start : token.map[0]])))
            depth, title, start = int(token.tag[1]), tokens[index + 1].content, token.map[1]
    return [*sections, Section(depth, title, "\n".join(lines[start:]))]


def _pdf_text(content: bytes) -> str:
    import pypdf  # slow to import, and most hubs have no PDF

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    reader = pypdf.PdfReader(io.BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnreadableDocument("It needs a password.")
    text = "\n\n".join(page.extract_text() for page in reader.pages)
    if not text.strip():
        raise UnreadableDocument("It holds no text. A scan needs OCR first.")
    return text
