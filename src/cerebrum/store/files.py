"""The files that jobs are given. Each belongs to a tenant."""

import asyncio
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import LiteralString

from cerebrum import limits
from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.files import JobFile
from cerebrum.spec.problems import quoted
from cerebrum.store.database import Repository
from cerebrum.util.media_types import media_type_of
from cerebrum.util.text import printable, storable

_DEFAULT_NAME = "file"
_MAX_NAME_CHARS = 255
_MAX_SUFFIX_CHARS = 16
# Postgres sends bytes as hex, and the driver decodes each reply on the event loop.
_READ_BYTES = limits.MIB
# Each side has an index, so that the children of a fan-out do not each read all of the job's files.
_MATCHES_KEYS: LiteralString = """(f.name = ANY(%(keys)s) OR (
    f.id = ANY(%(keys)s) AND f.tenant = (SELECT tenant FROM jobs WHERE job_id = %(job)s)))"""


class FileStore(Repository):
    async def add(
        self, tenant: str, name: str, content: bytes, media_type_hint: str | None = None
    ) -> JobFile:
        """Store a file. Adding the same name and content again returns the same file."""
        name = clean_name(name)
        check_file_size(name, len(content))
        file, sha256 = await asyncio.to_thread(_describe, name, content, media_type_hint)
        rows = await self._database.rows(
            """WITH locked AS (SELECT add_holds(NULL, ARRAY[%(id)s::text])),
               stored AS (
                   INSERT INTO file_contents SELECT %(sha256)s::text, %(content)b FROM locked
                   ON CONFLICT DO NOTHING
               )
               INSERT INTO files (tenant, id, name, media_type, bytes, sha256, is_given)
               SELECT %(tenant)s, %(id)s, %(name)s, %(media_type)s, %(bytes)s, %(sha256)s, false
               FROM locked
               ON CONFLICT (tenant, id) DO UPDATE SET added_at = now(), is_given = false
               RETURNING *""",
            dict(file) | {"tenant": tenant, "sha256": sha256, "content": content},
        )
        return JobFile(**rows[0])

    async def get(self, tenant: str, ids: Sequence[str]) -> list[JobFile]:
        """Return the tenant's files with these ids, in the same order."""
        if not ids:
            return []
        sql = "SELECT * FROM files WHERE tenant = %s AND id = ANY(%s)"
        found = {r["id"]: JobFile(**r) for r in await self._database.rows(sql, [tenant, list(ids)])}
        for file_id in ids:
            if file_id not in found:
                raise _unknown_file(file_id)
        return [found[file_id] for file_id in ids]

    async def read(self, tenant: str, file_id: str) -> bytes:
        pieces: list[bytes] = []
        while not pieces or len(pieces[-1]) == _READ_BYTES:
            piece = await self._database.value(
                """SELECT substring(content FROM %s::integer FOR %s::integer)
                   FROM files JOIN file_contents USING (sha256) WHERE tenant = %s AND id = %s""",
                [len(pieces) * _READ_BYTES + 1, _READ_BYTES, tenant, file_id],
            )
            if piece is None:
                raise _unknown_file(file_id)
            pieces.append(piece)
        return pieces[0] if len(pieces) == 1 else await asyncio.to_thread(b"".join, pieces)

    async def give_to_job(self, job_id: str, tenant: str, ids: Sequence[str]) -> None:
        """Record the job's files. Unknown ids are skipped, since a refused job may name some."""
        if not ids:
            return
        await self._database.rows(
            """WITH marked AS (
                   UPDATE files SET is_given = true
                   WHERE tenant = %(tenant)s AND id = ANY(%(ids)s) AND NOT is_given
               )
               INSERT INTO job_files SELECT %(job)s, position, %(tenant)s, id
               FROM unnest(%(ids)s::text[]) WITH ORDINALITY AS given (id, position)
               WHERE EXISTS (SELECT FROM files WHERE (tenant, id) = (%(tenant)s, given.id))
               ON CONFLICT DO NOTHING""",
            {"job": job_id, "tenant": tenant, "ids": list(ids)},
        )

    async def of_job(self, job_id: str, matching: Sequence[str] | None = None) -> list[JobFile]:
        """Return a job's files, or those whose id or name is in `matching`.

        A sub-job has the files of its root, or in an experiment those of its trial.
        """
        # Names are stored composed, and macOS may spell one decomposed.
        keys = [unicodedata.normalize("NFC", key) for key in matching or ()]
        rows = await self._database.rows(
            f"""SELECT f.* FROM job_files j JOIN files f ON (f.tenant, f.id) = (j.tenant, j.file_id)
                WHERE job_id = (SELECT coalesce(trial_id, root_id) FROM jobs WHERE job_id = %(job)s)
                    AND {"true" if matching is None else _MATCHES_KEYS}
                ORDER BY position""",
            {"job": job_id, "keys": keys},
        )
        return [JobFile(**row) for row in rows]


def clean_name(name: str) -> str:
    """Return the last part of a path, as one line of printable text that keeps its extension."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", storable(name)))[-1]
    name = "".join(c if printable(c) == c and c not in "\t\n" else "_" for c in last).strip()
    if len(name) > _MAX_NAME_CHARS:
        suffix = PurePosixPath(name).suffix[:_MAX_SUFFIX_CHARS]
        name = name[: _MAX_NAME_CHARS - len(suffix)] + suffix
    return name if name.strip(".") else _DEFAULT_NAME


def check_file_size(name: str, size: int) -> None:
    if size > limits.MAX_JOB_FILE_BYTES:
        limit = f"{limits.MAX_JOB_FILE_BYTES // limits.MIB} MiB"
        message = f"'{name}' is over the limit of {limit} for a file. Split it, or shrink it."
        raise InputError(ErrorCode.LIMIT_EXCEEDED, message)


def _describe(name: str, content: bytes, hint: str | None) -> tuple[JobFile, str]:
    """Return the file and its content's SHA-256."""
    sha256 = hashlib.sha256(content).hexdigest()
    file = JobFile(
        id="file_" + hashlib.sha256(f"{sha256}/{name}".encode()).hexdigest()[:32],
        name=name,
        media_type=media_type_of(name, content, hint),
        bytes=len(content),
    )
    return file, sha256


def _unknown_file(file_id: str) -> InputError:
    message = f"There is no file with the id {quoted(file_id)}. Add it with `cerebrum files add`."
    return InputError(ErrorCode.UNKNOWN_FILE, message)
