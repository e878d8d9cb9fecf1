"""The `openfang` target: hand a goal to an OpenFang agent."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from cerebrum import limits
from cerebrum.brain.registry.variables import expand_variables
from cerebrum.brain.targets.base import BuiltInCall, BuiltInKind, TargetResources, TargetTraits
from cerebrum.brain.targets.http import ServiceSpec, send
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import register_target
from cerebrum.spec.paths import format_path
from cerebrum.spec.problems import quoted, suggest
from cerebrum.spec.scenario import Dollars, Seconds, StrictModel, VerifierUse
from cerebrum.spec.yaml.models import validate

_MESSAGE_BYTES = 64 * limits.KIB
_PARTS = ("goal", "inputs", "limits", "acceptance_criteria")
_EMPTY_REPLY = re.compile(
    r"\[[^\]\[\"]*(no text|no response|without a text)[^\]\[]*\]", re.IGNORECASE
)
_NonBlank = Annotated[str, Field(pattern=r"\S")]


class HandoffLimits(StrictModel):
    timeout_s: Seconds = 600.0
    max_tokens: int | None = Field(None, gt=0)
    max_cost_usd: Dollars | None = None
    max_iterations: int | None = Field(None, gt=0)


class Handoff(StrictModel):
    goal: _NonBlank
    inputs: dict[str, Any]
    limits: HandoffLimits
    acceptance_criteria: list[_NonBlank | VerifierUse] = Field(min_length=1)

    @property
    def message(self) -> str:
        bundle = json.dumps(self.model_dump(exclude_none=True), ensure_ascii=False)
        return f"Reach this goal within its limits, and reply with the result.\n\n{bundle}"


class OpenFangSpec(ServiceSpec):
    agent: str = Field(min_length=1)
    handoff: dict[str, Any] = {}

    @property
    def parts(self) -> dict[str, Any]:
        """A copy of `handoff`, with aliases resolved."""
        parts = dict(self.handoff)
        if "acceptance" in parts:
            parts.setdefault("acceptance_criteria", parts.pop("acceptance"))
        return parts

    @property
    def verifiers(self) -> list[VerifierUse]:
        """The criteria that are verifiers. Malformed ones are reported by `build_handoff`."""
        criteria = self.parts.get("acceptance_criteria")
        read = (validate(VerifierUse, c) for c in criteria) if isinstance(criteria, list) else ()
        return [use for use in read if isinstance(use, VerifierUse)]


def build_handoff(spec: OpenFangSpec, arguments: dict[str, Any], prompt: str) -> Handoff:
    """Build the handoff. Only the registry, never the requester, sets its limits and criteria."""
    fixed = spec.parts
    inputs = {name: value for name, value in arguments.items() if name != "goal"}
    if "goal" in fixed:
        inputs["request"] = arguments.get("goal", prompt)
    fixed_inputs = fixed.pop("inputs", {})
    given = {"goal": arguments.get("goal", prompt), **fixed}
    given["inputs"] = inputs | fixed_inputs if isinstance(fixed_inputs, dict) else fixed_inputs
    result = validate(Handoff, given)
    if isinstance(result, list):
        reason = "; ".join(f"{format_path(f.loc)}: {f.message}".lstrip(": ") for f in result[:5])
    elif len(result.message.encode()) > _MESSAGE_BYTES:
        reason = "it is over OpenFang's limit of 64 KiB"
    else:
        return result
    message = f"nothing was queued, as its handoff is invalid ({reason})."
    raise CerebrumError(ErrorCode.INVALID_HANDOFF, f"{message} It needs {', '.join(_PARTS)}.")


@register_target("openfang")
class OpenFangKind(BuiltInKind[OpenFangSpec]):
    """Its arguments are the handoff, which was built and confirmed before it was queued."""

    model = OpenFangSpec
    aliases = {"agent_id": "agent", "base_url": "url", "bundle": "handoff"}

    async def traits(self, spec: OpenFangSpec, resources: TargetResources) -> TargetTraits:
        return TargetTraits(changes=True)

    async def run(self, call: Any) -> Any:
        spec, bundle = self.spec(call.fields), Handoff.model_validate(call.arguments)
        agents = f"{expand_variables(spec.url, call.resources.context.env).rstrip('/')}/api/agents"
        url = f"{agents}/{await _agent_id(spec, call, agents)}/message"
        with_timeout = spec.model_copy(update={"timeout_s": bundle.limits.timeout_s})
        reply = await send(with_timeout, call, "POST", url, True, {"message": bundle.message})
        return _check_reply(reply.fields(), bundle.limits)


async def _agent_id(spec: OpenFangSpec, call: BuiltInCall, url: str) -> UUID:
    with suppress(ValueError):
        return UUID(spec.agent)
    reply = await send(spec, call, "GET", url, False)
    try:
        known = {agent["name"]: agent["id"] for agent in json.loads(reply.body)}
        if spec.agent in known:
            return UUID(known[spec.agent])
    except (ValueError, TypeError, KeyError, AttributeError):
        raise CerebrumError(
            ErrorCode.TARGET_FAILED, "OpenFang's list of agents cannot be read."
        ) from None
    message = f"OpenFang has no agent {quoted(spec.agent)}. {suggest(spec.agent, known)}"
    raise CerebrumError(ErrorCode.INVALID_CONFIG, message)


def _check_reply(reply: dict[str, Any], allowed: HandoffLimits) -> str:
    text = reply.get("response")
    if not isinstance(text, str) or not text.strip() or _EMPTY_REPLY.fullmatch(text.strip()):
        raise CerebrumError(ErrorCode.NOT_DELIVERED, "the agent gave no result.")
    usage = {key: value for key, value in reply.items() if isinstance(value, int | float)}
    used = {
        "max_tokens": usage.get("input_tokens", 0) + usage.get("output_tokens", 0),
        "max_cost_usd": usage.get("cost_usd", 0),
        "max_iterations": usage.get("iterations", 0),
    }
    for name, amount in used.items():
        if (limit := getattr(allowed, name)) is not None and amount > limit:
            raise CerebrumError(
                ErrorCode.NOT_DELIVERED, f"the agent used {amount}, and {name} is {limit}."
            )
    return text
