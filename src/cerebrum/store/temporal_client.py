"""The connection to Temporal. The SDK's client is slow to import, so it is imported when used."""

from __future__ import annotations

import asyncio
import re
from typing import TYPE_CHECKING, Any

from temporalio.service import ConnectConfig, ServiceClient

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util.urls import mask

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.converter import DataConverter

_CONNECT_TIMEOUT_S = 10


async def connect_temporal(env: Environment, data_converter: DataConverter | None = None) -> Client:
    from temporalio.client import Client
    from temporalio.converter import DataConverter

    return Client(
        await connect_service(env),
        namespace=temporal_namespace(env),
        data_converter=data_converter or DataConverter.default,
    )


def temporal_namespace(env: Environment) -> str:
    return env.get("TEMPORAL_NAMESPACE") or "default"


async def connect_service(env: Environment) -> ServiceClient:
    """Connect using Temporal's standard variables in `env`.

    temporal.toml is never read: a profile meant for another server would redirect this one.
    """
    variables = {
        name: value for name, value in env.items() if value and name.startswith("TEMPORAL_")
    }
    address = variables.get("TEMPORAL_ADDRESS")
    if not address:
        raise InputError(
            ErrorCode.INVALID_CONFIG, "TEMPORAL_ADDRESS is not set. Set it to host:port."
        )
    try:
        connecting = ServiceClient.connect(_connect_config(variables))
        return await asyncio.wait_for(connecting, _CONNECT_TIMEOUT_S)
    except TimeoutError:
        reason = f"no answer in {_CONNECT_TIMEOUT_S} s"
    except (OSError, ValueError, RuntimeError) as error:
        if not isinstance(error, RuntimeError) or "connect" not in str(error):
            message = f"The TEMPORAL_* variables cannot be used: {error}"
            raise InputError(ErrorCode.INVALID_CONFIG, message) from None
        reason = _root_cause(str(error))
    raise CerebrumError(
        ErrorCode.SERVICE_UNREACHABLE,
        f"Cannot reach Temporal at {mask(address)}: {reason}. Check that it is running, and "
        "check TEMPORAL_ADDRESS, TEMPORAL_TLS and TEMPORAL_API_KEY.",
    )


def _connect_config(variables: Environment) -> ConnectConfig:
    if variables.keys() <= {"TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE"}:
        return ConnectConfig(variables["TEMPORAL_ADDRESS"])
    from temporalio.envconfig import ClientConfigProfile  # It imports the client.

    profile = ClientConfigProfile.load(disable_file=True, override_env_vars=variables)
    options: dict[str, Any] = dict(profile.to_client_connect_config())
    options.pop("namespace", None)
    return ConnectConfig(**options)


def _root_cause(debug_text: str) -> str:
    """Return the last message or error in the nested Rust values that the SDK prints."""
    causes: list[str] = re.findall(r'(?<=message: ")[^"]+|(?<=error: )\w+\(\w+\)', debug_text)
    return causes[-1] if causes else debug_text
