"""The route of the OpenAPI document, in which `Event` is a union with one schema for each type."""

from functools import cache
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, Request
from pydantic import BaseModel, create_model
from pydantic.json_schema import models_json_schema

from cerebrum.api.schemas import StreamedToken
from cerebrum.payloads import events

router = APIRouter(include_in_schema=False)
_REF = "#/components/schemas/{model}"


@router.get("/openapi.json")
@router.get("/v1/openapi.json")
async def get_document(request: Request) -> dict[str, Any]:
    return _build_document(request.app)


@cache
def _build_document(app: FastAPI) -> dict[str, Any]:
    document = app.openapi()
    event_models = {
        data.type: _event_model(data)
        for data in vars(events).values()
        if isinstance(data, type) and issubclass(data, events.EventData) and "type" in vars(data)
    }
    models: list[type[BaseModel]] = [*event_models.values(), StreamedToken]
    _, definitions = models_json_schema([(m, "serialization") for m in models], ref_template=_REF)
    refs = {name: _REF.format(model=model.__name__) for name, model in event_models.items()}
    event = {
        "oneOf": [{"$ref": ref} for ref in refs.values()],
        "discriminator": {"propertyName": "type", "mapping": refs},
    }
    components = document["components"]
    components["schemas"] = definitions["$defs"] | components["schemas"] | {"Event": event}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}


def _event_model(data: type[events.EventData]) -> type[BaseModel]:
    fields: dict[str, Any] = {"type": Literal[data.type], "data": data}
    return create_model(f"{data.__name__}Event", __base__=events.Event, **fields)
