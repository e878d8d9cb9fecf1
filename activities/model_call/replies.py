"""Parses a model's reply into a level's output."""

import asyncio
from typing import Any, NamedTuple

from cerebrum.activities.services import Services
from cerebrum.payloads.activities.core import CallRequest
from cerebrum.payloads.messages import ModelRequest
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.payloads.value import Value
from cerebrum.policy import opinions
from cerebrum.spec.json_schema.validator import violations
from cerebrum.spec.replies.extractor import extract_json
from cerebrum.spec.replies.reasoning import without_reasoning, without_vendor_block
from cerebrum.spec.replies.scanner import NoJson

# Parsing this much text costs less than starting a thread.
_SHORT_CHARS = 2_000


class _ParsedReply(NamedTuple):
    data: Any
    parsed: bool
    opinion: opinions.Opinion
    unusable: str | None


async def read_reply(
    services: Services, call: CallRequest, request: ModelRequest, reply: str
) -> tuple[Value, str | None]:
    """Return the output, and the reason if it is unusable."""
    if call.reply_schema is None and len(reply) <= _SHORT_CHARS:
        result = _parse(call, request, reply)
    else:
        result = await asyncio.to_thread(_parse, call, request, reply)
    output = await services.blobs.pack(result.data, call.inline_bytes, parsed=result.parsed)
    return output.with_opinion(result.opinion), result.unusable


def _parse(call: CallRequest, request: ModelRequest, reply: str) -> _ParsedReply:
    if not reply.strip():
        return _ParsedReply(reply, False, opinions.Opinion(), "the reply is empty.")
    if call.plan_format >= 2:
        reply = without_vendor_block(reply)
    if (schema := call.reply_schema) is None:
        return _as_text(call, reply, None, tests_verdict=call.verdict_tested)
    is_judge = call.wording.rubric is not None
    try:
        data = extract_json(
            reply,
            lambda data: not violations(schema, data),
            material=request.prompt if is_judge else "",
        )
    except NoJson as error:
        # Without an output_schema, judging the reply is left to the schema verifier.
        unusable = f"the reply is not JSON: {error}" if call.enforce_schema or is_judge else None
        return _as_text(call, reply, unusable, tests_verdict=False)
    problems = violations(schema, data) if call.enforce_schema else None
    unusable = f"the reply does not fit the schema: {'; '.join(problems)}" if problems else None
    return _ParsedReply(data, True, opinions.of_data(data), unusable)


def _as_text(
    call: CallRequest, reply: str, unusable: str | None, *, tests_verdict: bool
) -> _ParsedReply:
    opinion = opinions.of_reply(reply)
    text = _answer_in(reply) if call.plan_format >= 2 else reply
    if not text:
        unusable = unusable or "the reply holds only reasoning, and no answer."
    return _ParsedReply(
        text, False, opinion, unusable or (opinion.problem if tests_verdict else None)
    )


def _answer_in(reply: str) -> str:
    try:
        return without_reasoning(reply, is_prose=True)
    except NoJson:
        return ""


def reasoning_in_cut_reply(cut: ProviderError, cap: int) -> int:
    """Return how many of a cut reply's tokens were reasoning. Many servers do not report that."""
    text, usage = cut.cut_text, cut.usage
    if usage and usage.reasoning:
        return usage.reasoning
    output = usage.output if usage else cap
    written = len(text.encode()) + cut.reasoning_bytes
    if (answered := len(_answer_in(without_vendor_block(text)).encode())) < written:
        return output - output * answered // written
    # A token is at least a byte, so any more were spent out of sight.
    is_at_cap = output >= cap * 0.9 and (usage is not None or not text)
    return max(0, output - len(text.encode())) if is_at_cap else 0
