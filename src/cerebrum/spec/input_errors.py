"""Describing a payload's validation errors in one sentence for its sender."""

from pydantic import BaseModel, ValidationError

from cerebrum.spec.problems import did_you_mean
from cerebrum.spec.yaml.models import locate
from cerebrum.util.text import clip

_MAX_ERRORS = 10


def describe_errors(error: ValidationError, model: type[BaseModel]) -> str:
    parts = []
    for detail in error.errors()[:_MAX_ERRORS]:
        where = clip(".".join(map(str, detail["loc"])), 100)
        if detail["type"] == "extra_forbidden":
            _, owner = locate(model, detail["loc"])
            hint = did_you_mean(str(detail["loc"][-1]), owner.model_fields)
            parts.append(f"`{where}` is not a known field" + (f" ({hint})" if hint else ""))
        elif detail["type"] == "missing":
            parts.append(f"`{where}` is missing")
        else:
            parts.append(f"`{where}`: {detail['msg']}")
    return "; ".join(parts)
