"""The part of the configuration that decides which model a level gets, stored with each job."""

from typing import Self

from pydantic import BaseModel

from cerebrum.catalog.entries import Model, Provider
from cerebrum.llm.config import Bands, Catalog, Config, TeamControls
from cerebrum.payloads.workspace import WithoutSandbox
from cerebrum.settings import Environment

# The fields that affect a request's size. Addresses, key names and vendor fields are left out.
_PROVIDER_FIELDS = {"api", "schemas", "framing_tokens", "tool_framing_tokens"}


class ModelSnapshot(BaseModel, extra="forbid"):
    providers: dict[str, Provider]
    models: list[Model]
    bands: Bands
    confirm_above_usd: float

    @classmethod
    def of(cls, config: Config, env: Environment) -> Self:
        offer, known = config.offer(env), config.catalog.providers
        usable = [model for model in offer.models if model.id not in offer.unusable]
        defaults = {name.partition(":")[0]: name for name in offer.defaults}
        return cls(
            providers={
                name: Provider(
                    **known[name].model_dump(include=_PROVIDER_FIELDS),
                    default_model=defaults.get(name),
                )
                for name in dict.fromkeys(model.provider for model in usable)
            },
            models=[m.model_copy(update={"weights": None, "price_change": None}) for m in usable],
            bands=config.bands,
            confirm_above_usd=config.controls.confirm_above_usd,
        )

    def config(self, without_sandbox: WithoutSandbox) -> Config:
        controls = TeamControls(
            confirm_above_usd=self.confirm_above_usd, without_sandbox=without_sandbox
        )
        return Config(Catalog(providers=self.providers, models=self.models), controls, self.bands)
