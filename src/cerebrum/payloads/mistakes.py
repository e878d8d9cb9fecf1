"""A payload's validation errors, as one sentence for the person who sent it."""

from __future__ import annotations

from pydantic import BaseModel, ValidationError

from cerebrum.spec.documents import locate
from cerebrum.spec.problems import did_you_mean
from cerebrum.text import clip

_SHOWN = 10


def describe(error: ValidationError, model: type[BaseModel]) -> str:
    parts = []
    for found in error.errors()[:_SHOWN]:
        where = clip(".".join(map(str, found["loc"])), 100)
        if found["type"] == "extra_forbidden":
            _, owner = locate(model, found["loc"])
            hint = did_you_mean(str(found["loc"][-1]), owner.model_fields)
            parts.append(f"`{where}` is not a known field" + (f" ({hint})" if hint else ""))
        elif found["type"] == "missing":
            parts.append(f"`{where}` is missing")
        else:
            parts.append(f"`{where}`: {found['msg']}")
    return "; ".join(parts)
