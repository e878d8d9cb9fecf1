"""Tries a model with a few tiny real calls, and compares what happens with its catalog entry."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from pydantic import BaseModel, Field

from cerebrum.catalog.effort import effort_for, reasons
from cerebrum.catalog.entries import Model, Provider
from cerebrum.catalog.pricing import Usage, cost, worst_case
from cerebrum.llm.client import ModelCall, ModelClient
from cerebrum.llm.input_bound import input_bound
from cerebrum.payloads.messages import (
    AssistantMessage,
    Message,
    ModelRequest,
    TextPart,
    ToolMessage,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from cerebrum.payloads.provider_errors import ProviderError
from cerebrum.policy.call_size import MIN_ROOM
from cerebrum.settings import Environment
from cerebrum.spec.json_schema.validator import violations
from cerebrum.spec.replies.extractor import extract_json
from cerebrum.spec.replies.reasoning import without_reasoning, without_vendor_block
from cerebrum.spec.replies.scanner import NoJson
from cerebrum.util.text import clip

# The answers are a few tokens long. The rest is for models that reason first.
_OUTPUT_CAP = 1_024
_TIMEOUT_S = 120
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
_TOOL = ToolSpec(name="get_weather", description="Get a city's weather.", parameters=_SCHEMA)
_TOOL_RESULT = "Sunny, 21 degrees."
# Bytes that a token of the first tool turn may take when it is sent back.
_BYTES_PER_TOKEN = 8


class ProbeResult(BaseModel):
    status: Literal["ok", "failed", "skipped"]
    message: str = ""


class ModelReport(BaseModel):
    id: str
    text: ProbeResult = ProbeResult(status="skipped")
    json_reply: ProbeResult = Field(ProbeResult(status="skipped"), serialization_alias="json")
    tool_call: ProbeResult = ProbeResult(status="skipped")
    disagreements: list[str] = []
    """Where the catalog differs from what the model did, each with the change to make."""
    cost_usd: float = 0
    ok: bool = False
    """Whether it did all that its catalog entry says."""


class _WrongReply(Exception):
    pass


def _question(text: str, cap: int = _OUTPUT_CAP, **fields: Any) -> ModelRequest:
    message = UserMessage(parts=[TextPart(text=text)])
    return ModelRequest(messages=[message], max_output_tokens=cap, **fields)


def _has_tagged_reasoning(text: str) -> bool:
    try:
        return without_reasoning(without_vendor_block(text), is_prose=True) != text
    except NoJson:
        return True


class ModelCheck:
    """The check of one model. It never spends more than `worst_case_usd`."""

    def __init__(
        self, client: ModelClient, provider: Provider, model: Model, env: Environment
    ) -> None:
        self._client, self.provider, self.model, self._env = client, provider, model, env
        self.report = ModelReport(id=self.model.id)
        self._spent = 0
        lowest = effort_for(self.model, "none") or effort_for(self.model, "low")
        # One that cannot stop reasoning gets the room that a job would give it.
        cap = min(_OUTPUT_CAP + MIN_ROOM * reasons(model, lowest), model.max_output_tokens)
        # The first is sent no effort, to see whether the model reasons by default.
        self._text = _question("Reply with the one word: ready")
        self._json = _question(
            "Give the capital of France, as JSON.",
            cap,
            reply_schema=_SCHEMA,
            effort=lowest,
            temperature=0.5,
        )
        self._tool = _question(
            "What is the weather in Paris? Use the tool.", cap, tools=[_TOOL], effort=lowest
        )
        requests = (self._text, self._json, self._tool)
        sizes = [(self._bound(request), request.max_output_tokens) for request in requests]
        sizes.append((self._bound(self._tool) + _BYTES_PER_TOKEN * _OUTPUT_CAP, cap))
        self._limit = sum(worst_case(self.model.price, *size) for size in sizes)

    @property
    def worst_case_usd(self) -> float:
        return self._limit / 1e6

    async def run(self) -> ModelReport:
        report = self.report
        report.text = await self._probe(self._answers_in_text)
        if report.text.status == "failed":
            return report
        report.json_reply = await self._probe(self._answers_in_json)
        report.tool_call = await self._probe(self._calls_a_tool)
        has_tools, used_tool = "tools" in self.model.features, report.tool_call.status == "ok"
        if used_tool and not has_tools:
            self._disagree("It called a tool. Add `tools` to its `features`.")
        works = report.json_reply.status == "ok" and used_tool == has_tools
        report.ok = works and not report.disagreements
        return report

    async def _probe(self, probe: Callable[[], Awaitable[None]]) -> ProbeResult:
        try:
            await probe()
        except (ProviderError, _WrongReply) as error:
            return ProbeResult(status="failed", message=str(error))
        return ProbeResult(status="ok")

    async def _answers_in_text(self) -> None:
        try:
            reply = await self._send(self._text)
        except ProviderError as error:
            if error.fault == "model_not_found":
                self._disagree("The provider has no such model for this key. Check its `id`.")
            if error.fault != "reply_truncated":  # A long answer still shows that the model works.
                raise
            if error.reasoning_bytes or _has_tagged_reasoning(error.cut_text):
                self._saw_reasoning()
            return
        if _has_tagged_reasoning(reply.text):
            self._saw_reasoning()
        if not reply.text.strip():
            raise _WrongReply("The reply is empty.")

    async def _answers_in_json(self) -> None:
        reply = await self._send_what_it_takes(self._json)
        try:
            data = extract_json(reply.text, lambda data: not violations(_SCHEMA, data))
        except NoJson:
            data = None
        if violations(_SCHEMA, data):
            if "json_schema" in self.model.features:
                self._disagree("It ignores a reply schema. Take `json_schema` from its `features`.")
            raise _WrongReply(f"The reply does not fit the schema: {clip(reply.text, 200)!r}")

    async def _calls_a_tool(self) -> None:
        try:
            reply = await self._send_what_it_takes(self._tool)
        except ProviderError as error:
            if error.fault in ("bad_request", "model_not_found") and "tools" in self.model.features:
                self._disagree("It refuses tools. Take `tools` from its `features`.")
            raise
        if not any(call.name == _TOOL.name and not call.rejection for call in reply.tool_calls):
            raise _WrongReply(f"It did not call the tool: {clip(reply.text, 200)!r}")
        # Many providers take the call, and then refuse the history that holds it.
        results = ToolMessage(parts=[ToolResult(text=_TOOL_RESULT) for _ in reply.tool_calls])
        messages: list[Message] = [*self._tool.messages, reply, results]
        await self._send_what_it_takes(self._tool.model_copy(update={"messages": messages}))

    async def _send_what_it_takes(self, request: ModelRequest) -> AssistantMessage:
        """Send a request. If it is refused, which is free, find the setting that is the cause."""
        try:
            return await self._send(request)
        except ProviderError as error:
            if error.fault != "bad_request":
                raise
            refusal = error
        for advice, simpler, model in self._without_one_setting(request):
            try:
                reply = await self._send(simpler, model)
            except ProviderError as error:
                if error.fault != "bad_request":
                    raise
            else:
                self._disagree(advice)
                return reply
        raise refusal

    def _without_one_setting(self, request: ModelRequest) -> list[tuple[str, ModelRequest, Model]]:
        model, variants = self.model, []
        if request.temperature is not None:
            advice = "It refuses `temperature`. List that in its `refuses`."
            variants.append((advice, request.model_copy(update={"temperature": None}), model))
        if request.effort:
            advice = f"It refuses the effort `{request.effort}`. Take that from its `efforts`."
            variants.append((advice, request.model_copy(update={"effort": None}), model))
        if request.reply_schema and "json_schema" in model.features:
            advice = "It refuses a reply schema. Take `json_schema` from its `features`."
            features = [name for name in model.features if name != "json_schema"]
            variants.append((advice, request, model.model_copy(update={"features": features})))
        return variants

    async def _send(self, request: ModelRequest, model: Model | None = None) -> AssistantMessage:
        model = model or self.model
        bound = input_bound(self.provider, model, request)
        most = worst_case(model.price, bound, request.max_output_tokens)
        if self._spent + most > self._limit:
            raise _WrongReply("Another call could pass the cost that was stated.")
        call = ModelCall(self.provider, model, request, self._env, lambda _: None)
        usage = None
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                reply = await self._client.complete(call)
            usage = reply.usage
        except TimeoutError:
            raise _WrongReply(f"There was no whole reply in {_TIMEOUT_S} s.") from None
        except ProviderError as error:
            usage = error.usage
            raise
        finally:
            self._spent += cost(model.price, usage) if usage else most
            self.report.cost_usd = self._spent / 1e6
            if usage:
                self._compare_usage(request, bound, usage)
        if usage is None:
            self._disagree("It reports no usage, so each call will be charged its worst case.")
        return reply.message

    def _compare_usage(self, request: ModelRequest, bound: int, usage: Usage) -> None:
        if usage.prompt > bound:
            key = "tool_framing_tokens" if request.tools else "framing_tokens"
            self._disagree(
                f"It billed {usage.prompt - bound:,} input tokens more than were reserved, so a "
                f"budget can be passed. Raise its provider's `{key}` by that much."
            )
        if usage.output > request.max_output_tokens:
            self._disagree(
                "It wrote past the output cap, so a budget can be passed. Check its provider's "
                "`max_tokens_field`."
            )
        if request is self._text and usage.reasoning:
            self._saw_reasoning()

    def _saw_reasoning(self) -> None:
        if not reasons(self.model, None):
            self._disagree("It reasons when sent no effort. Give it `reasons_by_default: true`.")

    def _bound(self, request: ModelRequest) -> int:
        return input_bound(self.provider, self.model, request)

    def _disagree(self, advice: str) -> None:
        if advice not in self.report.disagreements:
            self.report.disagreements.append(advice)
