"""The operations on a tenant's knowledge."""

from functools import partial

from temporalio import activity

from cerebrum import limits
from cerebrum.activities.brain.operations.base import (
    Data,
    OperationContext,
    OwnOperation,
    UnclearArgument,
    listing,
)
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.knowledge.client import KnowledgeClient
from cerebrum.payloads.knowledge import Collection
from cerebrum.spec.problems import quoted

_NOUNS: dict[Collection, str] = {"facts": "fact", "rules": "rule"}
_HITS, _ROWS = 10, 1_000


def _client(ctx: OperationContext) -> KnowledgeClient:
    return KnowledgeClient(ctx.services.database, activity.client())


async def _resolve_search(ctx: OperationContext, given: Data) -> Data:
    query = given["query"]
    return {"understood": f"Search the team's knowledge for {quoted(query)}", "query": query}


async def _search(ctx: OperationContext, arguments: Data) -> Data:
    results = _client(ctx).search([arguments["query"]], ctx.tenant, _HITS)
    (found,) = [result async for result in results]
    if found.failures and not found.hits:
        raise CerebrumError(ErrorCode.CLIENT_UNAVAILABLE, found.failures[0].message)
    failures = [failure.label for failure in found.failures]
    return listing([*map(vars, found.hits)], _HITS) | {"retrieval_failures": failures}


async def _resolve_list(ctx: OperationContext, given: Data) -> Data:
    kinds = [given["kind"]] if "kind" in given else [*_NOUNS, "folders"]
    return {"understood": f"List the team's knowledge: {', '.join(kinds)}", "kinds": kinds}


async def _list(ctx: OperationContext, arguments: Data) -> Data:
    rows: list[Data] = []
    for kind in (kind for kind in _NOUNS if kind in arguments["kinds"]):
        notes = await ctx.services.knowledge.notes(kind, ctx.tenant)
        rows += [{"kind": kind, "id": note.id, "text": note.text} for note in notes]
    if "folders" in arguments["kinds"]:
        folders = await _client(ctx).hub.folders(ctx.tenant)
        rows += [{"kind": "folders", "id": None, "text": folder.folder} for folder in folders]
    return listing(rows, _ROWS)


async def _resolve_add(kind: Collection, ctx: OperationContext, given: Data) -> Data:
    if not 0 < len(text := given["text"].strip()) <= limits.MAX_NOTE_CHARS:
        message = f"A {_NOUNS[kind]} has 1 to {limits.MAX_NOTE_CHARS:,} characters."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    understood = f"Add the {_NOUNS[kind]} {quoted(text)} for the tenant '{ctx.tenant}'"
    return {"understood": understood, "text": text}


async def _add(kind: Collection, ctx: OperationContext, arguments: Data) -> Data:
    note = await ctx.services.knowledge.add_note(kind, ctx.tenant, arguments["text"])
    return await _after_change(kind, ctx, note.id)


async def _resolve_forget(kind: Collection, ctx: OperationContext, given: Data) -> Data:
    notes, noun = await ctx.services.knowledge.notes(kind, ctx.tenant), _NOUNS[kind]
    if "id" in given:
        matches = [note for note in notes if note.id == given["id"]]
    else:
        words = given.get("text", "").casefold().split()
        matches = [note for note in notes if all(word in note.text.casefold() for word in words)]
    if not matches and ("id" in given or not notes):
        raise InputError(ErrorCode.NOT_FOUND, f"There is no such {noun}.")
    if len(matches) != 1:
        choices = [f"{note.id} {quoted(note.text)}" for note in matches or notes]
        raise UnclearArgument("id", f"Which {noun}? Give its number:", choices)
    (note,) = matches
    understood = f"Remove {noun} {note.id}, {quoted(note.text)}"
    return {"understood": understood, "id": note.id, "text": note.text}


async def _forget(kind: Collection, ctx: OperationContext, arguments: Data) -> Data:
    await ctx.services.knowledge.remove_note(kind, arguments["id"])
    return await _after_change(kind, ctx, arguments["id"])


async def _after_change(kind: Collection, ctx: OperationContext, note_id: int) -> Data:
    failures = [failure.label for failure in await _client(ctx).sync(kind)]
    stored = any(n.id == note_id for n in await ctx.services.knowledge.notes(kind, ctx.tenant))
    return {"id": note_id, "stored": stored, "index_failures": failures}


OPERATIONS = {
    "search_knowledge": OwnOperation(_resolve_search, _search),
    "list_knowledge": OwnOperation(_resolve_list, _list),
}
for _kind, _noun in _NOUNS.items():
    OPERATIONS[f"add_{_noun}"] = OwnOperation(
        partial(_resolve_add, _kind), partial(_add, _kind), f"knowledge add-{_noun}"
    )
    OPERATIONS[f"forget_{_noun}"] = OwnOperation(
        partial(_resolve_forget, _kind), partial(_forget, _kind), f"knowledge remove-{_noun}"
    )
