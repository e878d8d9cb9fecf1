"""Removing a model's reasoning from its reply."""

import re

from cerebrum.spec.replies.scanner import NoJson

_NAMES = "think|thinking|thought|reasoning"
# A tag inside a JSON string or in code is only mentioned, so those are matched and skipped.
_INLINE = rf"""[:,\[]\s*+"(?:[^"\\\n]++|\\.)*+"(?=\s*+[,:\]}}])
    | ``[^`\n]++`` | (?<!`)`[^`\n]++`
    | <(?P<closing>/?)(?P<name>{_NAMES})>"""
_FENCED = r"""(?:^|(?<=>))[ \t]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n
    (?s:.*?)(?:^[ \t]*+(?P=fence)|(?P<unclosed>\Z))"""
_FLAGS = re.VERBOSE | re.IGNORECASE | re.MULTILINE
_TAG_OR_QUOTE = re.compile(f"{_FENCED} | {_INLINE}", _FLAGS)
_TAG_OR_INLINE = re.compile(_INLINE, _FLAGS)
_ANY_TAG = re.compile(rf"</?(?:{_NAMES})>", re.IGNORECASE)
# A closing tag in the middle of a sentence, perhaps just after its opening one.
_MENTION = re.compile(
    rf"(?<=\w )(?:<(?:{_NAMES})>[^<\n]{{0,12}})?</(?:{_NAMES})>(?= (?-i:[a-z])|[.,;:)])",
    re.IGNORECASE,
)
_MAX_TAGS = 100

VENDOR_TAGS = {
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<seed:think>": "</seed:think>",  # ByteDance Seed
}
"""Other opening and closing tags, in lower case. They count only at the start of a reply."""


def without_vendor_block(text: str) -> str:
    """Drop the block that opens the reply, if it is between `VENDOR_TAGS`."""
    start = text.lstrip()
    for opening, closing in VENDOR_TAGS.items():
        if start[: len(opening)].lower() == opening:
            end = re.search(re.escape(closing), start, re.IGNORECASE)
            return start[end.end() :].strip() if end else ""
    return text


def without_reasoning(text: str, *, is_prose: bool = False) -> str:
    """Drop each reasoning block, and all that comes before a closing tag with no opening one.

    Some servers put the opening tag in the prompt, so that the reply starts inside the block.
    In prose, a tag that a sentence only mentions stays.
    """
    if not _ANY_TAG.search(text):
        return text
    kept: list[str] = []
    start = position = tags = 0
    pattern = _TAG_OR_QUOTE
    while tag := pattern.search(text, position):
        position = tag.end()
        if tag.lastgroup == "unclosed":
            # A fence that never closes hides nothing. No later one is searched to the end again.
            pattern, position = _TAG_OR_INLINE, tag.end("fence")
        if tag["name"] and (tags := tags + 1) > _MAX_TAGS:
            raise NoJson(f"The reply has over {_MAX_TAGS} reasoning tags.")
        if not tag["name"] or (tag["closing"] and start):
            continue
        if is_prose and (mention := _MENTION.match(text, tag.start())):
            position = mention.end()
            continue
        if not tag["closing"]:
            closing = f"(?<!`)</{tag['name']}>|</{tag['name']}>(?!`)"
            end = re.compile(closing, re.IGNORECASE).search(text, position)
            if end is None and text[: tag.start()].rstrip(" \t")[-1:] not in ("", "\n"):
                continue  # It is mentioned in a sentence.
            if end is None:
                raise NoJson(f"The reply ends inside <{tag['name']}>, before any answer.")
            kept.append(text[start : tag.start()])
            position = end.end()
        start = position
    return "\n".join([*kept, text[start:]]).strip() if start else text
