"""The `ModelClient` that replies from a fixture."""

from cerebrum.evals.replay.player import Player
from cerebrum.llm.client import ModelCall, ModelClient, RecordedError
from cerebrum.llm.input_bound import input_bound
from cerebrum.payloads.messages import AssistantMessage, ModelReply
from cerebrum.policy.call_budget import reservation


class ReplayClient(ModelClient):
    def __init__(self, player: Player) -> None:
        self._player = player

    async def complete(self, call: ModelCall) -> ModelReply:
        model, request = call.model, call.request
        # The workflow lowers a cap to what half of its reservation covers, and no further.
        bound = input_bound(call.provider, model, request)
        need = reservation(model, bound, request.max_output_tokens + 1)
        budget_capped = call.ceiling is not None and not (need + need).within(call.ceiling)
        sent = await self._player.reply(call.path, model.id, request, budget_capped=budget_capped)
        if sent.failure:
            raise RecordedError(sent.failure, sent.usage)
        return ModelReply(AssistantMessage.of(sent.reply or "", sent.tool_calls), sent.usage)

    async def count_input(self, call: ModelCall) -> int | None:
        return self._player.counted_tokens(call.path, call.model.id)

    async def aclose(self) -> None:
        pass
