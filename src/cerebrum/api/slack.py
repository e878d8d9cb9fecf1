"""The route that Slack calls when someone presses a gate's button."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from typing import Literal
from urllib.parse import parse_qs
from uuid import UUID

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError
from slack_sdk.signature import SignatureVerifier
from starlette.background import BackgroundTask

from cerebrum import limits
from cerebrum.api import slack_blocks, slack_setup
from cerebrum.api.access import Back
from cerebrum.api.backend import Backend
from cerebrum.api.part import Part
from cerebrum.api.slack_blocks import BOX, OPTION
from cerebrum.api.slack_posting import keep_posted
from cerebrum.api.slack_store import Message, Messages
from cerebrum.errors import CerebrumError, InputError
from cerebrum.payloads.job import Decision
from cerebrum.text import storable

PATH = "/slack/actions"

router = APIRouter(include_in_schema=False)
_log = logging.getLogger(__name__)
_NOT_YOURS = "Nothing changed: you are not listed for this gate's tenant. Ask an operator."
_UNSURE = "Cerebrum could not confirm this. If the message does not change soon, try again."


class _Named(BaseModel):
    id: str


class _Action(BaseModel):
    action_id: str
    value: UUID


class _Field(BaseModel):
    value: str | None = None


class _State(BaseModel):
    values: dict[str, dict[str, _Field]] = {}


class _Click(BaseModel):
    type: Literal["block_actions"]
    user: _Named
    channel: _Named | None = None
    actions: list[_Action] = Field(min_length=1)
    state: _State = _State()

    @property
    def typed(self) -> str | None:
        text = self.state.values.get(BOX, {}).get(BOX, _Field()).value
        return storable(text) if text and text.strip() else None


@router.post(PATH)
async def slack_actions(backend: Back, request: Request) -> Response:
    """Slack waits three seconds, so the decision is made after the reply."""
    body = await request.body()
    if not _is_signed(backend, request, body):
        raise InputError("unauthenticated", "The Slack signature is missing, wrong or too old.")
    try:
        click = _Click.model_validate_json(parse_qs(body.decode()).get("payload", [""])[0])
    except ValidationError:
        return Response()  # One of Slack's own checks, or not a gate's button.
    return Response(background=BackgroundTask(_act, backend, click))


def _is_signed(backend: Backend, request: Request, body: bytes) -> bool:
    with suppress(InputError, ValueError, TypeError, OverflowError):  # No secret, or junk.
        secret = slack_setup.secret(backend.environment(), slack_setup.SIGNING_SECRET)
        return SignatureVerifier(secret).is_valid_request(body, dict(request.headers))
    return False


async def _act(backend: Backend, click: _Click) -> None:
    message = None
    try:
        message = await Messages(backend.database).get(click.actions[0].value)
        refusal = await _decide(backend, click, message) if message else _NOT_YOURS
    except CerebrumError as error:
        # Its words are for the operator: they may name addresses and files.
        _log.warning("A click in Slack failed: %s", error, extra=_about(message))
        refusal = _UNSURE
    channel = click.channel.id if click.channel else message and message.channel
    if not (refusal and channel):
        return
    try:
        await asyncio.to_thread(
            slack_setup.web_client(backend.environment()).chat_postEphemeral,
            channel=channel,
            user=click.user.id,
            text=slack_blocks.fit(refusal, slack_blocks.MAX_TEXT),
        )
    except Exception as error:
        _log.warning("Slack did not take a refusal: %.300r", error, extra=_about(message))


async def _decide(backend: Backend, click: _Click, message: Message) -> str | None:
    """Gives the reason if nothing was decided. The workflow checks the role, and who is first."""
    member = slack_setup.load_setup(backend.environment()).member(message.tenant, click.user.id)
    if member is None:
        return _NOT_YOURS
    if message.status != "open":
        return f"Nothing changed. {slack_blocks.outcome(message)}"
    action, typed = click.actions[0].action_id, click.typed
    if len(typed or "") > limits.MAX_DECISION_CHARS:
        return f"Nothing changed: the box takes up to {limits.MAX_DECISION_CHARS:,} characters."
    if action == "answer" and not typed:
        return "Nothing changed: type your answer in the box first."
    options = enumerate(message.gate.options or ())
    meanings = {
        "approve": {"decision": "approve", "comment": typed},
        "reject": {"decision": "reject", "comment": typed},
        "answer": {"decision": "answer", "text": typed},
        **{f"{OPTION}{n}": {"decision": "answer", "text": o, "comment": typed} for n, o in options},
    }
    if action not in meanings:
        return "Nothing changed: this gate has no such button."
    who = {"by": member.name or f"slack:{click.user.id}", "roles": member.roles}
    decision = Decision.model_validate({**meanings[action], **who, "gate_id": message.gate.gate_id})
    refusal = (await backend.client.decide(message.job_id, decision)).refusal
    return f"Nothing changed. {refusal.message}" if refusal else None


def _about(message: Message | None) -> dict[str, str]:
    return {"job_id": message.job_id} if message else {}


PART = Part((router,), open_paths=(PATH,), loop=keep_posted)
