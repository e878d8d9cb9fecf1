"""Everything that the server serves."""

from __future__ import annotations

from cerebrum.api import access, catalog, gates, health, jobs, openapi, stream
from cerebrum.api.part import Part

PARTS = (
    Part((health.router,), open_paths=health.PATHS),
    Part(
        (jobs.router, stream.router, gates.router, catalog.router, openapi.router),
        identify=access.bearer,
    ),
)
