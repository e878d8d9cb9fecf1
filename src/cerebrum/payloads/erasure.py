"""What an erasure reports."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

ErasureKind = Literal["jobs", "label", "session", "tenant", "retention"]


class ErasedJob(BaseModel):
    job_id: str
    reason: Literal["selected", "sub_job", "fork", "retry", "turn", "quote"]
    """Why it is erased. A `turn` is later in a session, and a `quote` is a Brain job's read."""


class ErasurePlan(BaseModel):
    """What an erasure would remove."""

    dry_run: Literal[True] = True
    jobs: list[ErasedJob]
    tenant_data: dict[str, int] = {}
    """When a whole tenant is erased: the count of its files, hooks, tokens and so on."""


class Erasure(BaseModel):
    """The record of an erasure. It holds no content."""

    id: str
    kind: ErasureKind
    tenant: str | None
    """None if it spans tenants."""
    label_keys: list[str]
    erased_by: str
    job_ids: list[str]
    """The top-level jobs, with their forks, retries and later turns."""
    requested_at: datetime
    finished_at: datetime | None
    pending: dict[str, str]
    """The steps that are left, each with the reason."""
    offline_disks: list[str]
    """Workspace folders, as HOST:PATH, that their worker will clear when it next runs."""
