"""The connection to Temporal."""

import asyncio
import re

from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfigProfile

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util.urls import mask

_CONNECT_TIMEOUT_S = 10


async def connect_temporal(
    env: Environment, data_converter: DataConverter = DataConverter.default
) -> Client:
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
        profile = ClientConfigProfile.load(disable_file=True, override_env_vars=variables)
        connecting = Client.connect(
            **profile.to_client_connect_config(), data_converter=data_converter
        )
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


def _root_cause(debug_text: str) -> str:
    """Return the last message or error in the nested Rust values that the SDK prints."""
    causes: list[str] = re.findall(r'(?<=message: ")[^"]+|(?<=error: )\w+\(\w+\)', debug_text)
    return causes[-1] if causes else debug_text
