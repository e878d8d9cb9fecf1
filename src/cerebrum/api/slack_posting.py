"""Keeps Slack in step with the approvals table. No job knows of it, so none can wait for it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from cerebrum.api import slack_blocks, slack_setup
from cerebrum.api.backend import Backend
from cerebrum.api.slack_setup import Setup
from cerebrum.api.slack_store import Message, Messages
from cerebrum.errors import CerebrumError, InputError
from cerebrum.telemetry import metrics

MAX_PAUSE_S = 300

_log = logging.getLogger(__name__)
_POLL_S = 1.0
_BATCH = 20
_GONE = ("message_not_found", "cant_update_message", "edit_window_closed", "is_archived")


async def keep_posted(backend: Backend) -> None:
    complaint = ""
    while True:
        wait_s = _POLL_S
        try:
            wait_s = await catch_up(backend)
            complaint = ""
        except Exception as error:
            if complaint != (complaint := str(error)):
                unforeseen = not isinstance(error, CerebrumError)
                _log.error("Nothing is posted to Slack for now. %s", error, exc_info=unforeseen)
        await asyncio.sleep(wait_s)


async def catch_up(backend: Backend) -> float:
    """Post or update some of the messages that are due. Returns how long to wait after it."""
    env = backend.environment()
    if slack_setup.TOKEN not in env:
        return _POLL_S
    slack_setup.secret(env, slack_setup.SIGNING_SECRET)  # Without it, no button would work.
    setup, slack = slack_setup.load_setup(env), slack_setup.web_client(env)
    if not setup.tenants:
        raise InputError("invalid_config", "slack.yaml names no tenant. Add one, with its channel.")
    messages = Messages(backend.database)
    await messages.add_new_gates(setup.tenants)
    for _ in range(_BATCH):
        step = asyncio.create_task(_send_next(messages, slack, setup))
        try:
            if wait_s := await asyncio.shield(step):
                return wait_s
        finally:
            # A process that stopped between a post and its record would leave it to be repeated.
            await asyncio.wait([step])
    return 0


async def _send_next(messages: Messages, slack: WebClient, setup: Setup) -> float:
    message = await messages.claim(setup.tenants)
    if message is None:
        return _POLL_S
    try:
        place = await asyncio.to_thread(_send, slack, message, setup)
    except Exception as error:
        return await _failed(messages, message, error)
    metrics.SLACK_SENDS.labels("ok").inc()
    if place:
        await _insist(lambda: messages.posted(message.ticket, *place))
    else:
        await messages.finish(message.ticket)
    return 0


def _send(slack: WebClient, message: Message, setup: Setup) -> tuple[str, str] | None:
    """Gives the channel and the timestamp of a new message."""
    text, blocks = slack_blocks.summary(message), slack_blocks.blocks(message, setup.pages_url)
    if message.status == "open":
        reply = slack.chat_postMessage(
            channel=setup.tenants[message.tenant].channel,
            text=text,
            blocks=blocks,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
        )
        return str(reply.get("channel") or setup.tenants[message.tenant].channel), str(reply["ts"])
    if message.channel and message.ts:
        slack.chat_update(channel=message.channel, ts=message.ts, text=text, blocks=blocks)
    return None


async def _failed(messages: Messages, message: Message, error: Exception) -> float:
    """Put this message off. Returns how long Slack wants to be left alone, if it said."""
    reason, asked_s = repr(error), 0.0
    if isinstance(error, SlackApiError):
        with suppress(AttributeError, ValueError):  # The reply may not be Slack's JSON.
            reason = str(error.response.get("error"))
            headers = {name.lower(): value for name, value in error.response.headers.items()}
            asked_s = min(int(headers.get("retry-after", 0)), MAX_PAUSE_S)
    metrics.SLACK_SENDS.labels("failed").inc()
    _log.warning(
        "Slack did not take the message for gate '%s' of tenant '%s': %.300s",
        *(message.gate.gate_id, message.tenant, reason),
        extra={"job_id": message.job_id},
    )
    if message.ts and reason in _GONE:
        await messages.finish(message.ticket)
    else:
        await messages.put_off(message.ticket, asked_s or min(2**message.failures, MAX_PAUSE_S))
    return asked_s


async def _insist(write: Callable[[], Awaitable[None]]) -> None:
    """Outlast a restart of Postgres, as only this process knows that the post went out."""
    for _ in range(5):
        with suppress(CerebrumError):
            return await write()
        await asyncio.sleep(1)
    return await write()
