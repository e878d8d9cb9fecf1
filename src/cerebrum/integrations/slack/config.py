"""Slack's configuration (slack.yaml and the SLACK_* variables) and its Web API client."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator
from slack_sdk import WebClient

from cerebrum import limits, settings
from cerebrum.errors import ErrorCode, InputError
from cerebrum.spec import files
from cerebrum.spec.scenario import StrictModel
from cerebrum.spec.yaml.models import parse_model
from cerebrum.spec.yaml.reader import read_yaml
from cerebrum.util import secrets

TOKEN, SIGNING_SECRET = "SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET"
TIMEOUT_S = 10

_FILE = "slack.yaml"
_UserId = Annotated[str, Field(pattern=r"^[UW][A-Z0-9]+$", examples=["U0123ABCDEF"])]


class SlackMember(StrictModel):
    name: str | None = Field(None, min_length=1, max_length=limits.MAX_NAME_CHARS)
    """The name for the audit trail. Slack's display name is not used: anyone can choose any."""
    roles: list[str] = []


class SlackTenant(StrictModel):
    channel: str = Field(pattern=r"^[CG][A-Z0-9]+$", examples=["C0123ABCDEF"])
    users: dict[_UserId, SlackMember] = {}


class SlackConfig(StrictModel):
    pages_url: str | None = Field(
        None, pattern=r"^https?://[^\s<>|]+$", max_length=500, examples=["https://example.com"]
    )
    tenants: dict[str, SlackTenant] = {}

    @field_validator("tenants")
    @classmethod
    def _check_distinct_channels(cls, tenants: dict[str, SlackTenant]) -> dict[str, SlackTenant]:
        owners: dict[str, str] = {}
        for name, tenant in tenants.items():
            if (other := owners.setdefault(tenant.channel, name)) != name:
                raise ValueError(f"'{other}' and '{name}' share a channel; give each its own")
        return tenants

    def member(self, tenant: str, user_id: str) -> SlackMember | None:
        return self.tenants[tenant].users.get(user_id) if tenant in self.tenants else None


def load_slack_config(env: settings.Environment) -> SlackConfig:
    """Read slack.yaml. It is read on each use, so that a removed user loses access at once."""
    path = settings.config_dir(env) / _FILE
    return (
        _parse(path, files.read_bytes(path, ErrorCode.INVALID_CONFIG))
        if os.path.lexists(path)
        else SlackConfig()
    )


def is_enabled(env: settings.Environment) -> bool:
    """Whether there is a bot token. Buttons need the signing secret too, so raise without it."""
    return TOKEN in env and bool(require_secret(env, SIGNING_SECRET))


def require_secret(env: settings.Environment, variable: str) -> str:
    if not (value := env.get(variable, "").strip()):
        raise InputError(ErrorCode.INVALID_CONFIG, f"Slack needs {variable}: export it.")
    secrets.register(value)
    return value


def web_client(env: settings.Environment) -> WebClient:
    url = env.get("SLACK_API_URL", WebClient.BASE_URL).strip().rstrip("/") + "/"
    # The SDK would repeat a post whose connection broke, though it may have arrived.
    return WebClient(require_secret(env, TOKEN), base_url=url, timeout=TIMEOUT_S, retry_handlers=[])


@lru_cache(maxsize=2)
def _parse(path: Path, content: bytes) -> SlackConfig:
    return parse_model(read_yaml(content, str(path)), SlackConfig, ErrorCode.INVALID_CONFIG)
