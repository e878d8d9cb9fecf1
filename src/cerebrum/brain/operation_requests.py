"""Reading a request for one of Cerebrum's operations without a model, as a check on the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cerebrum.brain.reading.assessment import assess
from cerebrum.brain.reading.profile import profiles_of
from cerebrum.brain.reading.request import parse_request
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.util.values import as_text

_READ_CHARS = 2_000
# These take the rest of a request, in a form that only a model can give.
_OPEN_ARGUMENTS = {"cron", "inputs", "values", "data"}


@dataclass(frozen=True)
class OperationRequest:
    arguments: dict[str, str] = field(default_factory=dict)
    objection: str | None = None
    """Why the operation is plainly not what is asked for."""
    unplaced: list[str] = field(default_factory=list)
    is_complete: bool = False
    """Whether every word is accounted for, so that a model has nothing to add."""

    def dropped(self, arguments: Mapping[str, Any]) -> list[str]:
        """Return the parts of the request that these arguments leave out."""
        if _OPEN_ARGUMENTS & arguments.keys():
            return []
        given = as_text(list(arguments.values())).casefold()
        return [part for part in self.unplaced if part.casefold() not in given]


def read_request(
    text: str, capability: str, entries: Mapping[str, Any], synonyms: dict[str, list[str]]
) -> OperationRequest:
    own = [Capability(**e) for e in entries.values() if e["target"]["kind"] == "cerebrum"]
    profile = profiles_of(CapabilityRegistry(capabilities=own, synonyms=synonyms))[capability]
    request = parse_request(text[:_READ_CHARS])
    found = assess(request, profile)
    # A planner may understand a verb or a hint that is not in the word lists.
    is_plain = request.main.is_known or request.main.form in ("negated", "how_to", "question")
    return OperationRequest(
        found.arguments,
        found.objection if is_plain else None,
        found.unsupported,
        is_complete=not (found.objection or found.new_words or profile.takes_anything),
    )
