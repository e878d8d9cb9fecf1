"""Generate an operation's description and anchors from its name and its summary."""

import re
from itertools import groupby
from typing import Any

from cerebrum.brain.packs.operations import PackOperation

_MARKUP = re.compile(r"\]\([^()\s]*\)|</?[a-z][^<>]{0,80}>|\[![A-Z]+\]|[\[\]`]|\*\*")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?](?:\s|$)")
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_BOILERPLATE = re.compile(r"^(?:use )?this (?:endpoint|tool|method|operation|api)(?: to)? ", re.I)
_DETERMINERS = re.compile(r"^(?:(?:an?|the|all|of|new) )+")
_SELF = ("user", "me", "my", "self")
_VERSION = re.compile(r"api|v\d+")
_CALLER = re.compile(
    r"\b(?:the |an? )?(?:authenticated|current|logged.in|signed.in) user('s)?", re.I
)
# The verbs that APIs use, and how people say each. `{}` is the rest of the summary.
_WORDINGS = {
    "list": ("list {}", "what {} are there", "show me all {}"),
    "get": ("show me {}", "details of {}", "what is {}"),
    "search": ("find {}", "look for {}"),
    "create": ("add {}", "make a new {}", "open {}"),
    "add": ("put {}", "give {}"),
    "update": ("change {}", "set {}"),
    "delete": ("remove {}", "get rid of {}"),
    "check": ("is {}", "tell me whether {}"),
}
_VERBS = {
    **{verb: verb for verb in _WORDINGS},
    **dict.fromkeys(("return", "retrieve", "fetch", "show", "read", "view", "describe"), "get"),
    **dict.fromkeys(("edit", "modify", "patch", "change"), "update"),
    **dict.fromkeys(("remove", "destroy"), "delete"),
    **dict.fromkeys(("find", "query"), "search"),
}
# The same for the nouns that are most often shortened.
_SHORT_FORMS = {
    "repository": "repo",
    "repositories": "repos",
    "organization": "org",
    "directory": "folder",
    "directories": "folders",
    "pull request": "PR",
    "application": "app",
    "configuration": "config",
}
_LONG_FORM = re.compile(rf"\b({'|'.join(_SHORT_FORMS)})")


def plain_text(value: Any, limit: int) -> str:
    """Return the start of a description as one line, with no Markdown or control characters."""
    if not isinstance(value, str):
        return ""
    text = " ".join(_MARKUP.sub("", value[: 4 * limit]).split())
    text = "".join(filter(str.isprintable, text)) if not text.isprintable() else text
    return text if len(text) <= limit else text[:limit].rsplit(" ", 1)[0]


def first_sentence(value: Any) -> str:
    """Return the first sentence, after any heading or quoted note."""
    lines = value[:4_000].splitlines() if isinstance(value, str) else []
    body = "\n".join(line.strip() for line in lines if not line.lstrip().startswith((">", "#")))
    return _SENTENCE_END.split(plain_text(body.strip().partition("\n\n")[0], 200))[0]


def describe(operation: PackOperation) -> str:
    """Return its summary. Many share one, such as "Create a hook", so the route is added."""
    summary = operation.summary or operation.details or _words(operation.name) or operation.name
    return (
        f"{summary.rstrip('.')} ({plain_text(operation.route, 200)})"
        if operation.route
        else summary
    )


def routing_phrases(operation: PackOperation, pack: str) -> list[str]:
    """Return its name in words, and its summary as people say it, with what its path is about."""
    name = _words(operation.name)
    summary = first_sentence(operation.summary or operation.details) or name
    summary = _CALLER.sub(lambda m: "my" if m[1] else "me", _BOILERPLATE.sub("", summary)).lower()
    phrases = [name, operation.details]
    if operation.route:
        segments = operation.target["path"].split("/")
        parts = [part for part in segments if part and not _VERSION.fullmatch(part)]
        wordings, rest = _split_verb(summary, is_list="items" in (operation.result or {}))
        scope = _scope(parts, summary)
        phrases += [summary + scope, *_reworded(wordings, rest + scope)]
        if example := _example(parts, operation):
            phrases += [wording.format(example) for wording in wordings[:2]]
    else:
        # A tool's description is written for a model, so its name is nearer to what people say.
        own = name.removeprefix(f"{_words(pack)} ")
        phrases += [summary, *_reworded(*_split_verb(summary))[:1], *_reworded(*_split_verb(own))]
    return list(dict.fromkeys(filter(None, phrases)))


def _split_verb(text: str, *, is_list: bool = False) -> tuple[tuple[str, ...], str]:
    """Return the ways to say the text's first word, and the words that follow it."""
    word, _, rest = text.partition(" ")
    verb = _VERBS.get(word) or _VERBS.get(re.sub("e?s$", "", word)) or _VERBS.get(word[:-1])
    if not (verb and rest):
        return (re.sub("[{}]", "", word) + " {}",), rest
    wordings = _WORDINGS["list" if verb == "get" and is_list else verb]
    return wordings, re.sub(r"^(?:an? list of |if |whether |for )", "", rest)


def _reworded(wordings: tuple[str, ...], subject: str) -> list[str]:
    phrases = []
    for number, wording in enumerate(wordings):
        is_bare = wording.startswith(("what {", "show me all", "make a new"))
        phrase = wording.format(_DETERMINERS.sub("", subject) if is_bare else subject).strip()
        phrases.append(phrase if number % 2 else _shortened(phrase))
    return phrases


def _scope(parts: list[str], summary: str) -> str:
    """Return words such as " in repo" for the start of the path, unless the summary has them."""
    if len(parts) < 2 or "{" in parts[0]:
        return ""
    if parts[0] in _SELF and "{" not in parts[1]:
        return "" if re.search(r"\b(my|me)\b", summary) else " in my account"
    owner = _words(parts[0]).removesuffix("s")
    return "" if owner[:4] in summary else f" in {owner}"


def _example(parts: list[str], operation: PackOperation) -> str:
    """Read a path from its end, with values: `comments of issue 12 in acme/shop`."""
    things: list[str] = []
    schemas = (operation.arguments or {}).get("properties", {})
    for is_slot, group in groupby(parts, lambda part: "{" in part):
        names = [part.strip("{}") for part in group]
        if not is_slot:
            things.append(_words(" ".join(names)))
        elif things:
            things[-1] = things[-1].removesuffix("s")
            if schemas.get(names[0], {}).get("type") in ("integer", "number"):
                things[-1] += " 12"
            elif len(names) == 2:
                things[-1] = "example/project"
            else:
                things[-1] += " alex" if "user" in names[0] else " example"
    return " in ".join(reversed(things)) if any("{" in part for part in parts) else ""


def _shortened(phrase: str) -> str:
    return _LONG_FORM.sub(lambda match: _SHORT_FORMS[match[1]], phrase)


def _words(name: str) -> str:
    return " ".join(dict.fromkeys(word.lower() for word in _WORD.findall(name)))
