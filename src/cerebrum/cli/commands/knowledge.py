"""The `cerebrum knowledge` commands."""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, TypeVar

import click

from cerebrum import limits, settings
from cerebrum.cli import output
from cerebrum.cli.connection import TEXT
from cerebrum.cli.input_files import read_texts
from cerebrum.errors import ErrorCode, InputError
from cerebrum.util.text import clip, storable

if TYPE_CHECKING:
    from cerebrum.knowledge.client import KnowledgeClient, QueryResult
    from cerebrum.payloads.knowledge import RetrievalFailure
    from cerebrum.store.knowledge import Note

T = TypeVar("T")

_PROGRESS_EVERY_S = 1
_PREVIEW_CHARS = 300


@click.group()
def knowledge() -> None:
    """Manage the knowledge hub, and tenants' rules and facts."""


@knowledge.command()
@click.argument("folder", metavar="DIR")
@click.option("--tenant", type=TEXT, help="The only tenant that retrieves it. Default: shared.")
@output.json_option
def ingest(folder: str, tenant: str | None, as_json: bool) -> None:
    """Read a folder's Markdown, text, HTML and PDF files. Only what changed is embedded."""
    path = _resolve_folder(folder)
    _check_tenant(tenant)
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        raise InputError(ErrorCode.INVALID_INPUT, f"{folder} is not a folder. Check the path.")
    report = _with_client(lambda client: client.ingest(path, _progress(), tenant))
    for notice in report.skipped:
        output.note(f"skipped {notice.path}: {notice.reason}", "yellow")
    for notice in report.warnings:
        output.warn(f"{notice.path}: {notice.reason}")
    if as_json:
        output.echo_json({"folder": path, "tenant": tenant, **report.model_dump()})
    else:
        output.echo(
            f"{_describe(path, tenant)}: {report.files:,} files, {report.chunks:,} chunks. "
            f"Files new or changed: {report.changed:,}, "
            f"removed: {report.removed:,}, skipped: {len(report.skipped):,}, "
            f"with warnings: {len(report.warnings):,}. Chunks embedded: {report.embedded:,}."
        )


@knowledge.command()
@click.argument("text", type=TEXT, required=False)
@click.option("--file", type=click.File("rb"), help="JSON Lines, each with a `text` to search for.")
@click.option("--tenant", type=TEXT, default="default", help="Whose own knowledge to include.")
@click.option("--limit", type=click.IntRange(1, 50), default=10, metavar="N", help="Default: 10.")
@click.option("--relevant", is_flag=True, help="Only what a job with this prompt would retrieve.")
@output.json_option
def search(
    text: str | None, file: BinaryIO | None, tenant: str, limit: int, relevant: bool, as_json: bool
) -> None:
    """Show the best passages, relevant or not. Exits 1 if the retrieval was degraded."""
    if (text is None) == (file is None):
        raise InputError(
            ErrorCode.INVALID_INPUT, "Give what to search for once: as TEXT or with --file."
        )
    texts = read_texts(file) if file else [text or ""]

    async def work(client: KnowledgeClient) -> list[RetrievalFailure]:
        failures: dict[str, RetrievalFailure] = {}
        queries = iter(texts)
        async for answer in client.search(texts, tenant, limit, relevant=relevant):
            _print_answer(next(queries) if file else None, answer, as_json)
            failures |= {failure.label: failure for failure in answer.failures}
        return list(failures.values())

    failures = _with_client(work)
    for failure in failures:
        output.note(f"error ({failure.label}): {failure.message}", "red")
    sys.exit(bool(failures))


@knowledge.command()
@click.option("--tenant", type=TEXT, help="Only this tenant's own, and the shared ones.")
@output.json_option
def folders(tenant: str | None, as_json: bool) -> None:
    """List the folders in the hub."""
    rows = [
        asdict(folder) | {"ingested_at": folder.ingested_at and folder.ingested_at.isoformat()}
        for folder in _with_client(lambda client: client.hub.folders(tenant))
    ]
    if as_json:
        output.echo_json(rows)
    else:
        cells = (
            (
                *list(row.values())[:3],
                (row["ingested_at"] or "never")[:19],
                row["tenant"] or "(shared)",
            )
            for row in rows
        )
        output.table(("FOLDER", "FILES", "CHUNKS", "INGESTED", "TENANT"), cells)


@knowledge.command()
@click.argument("folder", metavar="DIR")
@click.option("--tenant", type=TEXT, help="The tenant that it was ingested for. Default: shared.")
@output.json_option
def forget(folder: str, tenant: str | None, as_json: bool) -> None:
    """Take a folder out of the hub. Its files stay on disk."""
    from cerebrum.stack import control

    path = _resolve_folder(folder)
    _check_tenant(tenant)
    name = _describe(path, tenant)

    async def work(client: KnowledgeClient) -> None:
        stack = control.running(os.environ)
        if stack and not tenant and str(settings.knowledge_dir(stack.env)) == path:
            advice = "Run `CEREBRUM_KNOWLEDGE_DIR= cerebrum up` first."
            raise InputError(ErrorCode.INVALID_INPUT, f"The stack is following {path}. {advice}")
        if not await client.forget(path, tenant):
            advice = "See `cerebrum knowledge folders`, which also shows whose each is."
            raise InputError(ErrorCode.NOT_FOUND, f"{name} is not in the hub. {advice}")
        _warn_not_indexed(await client.sync("hub"))

    _with_client(work)
    output.result(as_json, {"folder": path, "tenant": tenant}, f"Forgot {name}.")


@knowledge.command()
@output.json_option
def reembed(as_json: bool) -> None:
    """Embed everything again with the configured embedder, and rebuild Qdrant from Postgres."""
    count = _with_client(lambda client: client.reembed(_progress()))
    output.result(
        as_json, {"embedded": count}, f"Embedded {count:,} entries again. Qdrant is up to date."
    )


def _add_note_commands(collection: Literal["rules", "facts"], noun: str, purpose: str) -> None:
    @knowledge.command(f"add-{noun}", help=f"Add a {noun}, {purpose}.")
    @click.argument("text", type=TEXT)
    @click.option("--tenant", type=TEXT, default="default", show_default=True, help="Whose it is.")
    @output.json_option
    def add(text: str, tenant: str, as_json: bool) -> None:
        _check_length(f"A {noun}", text.strip(), limits.MAX_NOTE_CHARS)
        _check_length("A tenant", tenant, limits.MAX_NAME_CHARS)

        async def work(client: KnowledgeClient) -> Note:
            note = await client.knowledge.add_note(collection, tenant, text.strip())
            _warn_not_indexed(await client.sync(collection))
            return note

        note = _with_client(work)
        output.result(as_json, _note_json(note), f"Added {noun} {note.id} for the tenant {tenant}.")

    @knowledge.command(collection, help=f"List the {collection}.")
    @click.option("--tenant", type=TEXT, help="Default: every tenant.")
    @output.json_option
    def show(tenant: str | None, as_json: bool) -> None:
        notes = _with_client(lambda client: client.knowledge.notes(collection, tenant))
        if as_json:
            output.echo_json([_note_json(note) for note in notes])
        else:
            output.table(("ID", "TENANT", "TEXT"), ((n.id, n.tenant, n.text) for n in notes))

    @knowledge.command(f"remove-{noun}", help=f"Remove a {noun}.")
    @click.argument("note_id", metavar="ID", type=click.IntRange(1, 2**63 - 1))
    @output.json_option
    def remove(note_id: int, as_json: bool) -> None:
        async def work(client: KnowledgeClient) -> None:
            if not await client.knowledge.remove_note(collection, note_id):
                advice = f"See `cerebrum knowledge {collection}`."
                raise InputError(ErrorCode.NOT_FOUND, f"There is no {noun} {note_id}. {advice}")
            _warn_not_indexed(await client.sync(collection))

        _with_client(work)
        output.result(as_json, {"id": note_id}, f"Removed {noun} {note_id}.")


_add_note_commands("rules", "rule", "which every job of its tenant gets")
_add_note_commands("facts", "fact", "which a job of its tenant gets when it is relevant")


def _with_client(work: Callable[[KnowledgeClient], Awaitable[T]]) -> T:
    from cerebrum.knowledge.client import connect_knowledge
    from cerebrum.knowledge.config import KnowledgeSetup
    from cerebrum.stack import control

    # A running stack would otherwise silently ignore an invalid setting.
    env = control.effective_env(os.environ, starts_jobs=False)
    KnowledgeSetup.read(env | {name: value for name, value in os.environ.items() if value})
    stack = control.ensure_up(os.environ, starts_jobs=False, say=output.note)

    async def run() -> T:
        async with connect_knowledge(stack.env) as client:
            return await work(client)

    try:
        return asyncio.run(run())
    except KeyboardInterrupt:
        output.note("\nInterrupted. What was done is kept: run the command again to go on.")
        sys.exit(output.EXIT_INTERRUPTED)


def _resolve_folder(folder: str) -> str:
    path = os.path.realpath(Path(folder).expanduser())
    if not folder or storable(path) != path:
        raise InputError(ErrorCode.INVALID_INPUT, "The folder's path is empty, or is not UTF-8.")
    return path


def _describe(path: str, tenant: str | None) -> str:
    return f"{path} (tenant {tenant})" if tenant else path


def _check_tenant(tenant: str | None) -> None:
    """Refuse an empty name, as from an unset shell variable, which would share the documents."""
    if tenant is not None:
        _check_length("A tenant", tenant, limits.MAX_NAME_CHARS)


def _check_length(what: str, text: str, limit: int) -> None:
    if not 0 < len(text) <= limit:
        raise InputError(
            ErrorCode.INVALID_INPUT, f"{what} has 1 to {limit:,} characters, not {len(text):,}."
        )


def _progress() -> Callable[[str], None]:
    last, due = "", 0.0

    def show(line: str) -> None:
        nonlocal last, due
        if line != last and time.monotonic() >= due:
            output.note(line)
            last, due = line, time.monotonic() + _PROGRESS_EVERY_S

    return show


def _print_answer(query: str | None, answer: QueryResult, as_json: bool) -> None:
    if as_json:
        output.echo_json(
            {
                "hits": [vars(hit) for hit in answer.hits],
                "retrieval_degraded": bool(answer.failures),
                "retrieval_failures": [failure.label for failure in answer.failures],
            }
        )
        return
    if query is not None:
        output.echo(f"\n? {_preview(query)}")
    for hit in answer.hits:
        output.echo(f"{hit.score:6.2f}  {hit.source}\n        {_preview(hit.text)}")
    if not answer.hits and not answer.failures:
        output.echo("Nothing was found.")


def _preview(text: str) -> str:
    return clip(" ".join(text.split()), _PREVIEW_CHARS)


def _warn_not_indexed(failures: list[RetrievalFailure]) -> None:
    for failure in failures:
        output.warn(f"it is saved, but not yet in Qdrant ({failure.label}). {failure.message}")


def _note_json(note: Note) -> dict[str, object]:
    return asdict(note) | {"added_at": note.added_at.isoformat()}
