"""A stored event. The models of its `data` are in `events.py`, and are slow to import."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel


class Event(BaseModel):
    seq: int
    job_id: str
    type: str
    ts: datetime
    level_id: str | None
    data: dict[str, Any]

    @property
    def indexes(self) -> tuple[int, ...]:
        """The position of its item in each `for_each`. Version 0.1.0 stored only the last."""
        item = self.data.get("item")
        return tuple(self.data.get("indexes", () if item is None else [item]))
