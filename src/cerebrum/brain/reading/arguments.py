"""Fill a capability's arguments from a request, guided by their names and their schemas."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cerebrum.brain.reading import verbs
from cerebrum.brain.reading.dates import date_arguments
from cerebrum.brain.reading.parameters import Parameter
from cerebrum.brain.reading.request import ParsedRequest, RequestToken
from cerebrum.brain.reading.values import Mention
from cerebrum.brain.reading.vocabulary import FREQUENCIES, subject_stems, word_set
from cerebrum.knowledge.tokenizer import is_common

Synonyms = Mapping[str, Sequence[str]]

_TEXT_CUES = word_set("about saying titled containing mentioning")
_LOWER_BOUND = re.compile(r"more|greater|higher|over|above|at least|exceeding", re.IGNORECASE)


@dataclass
class FilledArguments:
    values: dict[str, str] = field(default_factory=dict)
    used: set[RequestToken] = field(default_factory=set)
    """The tokens that gave a value, or that named its argument."""
    left: list[Mention] = field(default_factory=list)
    """The values that no argument takes."""
    conflicting_choices: list[str] = field(default_factory=list)
    """Several choices for an argument that takes one."""
    unread: list[str] = field(default_factory=list)
    """The arguments that the request gives, in words that only a model can turn into a value."""


@dataclass(frozen=True)
class ArgumentFiller:
    parameters: Sequence[Parameter]
    key: Parameter | None
    looks_back: bool
    """Whether `Friday` is the last one. For an action it may be the next."""
    synonyms: Synonyms
    vocabulary: frozenset[str]
    """The registry's stems. Such a word is never taken for a name."""
    known_names: Mapping[str, str]
    """Values that suit only the argument of this name."""
    named_first: frozenset[str]
    """The nouns that the capability's anchors put a name before, as in `the backup schedule`."""

    def read(self, request: ParsedRequest) -> FilledArguments:
        filled = FilledArguments()
        self._read_text(request, filled)
        values = [
            found
            for clause in request.clauses
            for found in _with_neighbours([t for t in clause.tokens if t not in clause.used])
        ]
        # A value that follows an argument's noun is placed first.
        nouns = {noun for parameter in self.parameters for noun in self._nouns(parameter)}
        for before, token, after in sorted(values, key=lambda found: found[0] not in nouns):
            if token.mention and token not in filled.used:
                self._place(token, token.mention, before, after, filled)
        taken = {*request.main.used, *(token for token in filled.used if not token.mention)}
        tokens = [token for token in request.main.tokens if token not in taken]
        for parameter in self.parameters:
            if parameter.is_a("boolean"):
                self._read_flag(parameter, [t for t in request.tokens if t not in taken], filled)
        for parameter in self.parameters:
            if parameter.choices:
                self._read_choice(parameter, tokens, filled)
            elif parameter.is_a("string", None):
                self._read_name(parameter, [t for t in request.tokens if t not in taken], filled)
        if request.remark and (free := self._free("remark", filled)):
            filled.values[free[0].name] = request.remark
        return filled

    def _read_text(self, request: ParsedRequest, filled: FilledArguments) -> None:
        """Give an argument of free text the end of the request, from a word such as `about`."""
        tokens = request.tokens
        for parameter in (p for p in self._free("text", filled) if p.is_open):
            cues = _TEXT_CUES | ({"that", "with"} if parameter.is_required else set())
            cues |= {"mention", "mentions"} if parameter.name != "text" else set()
            for before, token, after in _with_neighbours(tokens):
                is_cued = before in cues or (before == "prompt" and parameter.name == "prompt")
                is_value = token.mention and token.mention.kind in ("quote", "id")
                # In `with the title "A"`, the words before the value only name the argument.
                noun = after if token.word in ("a", "the") else token.word
                if is_cued and not is_value and noun not in parameter.nouns:
                    filled.values[parameter.name] = request.text[token.start :].strip(" ?")
                    filled.used.update(tokens[tokens.index(token) - 1 :])
                    return

    def _place(
        self,
        token: RequestToken,
        mention: Mention,
        before: str,
        after: str,
        filled: FilledArguments,
    ) -> None:
        if mention.kind in ("period", "time", "recurrence") and self._read_time(mention, filled):
            filled.used.add(token)
            return
        # `ada/site` is two arguments of a path such as /repos/{owner}/{repo}.
        parts = mention.text.split("/") if mention.kind == "id" else []
        slots = [p for p in self._free(None, filled) if p.is_required and p.is_open and not p.roles]
        if len(parts) == 2 <= len(slots):
            filled.values.update(zip((slot.name for slot in slots), parts, strict=False))
            filled.used.add(token)
            return
        for parameter in self._candidates(mention, before, after, filled):
            if parameter.accepts(mention.value):
                filled.values[parameter.name] = mention.value
                filled.used.add(token)
                return
        if mention.value not in filled.values.values():
            filled.left.append(mention)

    def _read_time(self, mention: Mention, filled: FilledArguments) -> bool:
        """Return whether the capability has arguments for it, though they may be left unread."""
        if mention.kind == "period" and (whole := self._free("period", filled)):
            filled.values[whole[0].name] = mention.text
            return True
        dates = [p for p in self._free("date", filled) if not p.is_a("number", "integer")]
        if mention.kind == "period" and self.looks_back and not self._free("recurrence", filled):
            if values := date_arguments(mention.text, dates, datetime.now(UTC)):
                filled.values |= values
                return True
            dates = [p for p in self._free("date", filled) if {"month", "year"} & {*p.words}]
        candidates = self._free("recurrence", filled) or (
            dates if mention.kind != "recurrence" else []
        )
        filled.unread += [parameter.name for parameter in candidates[:1]]
        return bool(candidates)

    def _candidates(
        self, mention: Mention, before: str, after: str, filled: FilledArguments
    ) -> list[Parameter]:
        """Return the arguments that the value may be for, the likeliest first."""
        kind, free = mention.kind, self._free(None, filled)
        numeric = [p for p in free if p.is_a("number", "integer") and "id" not in p.roles]
        if kind == "comparison":
            bound = "min" if _LOWER_BOUND.match(mention.text) else "max"
            is_sum = mention.text.lower().startswith(("up to", "at most"))
            return [p for p in numeric if bound in p.words or (is_sum and "amount" in p.roles)]
        if kind in ("period", "time", "recurrence"):
            return []
        if kind == "amount":
            return self._free("amount", filled) or [p for p in numeric if not p.roles]
        named = [p for p in free if before in self._nouns(p) and not p.choices]
        if kind == "id" and not named and (owner := self._owner(mention.value.lower())):
            if own := [p for p in free if p.name == owner]:
                return own
            if owner != "scenario" or any(p.name == owner for p in self.parameters):
                return []
        if kind == "count" and not named:
            ids = self._free("id", filled) if mention.text.isdigit() else []
            return self._free("count", filled) or [p for p in numeric if not p.roles] or ids
        if kind in ("email", "url", "label", "file") and (own := self._free(kind, filled)):
            return own
        if kind == "label":
            return named
        if kind == "quote" and not named and " " in mention.text:
            return self._free("text", filled) or self._free("remark", filled)
        ids = self._free("id", filled)
        noun = after.removesuffix("s")
        if noun and not re.search(r"\d", mention.text) and after not in self.named_first:
            # In `the code_build job`, the name says what sort of job, and not which one.
            ids = [p for p in ids if noun not in self._nouns(p)]
        named += [p for p in free if after in self._nouns(p) and not p.roles and p.is_open]
        others = [
            p
            for p in free
            if not (p.roles or p.choices)
            and (p in numeric if kind in ("number", "count") else p.is_a("string", None))
            and p.accepts(mention.value)
        ]
        if kind == "number":
            others = self._free("amount", filled) or self._free("count", filled) or others
        has_id = any("id" in p.roles and p.name in filled.values for p in self.parameters)
        ids = [p for p in ids if p.is_required or not has_id]
        required = [p for p in others if p.is_required]
        required = required if len(required) == 1 else []  # Among several, a model must choose.
        others = [p for p in others if p.is_open] or others
        sole = others if len(others) == 1 and (not has_id or kind == "number") else []
        text = self._free("text", filled) if kind == "quote" else []
        return [*named, *(p for p in ids if p == self.key), *required, *ids, *sole, *text]

    def _owner(self, value: str) -> str | None:
        """Return the argument that a known name is for. `gpt-4o` also stands for `gpt-5`."""
        family = value.partition("-")[0] + "-"
        alike = (owner for name, owner in self.known_names.items() if name.startswith(family))
        return self.known_names.get(value) or next(alike, None)

    def _read_flag(
        self, flag: Parameter, tokens: Sequence[RequestToken], filled: FilledArguments
    ) -> None:
        name = " ".join(word for word in flag.words if word not in ("is", "only"))
        if not self.names_one(filled) or "latest" not in flag.words:
            for found in self._find(name, tokens):
                filled.values[flag.name] = "true"
                filled.used.update(found)

    def _read_choice(
        self, parameter: Parameter, tokens: Sequence[RequestToken], filled: FilledArguments
    ) -> None:
        matches = {
            choice: found
            for choice in parameter.choices
            for found in self._find(choice.replace("_", " "), tokens)
        }
        if len(matches) > 1 and parameter.is_a("array"):
            filled.values[parameter.name] = ",".join(matches)
            filled.used.update(token for found in matches.values() for token in found)
            return
        if len(matches) != 1:
            filled.conflicting_choices += matches if not self.names_one(filled) else ()
            return
        ((choice, found),) = matches.items()
        filled.used.update(found)
        if self.names_one(filled) and not parameter.is_required:
            # `Is my last job running?` asks about that job, and not for the last running one.
            words = ["", *(token.word for token in tokens), ""]
            before, after = words[tokens.index(found[0])], words[tokens.index(found[-1]) + 2]
            is_subject = any(after in self._nouns(p) for p in self.parameters)
            is_set = before in ("to", "as", *parameter.words) and found[0].word == choice.lower()
            if not (is_subject or is_set):
                return
        filled.values[parameter.name] = choice

    def _read_name(
        self, parameter: Parameter, tokens: Sequence[RequestToken], filled: FilledArguments
    ) -> None:
        """Read a plain word beside the argument's noun, as in `job payroll` or `by model`."""
        if parameter.name in filled.values or parameter.roles - {"id"}:
            return
        if "id" in parameter.roles and self.names_one(filled):
            return
        nouns = self._nouns(parameter)
        for before, token, after in _with_neighbours(tokens):
            if token.mention or token in filled.used:
                continue
            word = token.word
            if "pattern" in parameter.schema:
                # `Which model costs most?` and `daily costs` also ask for a split.
                word = next((k for k, own in self.synonyms.items() if word in own), word)
                is_split = before == "which" or (word != token.word and token.word.endswith("ly"))
                is_value = before in nouns or (parameter.name == "by" and is_split)
            else:
                is_last = not subject_stems(after)
                is_first = after in nouns and (
                    after in self.named_first or "id" not in parameter.roles
                )
                is_value = ((before in parameter.nouns and is_last) or is_first) and self._is_name(
                    token.word
                )
                # A required value may be any word, if nothing follows it: `from the level review`.
                is_value |= (
                    parameter.is_required
                    and before in parameter.nouns
                    and not after
                    and bool(subject_stems(token.word))
                )
            if is_value and parameter.accepts(word):
                filled.values[parameter.name] = word
                filled.used.add(token)
                return

    def _is_name(self, word: str) -> bool:
        own = subject_stems(word)
        if "-" in word or word in FREQUENCIES:
            return bool(own)
        is_inflected = word.endswith(("ed", "ing", "ly"))
        is_ordinary = own & self.vocabulary or any(map(is_common, own)) or verbs.is_verb(word)
        return bool(own) and not (is_inflected or is_ordinary)

    def names_one(self, filled: FilledArguments) -> bool:
        given = (p for p in self.parameters if p.name in filled.values)
        return any("id" in p.roles or "latest" in p.words for p in given)

    def _free(self, role: str | None, filled: FilledArguments) -> list[Parameter]:
        free = (p for p in self.parameters if p.name not in filled.values)
        return [p for p in free if role is None or role in p.roles]

    def _nouns(self, parameter: Parameter) -> set[str]:
        return {word for noun in parameter.nouns for word in (noun, *self.synonyms.get(noun, ()))}

    def _find(
        self, phrase: str, tokens: Sequence[RequestToken]
    ) -> Iterator[Sequence[RequestToken]]:
        """Find the phrase or a synonym. Stems would not do: `runs` does not mean `running`."""
        phrase = phrase.lower()
        forms = {phrase, f"{phrase}s", phrase.removesuffix("s"), *self.synonyms.get(phrase, ())}
        if phrase.endswith("ed"):
            forms |= {phrase[:-2], phrase[:-1]}
        words = [token.word for token in tokens]
        for form in map(str.split, sorted(forms)):
            for at in range(len(words)):
                if form and words[at : at + len(form)] == form:
                    yield tokens[at : at + len(form)]


def _with_neighbours(tokens: Sequence[RequestToken]) -> Iterator[tuple[str, RequestToken, str]]:
    words = ["", *(token.word for token in tokens), ""]
    return zip(words, tokens, words[2:], strict=False)
