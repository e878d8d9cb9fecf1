"""Everything that the server serves."""

from __future__ import annotations

from cerebrum.api import (
    access,
    catalog,
    files,
    forks,
    gates,
    health,
    jobs,
    openapi,
    routing,
    slack,
    stream,
)
from cerebrum.api.pages.part import PAGES
from cerebrum.api.part import Part

_JSON_API = (jobs, stream, files, forks, gates, routing, catalog, openapi)

PARTS = (
    Part((health.router,), open_paths=health.PATHS),
    Part(tuple(module.router for module in _JSON_API), identify=access.bearer),
    PAGES,
    slack.PART,
)
