"""Where the registry has each target checked by its kind."""

from __future__ import annotations

from collections.abc import Iterator

from cerebrum.payloads.routing_registry import Capability
from cerebrum.spec.documents import Fault


def target_faults(capability: Capability) -> Iterator[Fault]:
    """A fault's place is counted from the entry, as in `("target", "url")`."""
    if not capability.target.kind.strip():
        yield Fault(("target", "kind"), "the target has no kind", "Name one, such as scenario.")
