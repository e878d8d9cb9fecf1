"""Removing a model's reasoning from its reply."""

import re

from cerebrum.spec.replies.scanner import NoJson

_NAMES = "think|thinking|thought|reasoning"
# A tag inside a JSON string or in inline code is only mentioned, so those are matched and skipped.
_TAG = re.compile(
    rf"""[:,\[]\s*+"(?:[^"\\\n]++|\\.)*+"(?=\s*+[,:\]}}])
       | `</?(?:{_NAMES})>`
       | <(?P<closing>/?)(?P<name>{_NAMES})>""",
    re.VERBOSE | re.IGNORECASE,
)
_ANY_TAG = re.compile(rf"</?(?:{_NAMES})>", re.IGNORECASE)
_MAX_TAGS = 100


def without_reasoning(text: str) -> str:
    """Drop each reasoning block, and all that comes before a closing tag with no opening one.

    Some servers put the opening tag in the prompt, so that the reply starts inside the block.
    """
    if not (tags := len(_ANY_TAG.findall(text))):
        return text
    if tags > _MAX_TAGS:
        raise NoJson(f"The reply has over {_MAX_TAGS} reasoning tags.")
    kept: list[str] = []
    start = position = 0
    while tag := _TAG.search(text, position):
        position = tag.end()
        if not tag["name"] or (tag["closing"] and start):
            continue
        if not tag["closing"]:
            end = re.compile(f"</{tag['name']}>", re.IGNORECASE).search(text, position)
            if end is None and text[: tag.start()].rstrip(" \t")[-1:] not in ("", "\n"):
                continue  # It is mentioned in a sentence.
            if end is None:
                raise NoJson(f"The reply ends inside <{tag['name']}>, before any answer.")
            kept.append(text[start : tag.start()])
            position = end.end()
        start = position
    return "\n".join([*kept, text[start:]]).strip()
