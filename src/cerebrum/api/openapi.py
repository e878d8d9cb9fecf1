"""The OpenAPI document, in which an event is one of a union: a shape for each type."""

from __future__ import annotations

from functools import cache
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, Request
from pydantic import BaseModel, create_model
from pydantic.json_schema import models_json_schema

from cerebrum.api.shapes import StreamedToken
from cerebrum.payloads import events

router = APIRouter(include_in_schema=False)
_REF = "#/components/schemas/{model}"


@router.get("/openapi.json")
@router.get("/v1/openapi.json")
async def get_document(request: Request) -> dict[str, Any]:
    return _document(request.app)


@cache
def _document(app: FastAPI) -> dict[str, Any]:
    document = app.openapi()
    envelopes = {
        data.type: _envelope(data)
        for data in vars(events).values()
        if isinstance(data, type) and issubclass(data, events.EventData) and "type" in vars(data)
    }
    models: list[type[BaseModel]] = [*envelopes.values(), StreamedToken]
    _, found = models_json_schema([(m, "serialization") for m in models], ref_template=_REF)
    refs = {name: _REF.format(model=model.__name__) for name, model in envelopes.items()}
    event = {
        "oneOf": [{"$ref": ref} for ref in refs.values()],
        "discriminator": {"propertyName": "type", "mapping": refs},
    }
    components = document["components"]
    components["schemas"] = found["$defs"] | components["schemas"] | {"Event": event}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}


def _envelope(data: type[events.EventData]) -> type[BaseModel]:
    fields: dict[str, Any] = {"type": Literal[data.type], "data": data}
    return create_model(f"{data.__name__}Event", __base__=events.Event, **fields)
