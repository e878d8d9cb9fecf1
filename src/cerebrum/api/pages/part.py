"""What the pages add to the server."""

from __future__ import annotations

from cerebrum.api.pages import approvals, cookies, files, jobs, new, signin, spend, static
from cerebrum.api.pages.rendering import show_refusal
from cerebrum.api.part import Part

PAGES = Part(
    tuple(module.router for module in (static, signin, new, jobs, files, approvals, spend)),
    open_paths=("/signin", "/signin/*", "/assets/*", "/favicon.ico"),
    identify=cookies.identify,
    turn_away=signin.turn_away,
    show_refusal=show_refusal,
)
