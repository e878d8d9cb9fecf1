"""Keeps the reasoning that a reply opens with, between tags, out of the text shown live."""

import re
from collections.abc import Callable

from cerebrum.spec.replies.reasoning import VENDOR_TAGS

_OPENING_TAGS = ("<think>", "<thinking>", "<thought>", "<reasoning>", *VENDOR_TAGS)


class AnswerStream:
    """Forwards streamed text, holding back its start until it is known not to be reasoning."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._held = ""
        self._closing_tag = ""
        """The tag that ends the block of reasoning which is open."""
        self._after_reasoning = False
        self._answering = False

    def write(self, piece: str) -> None:
        if self._answering:
            self._on_text(piece)
            return
        self._held += piece
        while self._skip_reasoning():
            start = self._held.lstrip()
            tag = next(
                (tag for tag in _OPENING_TAGS if tag.startswith(start[: len(tag)].lower())), ""
            )
            if not tag:
                self._answering = True
                self.close()
            if not tag or len(start) < len(tag):
                return
            self._held, self._closing_tag = start, VENDOR_TAGS.get(tag, f"</{tag[1:]}")

    def close(self) -> None:
        """Forward what is held, unless the reply ended inside its reasoning."""
        held, self._held = self._held.lstrip() if self._after_reasoning else self._held, ""
        if held and not self._closing_tag:
            self._on_text(held)

    def _skip_reasoning(self) -> bool:
        """Drop the text of the open block, if there is one. Return whether none is left open."""
        if not self._closing_tag:
            return True
        if end := re.search(re.escape(self._closing_tag), self._held, re.IGNORECASE):
            self._held, self._closing_tag, self._after_reasoning = self._held[end.end() :], "", True
            return True
        self._held = self._held[-len(self._closing_tag) :]
        return False
