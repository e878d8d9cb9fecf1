"""Earlier turns as messages, and how much of a model's context and of the budget they may take."""

from collections.abc import Mapping, Sequence
from typing import Any

from cerebrum.catalog.entries import Model
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.messages import AssistantMessage, Message, TextPart, UserMessage
from cerebrum.policy.call_budget import reservation
from cerebrum.util.values import as_text

# Providers refuse an empty message, and some chat templates refuse two of one role in a row.
_NO_PROMPT = "[No text.]"
_NO_REPLY = "[No reply was sent.]"
_BYTES_PER_TOKEN = 3
_FRAMING_TOKENS = 12
"""The role markers around a turn's two messages."""


def as_texts(turn: Mapping[str, Any], *, wants_json: bool) -> tuple[str, str]:
    """Return what the user and the assistant said.

    An object with one field of text, such as a form's values, is given as that text: a model that
    sees its earlier replies as JSON answers in JSON.
    """
    prompt, output = turn["prompt"], turn["output"]
    if not wants_json and isinstance(output, dict) and len(output) == 1:
        (only,) = output.values()
        output = only if isinstance(only, str) else output
    reply = "" if output is None else as_text(output)
    return prompt if prompt.strip() else _NO_PROMPT, reply if reply.strip() else _NO_REPLY


def as_messages(turns: Sequence[tuple[str, str]]) -> list[Message]:
    messages: list[Message] = []
    for prompt, reply in turns:
        messages += [UserMessage(parts=[TextPart(text=prompt)]), AssistantMessage.of(reply)]
    return messages


def expected_tokens(turn: tuple[str, str]) -> int:
    size = sum(len(text.encode(errors="replace")) for text in turn)
    return size // _BYTES_PER_TOKEN + _FRAMING_TOKENS


def context_room(model: Model, prompt_tokens: int, cap: int, *, has_tools: bool) -> int:
    """Return the tokens that are left for history, beside the prompt and room for the reply."""
    context = model.context_tokens
    # A tool loop grows. Otherwise the cap gives way if it is most of the context.
    kept_free = context // 2 if has_tools else min(cap, context // 2)
    return context - kept_free - prompt_tokens


def budget_ceiling(model: Model, bound: int, cap: int, held: Amount) -> Amount:
    """Return the most that a call may reserve with history. `bound` is its input without any.

    History takes no more than half of `held`, so that later calls can be paid for, and never what
    the reply needs. If the cap will have to be lowered anyway, the two share what is left.
    """
    prompt, call = reservation(model, bound, 0), reservation(model, bound, cap)
    spare = (held - call).at_most(held // 2) if call.within(held) else (held - prompt) // 2
    ceiling = call + spare
    # A model whose rate limit is smaller than a call is passed over.
    quota = model.quota.fewest_tokens if model.quota else None
    if quota and call.tokens <= quota < ceiling.tokens:
        return Amount(micro_usd=ceiling.micro_usd, tokens=quota)
    return ceiling
