"""Training examples for the router, from the registry, labelled files and rewards."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.activities.knowledge import as_query
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.spec.problems import quoted, suggest

# Three rejections or five failed checks. Fewer may only mean "not now", or bad data.
_MAX_OUTCOMES = 2.0


class Example(NamedTuple):
    text: str
    capability: str | None
    """None means that the router should decline."""
    weight: float = 1.0
    """A negative weight means that `capability` is wrong for the text."""
    is_automatic: bool = False
    """Whether it comes from a job's outcome, and not from a person's reward or a file."""

    @property
    def decides_exact_repeats(self) -> bool:
        """Whether it overrides the model for a request with exactly its text."""
        return not self.is_automatic or self.weight <= -_MAX_OUTCOMES


def parse_stored(stored: str) -> list[Example]:
    return [Example(*fields) for fields in json.loads(stored)]


def normalize_request(text: str) -> str:
    """Return the request as it is embedded and stored."""
    return as_query(" ".join(text.split()))


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def text_key(text: str) -> str:
    """Return a key that ignores case, spacing and final punctuation."""
    return digest(normalize_request(text).casefold().rstrip(" .?!"))


def phrases(capability: Capability) -> list[str]:
    """Return the capability's description, followed by its anchors."""
    return list(
        dict.fromkeys(map(normalize_request, (capability.description, *capability.anchors)))
    )


def fingerprints(registry: CapabilityRegistry) -> dict[str, str]:
    return {name: digest(*phrases(entry)) for name, entry in registry.enabled.items()}


def from_registry(registry: CapabilityRegistry) -> list[Example]:
    return [Example(text, name) for name, c in registry.enabled.items() for text in phrases(c)]


def from_reward(text: str, capability: str | None, score: float) -> Example:
    return Example(text, capability, 2 * max(score, 0.0) - 1)


def merge_examples(examples: Iterable[Example]) -> list[Example]:
    """Merge examples of one text. Several labels can be wrong, but only one right.

    The later wins, except that jobs' outcomes add up, and never replace what a person said.
    """
    by_text: dict[str, list[Example]] = {}
    for new in examples:
        group = by_text.setdefault(text_key(new.text), [])
        replaced = [
            old
            for old in group
            if old.capability == new.capability or min(old.weight, new.weight) > 0
        ]
        weight = new.weight
        if new.is_automatic:
            if not all(old.is_automatic for old in replaced):
                continue
            weight += sum(old.weight for old in replaced if old.capability == new.capability)
            weight = round(max(-_MAX_OUTCOMES, min(weight, _MAX_OUTCOMES)), 2)
        group[:] = [old for old in group if old not in replaced]
        group += [new._replace(weight=weight)] * (weight != 0)
    return [example for group in by_text.values() for example in group]


def parse_labelled(
    records: Iterable[tuple[str, Mapping[str, Any]]], registry: CapabilityRegistry
) -> list[Example]:
    """Validate a file's (location, record) pairs. A null label means that no capability applies."""
    known = dict.fromkeys(entry.id for entry in registry.capabilities)
    examples = []
    for location, record in records:
        label, text = record.get("label"), normalize_request(record["text"])
        label = str(label) if type(label) is int else label
        if "label" not in record or not isinstance(label, str | None):
            problem = "there is no label. Give a capability's id, or null for none."
        elif label is not None and label not in known:
            problem = f"there is no capability {quoted(label)}. {suggest(label, known)}"
        elif not text:
            problem = "the text is empty. Remove the line."
        else:
            examples.append(Example(text, label))
            continue
        raise InputError(ErrorCode.INVALID_INPUT, f"{location}: {problem}")
    if not examples:
        raise InputError(ErrorCode.INVALID_INPUT, "The file has no examples.")
    return examples
