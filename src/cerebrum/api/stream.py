"""A job's events as they happen. They come from Postgres, so a stream can resume at any `seq`."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Header, Query
from sse_starlette import EventSourceResponse, ServerSentEvent

from cerebrum.api.access import Back, Caller, OwnJob
from cerebrum.api.backend import Backend
from cerebrum.api.bodies import json_router
from cerebrum.api.paging import MAX_SEQ
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads.job import UNFINISHED
from cerebrum.store.live import Live
from cerebrum.store.tokens import Token

router = json_router("jobs")
_log = logging.getLogger(__name__)
MAX_STREAMS = 200
_LOOK_S = 1.0
_BATCH = 200
_STALLED_S = 60
_DATA = {"oneOf": [{"$ref": f"#/components/schemas/{n}"} for n in ("Event", "StreamedToken")]}
_FRAME = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "event": {"type": "string"},
        "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": _DATA},
    },
}


async def _counted(backend: Back, caller: Caller) -> AsyncIterator[None]:
    """Each stream holds connections, so one token must not be able to take them all."""
    if backend.streams[caller.token_id] >= MAX_STREAMS:
        message = f"A token may have {MAX_STREAMS} streams open. Close one, or poll the job."
        raise InputError("too_many_streams", message)
    backend.streams[caller.token_id] += 1
    try:
        yield
    finally:
        backend.streams -= Counter([caller.token_id])


@router.get(
    "/jobs/{job_id}/stream",
    dependencies=[Depends(_counted)],
    response_class=EventSourceResponse,
    responses={200: {"content": {"text/event-stream": {"schema": _FRAME}}}},
)
async def stream_job(
    backend: Back,
    caller: Caller,
    job: OwnJob,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_SEQ)] = None,
    cursor: Annotated[int, Query(ge=0, le=MAX_SEQ, description="Like `Last-Event-ID`.")] = 0,
) -> EventSourceResponse:
    """Server-sent events until the job ends, each named by its `type`, with its `seq` as its id.

    Those named `token` carry a model's text as it is written. They have no id, and never repeat.
    """
    frames = _frames(
        backend, caller, job.job_id, cursor if last_event_id is None else last_event_id
    )
    return EventSourceResponse(frames, sep="\n", send_timeout=_STALLED_S)


async def _frames(
    backend: Backend, caller: Token, job_id: str, seq: int
) -> AsyncIterator[ServerSentEvent]:
    try:
        async with Live(backend.environment()["REDIS_URL"], job_id) as live:
            while await backend.tokens.in_force(caller.token_id):
                live.look_again = False
                # Read before the events, so that none can be stored unseen between the two.
                ended = await backend.queries.status(job_id) not in UNFINISHED
                found = await backend.queries.events(job_id, seq, _BATCH)
                for event in found:
                    seq = event.seq
                    if event.type == "level_finished":  # Its text comes first, or would be lost.
                        for frame in await _tokens(live, 0):
                            yield frame
                    # In ASCII, as some readers end a line at U+2028.
                    data = event.model_dump_json(ensure_ascii=True)
                    yield ServerSentEvent(data, event=event.type, id=str(seq))
                if len(found) == _BATCH:
                    continue
                if ended:
                    return
                until = time.monotonic() + _LOOK_S
                while not live.look_again and (left := until - time.monotonic()) > 0:
                    for frame in await _tokens(live, left):
                        yield frame
    except CerebrumError as error:
        _log.warning("A stream ended early, for its reader to resume: %s", error)


async def _tokens(live: Live, wait_s: float) -> list[ServerSentEvent]:
    return [ServerSentEvent(text, event="token") for text in await live.tokens(wait_s)]
