"""A capability's verbs, words and arguments, derived from its entry in the registry."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cerebrum.brain.packs.operations import PackCapability
from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.arguments import ArgumentFiller, FilledArguments, Synonyms
from cerebrum.brain.reading.parameters import Parameter, parameters_of
from cerebrum.brain.reading.request import ParsedRequest, parse_request
from cerebrum.brain.reading.vocabulary import name_words, stems, subject_stems, word_set
from cerebrum.brain.registry.patterns import compile_cached
from cerebrum.brain.targets.base import BuiltInKind, schema_requiring
from cerebrum.brain.targets.database import DatabaseSpec, parameters
from cerebrum.brain.targets.http import HttpSpec
from cerebrum.plugins.loader import load_built_ins
from cerebrum.spec.capabilities import Capability, CapabilityRegistry
from cerebrum.spec.scenario import StrictModel

# These targets are given the request's own words, so they can honour anything in it.
_PROMPTED_KINDS = ("scenario", "coding", "research", "llm", "openfang")
_MAX_PHRASE_CHARS = 400
_MAX_EXAMPLES = 100
_MAX_COMPARED_WORDS = 150
_MOSTLY = 0.75
_ENOUGH_WORDS = 8
_ENGLISH = word_set("the of my our your what which how when who for and with this are from have")
_SEVERAL_ANCHORS, _MANY_ANCHORS = 5, 8


@dataclass(frozen=True)
class CapabilityProfile:
    entry: Capability
    synonyms: Synonyms
    registry_stems: frozenset[str]
    """The stems of every capability's id."""
    known_names: Mapping[str, str]
    """The argument that each of the registry's `examples` is a value of."""
    examples: Sequence[str] = ()
    """Requests that people said it should get."""

    def with_examples(self, examples: Sequence[str]) -> Self:
        return replace(self, examples=[*self.examples, *examples][-_MAX_EXAMPLES:])

    @property
    def is_prompted(self) -> bool:
        return self.entry.target.kind in _PROMPTED_KINDS

    @property
    def is_pack_operation(self) -> bool:
        """Whether it looks like an operation of a pack, which always has a schema."""
        kind = self.entry.target.kind
        return kind == "openapi_operation" or (kind == "mcp" and bool(self.entry.arguments))

    @property
    def uses_evidence(self) -> bool:
        """Whether it is from a pack, and is chosen by weighted evidence, not by strict checks."""
        is_generated = isinstance(self.entry, PackCapability)
        return is_generated and self.entry.strict is None and self._is_english

    @cached_property
    def is_strict(self) -> bool:
        """Whether it declines on doubt. Any other entry declines only on a clear conflict.

        A team's few anchors leave out most of the words that a good request may use.
        """
        if self.entry.strict is not None:
            return self.entry.strict
        return (self.entry.target.kind == "cerebrum" or self.is_pack_operation) and self._is_english

    @cached_property
    def is_checked(self) -> bool:
        """Whether a request's wording is checked: for a single task, but not a broad topic."""
        if self.is_strict or self.entry.strict is False or not self._is_english:
            return self.is_strict
        if self.entry.confirm or self.parameters:
            return True
        main, count = self.description.main, len(self.anchors)
        commands = sum(anchor.main.form == "command" for anchor in self.anchors)
        is_named = [token.word for token in main.tokens] == name_words(self.entry.id)
        if is_named and len(self.entry.anchors) >= _SEVERAL_ANCHORS:
            return False
        has_verb = main.form == "command" and "answer" not in main.effects
        if len(self.entry.anchors) >= _MANY_ANCHORS:
            is_task = not self.is_prompted or commands >= _MOSTLY * count
            return main.is_known and has_verb and is_task
        is_task = commands > count / 2 or (has_verb and (main.is_known or commands > 0))
        return is_task or not self.is_prompted

    @cached_property
    def _is_english(self) -> bool:
        words = self.anchor_words - {""}
        return len(words) < _ENOUGH_WORDS or any(w in _ENGLISH or verbs.is_verb(w) for w in words)

    @cached_property
    def description(self) -> ParsedRequest:
        first, space, rest = self.entry.description[:_MAX_PHRASE_CHARS].strip().partition(" ")
        verb = verbs.base_form(first.lower(), "s")  # as in `Deletes a pet`
        return parse_request(f"{verb or first}{space}{rest}")

    @cached_property
    def anchors(self) -> list[ParsedRequest]:
        return [
            parse_request(text[:_MAX_PHRASE_CHARS])
            for text in (*self.entry.anchors, *self.examples)
        ]

    @cached_property
    def own_effects(self) -> frozenset[str]:
        """The groups of the verbs in its description and its id."""
        words = name_words(self.entry.id)
        if described := self.description.main.effects:
            named = verbs.effects_of(words[0], words[1:])[0] if words else frozenset()
            return (described & named) or described
        return next((verbs.effects_of(w, words)[0] for w in words if verbs.is_verb(w)), frozenset())

    @cached_property
    def changes(self) -> bool:
        """Whether it changes anything, as far as can be told without asking a server."""
        if self.entry.target.fields.get("read_only") is True:
            return False
        if isinstance(self.entry, PackCapability) and "read_only" not in self.entry.target.fields:
            return False  # Its server marks it read-only.
        is_named_so = bool(self.own_effects) and verbs.READ not in self.own_effects
        # A search may be a POST, so a description that begins with a read is believed.
        if self.own_effects == {verbs.READ}:
            return False
        return self._target_changes or is_named_so or bool(self.entry.confirm)

    @cached_property
    def effects(self) -> frozenset[str]:
        """The groups of the verbs that a request for it may use."""
        own = self.own_effects - {verbs.READ} if self.changes else self.own_effects | {verbs.READ}
        commands = [a.main for a in self.anchors if a.main.form == "command"]
        if isinstance(self.entry, PackCapability):  # These are generated as ways to say `add`.
            commands = [clause for clause in commands if clause.verb not in ("give", "put")]
        # An anchor's verb may be in several groups. If one is known to apply, it adds no other.
        others = (clause.effects for clause in commands if not clause.effects & own)
        words = [token.word for token in self.description.tokens]
        clauses = [clause.effects for clause in self.description.clauses[1:]]
        clauses += [verbs.effects_of(word, ())[0] for word in words[2:3] if words[1] == "or"]
        return frozenset(own.union(*others, *clauses, name_words(self.entry.id)[:1]))

    @cached_property
    def forms(self) -> set[str]:
        return {anchor.main.form for anchor in self.anchors}

    @cached_property
    def questions(self) -> set[str]:
        """The kinds of question among its anchors."""
        return {anchor.main.asks for anchor in self.anchors if anchor.main.asks}

    @cached_property
    def parameters(self) -> list[Parameter]:
        implied = None
        if isinstance(self._spec, DatabaseSpec):
            implied = schema_requiring(parameters(self._spec.sql))
        elif isinstance(self._spec, HttpSpec):
            implied = schema_requiring(self._spec.slots)
        names = (name for p in self.entry.patterns for name in compile_cached(p).groupindex)
        fallback = None if self.is_prompted else {"properties": dict.fromkeys(names, True)}
        return parameters_of(self.entry.arguments or implied or fallback)

    @cached_property
    def key(self) -> Parameter | None:
        """The argument that says which one thing it acts on, if it needs one."""
        ids = [p for p in self.parameters if "id" in p.roles]
        first = [p for p in self.parameters[:1] if p in ids]
        is_list = any("count" in p.roles for p in self.parameters)
        is_list |= "list" in name_words(self.entry.id)
        return next(iter([p for p in ids if p.is_required] or ([] if is_list else first)), None)

    def missing(self, filled: FilledArguments) -> list[str]:
        wanted = (p.name for p in self.parameters if p.is_required or p.name in filled.unread)
        return [name for name in wanted if name not in filled.values]

    @cached_property
    def anchor_words(self) -> set[str]:
        words = (t.word for phrase in (self.description, *self.anchors) for t in phrase.tokens)
        return {"not" if word.endswith("n't") else word for word in words}

    @cached_property
    def takes_anything(self) -> bool:
        """Whether any words can reach its target: as a prompt, a text or an unknown argument."""
        kind = self.entry.target.kind
        if (self.is_prompted and not self.entry.strict) or not self.is_checked or kind == "n8n":
            return True
        if not self.entry.arguments and kind in ("python", "mcp", "forecast"):
            return True
        return self._spec is None or any(
            p.is_required and (p.is_open or p.is_a("array", "object")) and p.roles <= {"text"}
            for p in self.parameters
        )

    @cached_property
    def filler(self) -> ArgumentFiller:
        named_first = {
            after.word
            for anchor in self.anchors
            for token, after in zip(anchor.tokens, anchor.tokens[1:], strict=False)
            if "-" in token.word or (token.mention and token.mention.kind == "id")
        }
        return ArgumentFiller(
            self.parameters,
            self.key,
            not self.changes,
            self.synonyms,
            self.registry_stems,
            self.known_names,
            frozenset(named_first),
        )

    @cached_property
    def words(self) -> list[str]:
        """The words that a new one is compared with."""
        return self._all_words[:_MAX_COMPARED_WORDS]

    @cached_property
    def argument_stems(self) -> set[str]:
        own = [word for parameter in self.parameters for word in parameter.words]
        return stems([*own, *(other for word in own for other in self._synonyms_of(word))])

    @cached_property
    def _all_words(self) -> list[str]:
        """The words of its id and its phrases, with their synonyms."""
        phrases = (self.description, *self.anchors)
        own = [*name_words(self.entry.id), *(t.word for p in phrases for t in p.tokens if t.word)]
        own += self.key.words if self.key else []
        own += [other for word in own for other in self._synonyms_of(word)]
        return [word for word in dict.fromkeys(own) if subject_stems(word)]

    @cached_property
    def stems(self) -> set[str]:
        return stems(self._all_words)

    @cached_property
    def fixed_values(self) -> set[str]:
        """The values in its phrases, such as the `today` of `Show today's sales`."""
        phrases = (self.description, *self.anchors)
        return {t.mention.text.lower() for p in phrases for t in p.tokens if t.mention}

    def _synonyms_of(self, word: str) -> Collection[str]:
        return self.synonyms.get(word) or self.synonyms.get(word.removesuffix("s"), ())

    @property
    def _target_changes(self) -> bool:
        if isinstance(self._spec, DatabaseSpec):
            return not self._spec.read_only
        return bool(getattr(self._spec, "changes", False))

    @cached_property
    def _spec(self) -> StrictModel | None:
        kind = load_built_ins().targets.get(self.entry.target.kind)
        return kind.spec(self.entry.target.fields) if isinstance(kind, BuiltInKind) else None


def profiles_of(registry: CapabilityRegistry) -> dict[str, CapabilityProfile]:
    """Return a profile for each enabled capability. Each is worked out when it is first used."""
    synonyms = {k.lower(): [w.lower() for w in words] for k, words in registry.synonyms.items()}
    entries = registry.enabled
    known = frozenset(stems(word for name in entries for word in name_words(name)))
    names = {name: "scenario" for name, e in entries.items() if e.target.kind in _PROMPTED_KINDS}
    for entry in (e for e in entries.values() if e.target.kind == "cerebrum"):
        for p in parameters_of(entry.arguments):
            names |= dict.fromkeys(map(str, p.schema.get("examples", ())), p.name)
    return {name: CapabilityProfile(e, synonyms, known, names) for name, e in entries.items()}


def takes_ids(registry: CapabilityRegistry) -> bool:
    """Whether any argument is an id. If none is, a word such as `w2` is not masked."""
    profiles = (
        CapabilityProfile(entry, {}, frozenset(), {}) for entry in registry.enabled.values()
    )
    return any("id" in parameter.roles for each in profiles for parameter in each.parameters)
