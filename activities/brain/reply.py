"""The activities that build a `brain` job's output from its tasks' results."""

from typing import Any

from cerebrum.activities.services import Services
from cerebrum.payloads.activities.brain import AssembleRequest, not_done_message
from cerebrum.payloads.value import Value
from cerebrum.util.text import clip
from cerebrum.util.values import as_text

_DIGEST_CHARS = 100_000


async def digest(services: Services, request: AssembleRequest) -> Value:
    """Return the clipped results, for the model that writes the reply."""
    rows = await _step_rows(services, request)
    limit = _DIGEST_CHARS // len(rows)
    return await services.blobs.pack(
        [row | {"output": clip(as_text(row["output"]), limit)} for row in rows]
    )


async def assemble(services: Services, request: AssembleRequest) -> Value:
    rows = await _step_rows(services, request)
    not_done = [not_done_message(request.left_out)] if request.left_out else []
    if len(rows) == 1:
        reply = rows[0]["output"]
    else:
        if request.wording:
            parts = [await services.blobs.load(request.wording)]
        else:
            parts = [f"{row['id']}: {as_text(row['output'])}" for row in rows if not row["error"]]
        # List the failures ourselves, as a model may leave one out.
        failures = [row["error"]["message"] for row in rows if row["error"]]
        reply = "\n\n".join([*map(as_text, parts), *failures, *not_done])
    output = {"reply": reply, "decision": request.ladder.model_dump(), "steps": rows}
    output["understood"] = " ".join([*filter(None, (row["understood"] for row in rows)), *not_done])
    return await services.blobs.pack(output)


async def _step_rows(services: Services, request: AssembleRequest) -> list[dict[str, Any]]:
    ended = [(task, request.results[task.id]) for task in request.tasks]
    load = await services.blobs.loader(result.output for _, result in ended if result.output)
    return [
        {
            "id": task.id,
            "capability": task.capability,
            "understood": result.understood,
            "status": result.status,
            "output": result.output and load(result.output),
            "error": result.error and result.error.model_dump(),
        }
        for task, result in ended
    ]
