"""The base class of internal payloads."""

from pydantic import BaseModel, ConfigDict


class Payload(BaseModel):
    """An internal message. A large one is stored in Postgres, not in Temporal's history."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)
