"""A provider and a model, as the catalog describes them. Workflow code may import this."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from cerebrum.spec.scenario import Effort, Strict

Tier = Literal["free", "cheap", "mid", "frontier"]
Api = Literal["anthropic", "openai_responses", "openai_chat"]
Rate = Annotated[float, Field(ge=0)]


class Provider(Strict):
    api: Api
    base_url: str | None = None
    api_key_env: str | None = None
    default_model: str | None = None


class Rates(Strict):
    """USD per million tokens. A cache rate left out is the input rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class PriceStep(Rates):
    above_tokens: int = Field(gt=0)
    """A longer prompt puts the whole request on these rates."""


class Price(Rates):
    steps: list[PriceStep] = []


class Quota(Strict):
    requests_per_minute: int | None = Field(None, gt=0)
    tokens_per_minute: int | None = Field(None, gt=0)
    requests_per_day: int | None = Field(None, gt=0)
    tokens_per_day: int | None = Field(None, gt=0)


class Weights(Strict):
    """Where a local model is downloaded from."""

    huggingface: str
    files: list[str] = Field(min_length=1)


class Model(Strict):
    id: str = Field(pattern=r"^[^:\s]+:\S+$")
    tier: Tier
    strength: int = Field(ge=0, le=100)
    context_tokens: int = Field(gt=0)
    max_output_tokens: int = Field(gt=0)
    price: Price
    features: list[str] = []
    efforts: list[Effort] = []
    quota: Quota | None = None
    weights: Weights | None = None

    @property
    def provider(self) -> str:
        return self.id.partition(":")[0]

    @property
    def wire_name(self) -> str:
        return self.id.partition(":")[2]
