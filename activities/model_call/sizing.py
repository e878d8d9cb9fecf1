"""A request with the bound on its input, from which its worst-case cost follows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cerebrum.activities.services import Services
from cerebrum.catalog.entries import Model, Provider
from cerebrum.llm.client import ModelCall
from cerebrum.llm.input_bound import MAX_BYTES_PER_TOKEN, input_bound
from cerebrum.payloads.activities import core
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.messages import ModelRequest
from cerebrum.policy.call_budget import reservation


@dataclass(frozen=True)
class SizedRequest:
    provider: Provider
    model: Model
    request: ModelRequest
    bound: int
    is_counted: bool = False
    is_lowered: bool = False
    """Whether its output cap was lowered to fit a tenant's cap."""

    @cached_property
    def need(self) -> Amount:
        return reservation(self.model, self.bound, self.request.max_output_tokens)

    @property
    def least(self) -> Amount:
        """The least that it could need, whatever a count of its input says."""
        return reservation(self.model, self.bound // MAX_BYTES_PER_TOKEN, 1)

    async def counted(self, services: Services, call: core.CallRequest) -> Self:
        """Ask the provider to count the input, which may give a tighter bound."""
        provider, model, request = self.provider, self.model, self.request
        contents = await services.attachments.contents(call.job.tenant, model, request.files)
        counting = ModelCall(
            provider, model, request, services.env, lambda _: None, call.path, contents=contents
        )
        tokens = await services.models.count_input(counting)
        request = request.model_copy(update={"counted_tokens": tokens})
        bound = min(self.bound, input_bound(provider, model, request))
        return replace(self, request=request, bound=bound, is_counted=True)

    def lowered(self, output_cap: int) -> Self:
        request = self.request.model_copy(update={"max_output_tokens": output_cap})
        return replace(self, request=request, is_lowered=True)
