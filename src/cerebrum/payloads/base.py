from __future__ import annotations

from pydantic import BaseModel, ConfigDict


class Payload(BaseModel):
    """A message between the engine's own parts. A large one is kept out of Temporal's history."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)
