"""A capability's arguments, and what each holds, judged by its name and its schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cerebrum.brain.arguments import argument_names, resolve_arguments
from cerebrum.brain.reading.vocabulary import name_words, word_set
from cerebrum.spec.scenario import JsonSchema

# What an argument holds, by a word of its name or by its `format`.
_ROLES = {
    role: word_set(words)
    for role, words in {
        "id": "id number code key index sku uuid slug ref",
        "email": "email mail",
        "url": "url uri link",
        "label": "label tag",
        "period": "period range timeframe window",
        "date": "date day since until before after from to start end month year when time at",
        "recurrence": "cron recurrence interval frequency",
        "amount": "amount usd cost price total budget dollars eur",
        "count": "count limit top size n results perpage",
        "file": "path file filename filepath",
        "remark": "comment reason note",
        "text": "text prompt query q search title message body content question description",
    }.items()
}


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: Mapping[str, Any]
    is_required: bool

    @cached_property
    def words(self) -> list[str]:
        return name_words(self.name)

    @cached_property
    def nouns(self) -> set[str]:
        """The words that can stand beside its value: `job` for `job_id`."""
        return {*self.words} - _ROLES["id"] or {*self.words}

    @cached_property
    def roles(self) -> set[str]:
        if self.choices or self.is_a("boolean", "object"):
            return set()
        words = {*self.words, "".join(self.words), *name_words(str(self.schema.get("format", "")))}
        return {role for role, names in _ROLES.items() if words & names}

    @cached_property
    def choices(self) -> list[str]:
        one = self.schema.get("items") if self.is_a("array") else self.schema
        listed = one.get("enum", ()) if isinstance(one, Mapping) else ()
        return [choice for choice in listed if isinstance(choice, str)]

    @property
    def is_open(self) -> bool:
        """Whether it takes any text."""
        return self.is_a("string", None) and not {"enum", "pattern", "format"} & self.schema.keys()

    def is_a(self, *types: str | None) -> bool:
        given = self.schema.get("type")
        return any(kind in types for kind in (given if isinstance(given, list) else [given]))

    def accepts(self, value: str) -> bool:
        schema = {"type": "object", "properties": {self.name: dict(self.schema)}}
        if "$ref" in str(self.schema):  # It cannot be checked apart from the whole schema.
            return True
        return not resolve_arguments(schema, [{self.name: value}]).problems


def parameters_of(schema: JsonSchema | None) -> list[Parameter]:
    properties, required = ((schema or {}).get(key, {}) for key in ("properties", "required"))
    parts = {name: properties.get(name) for name in argument_names(schema)}
    return [
        Parameter(name, part if isinstance(part, dict) else {}, name in required)
        for name, part in parts.items()
    ]
