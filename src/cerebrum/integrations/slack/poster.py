"""The loop that mirrors the approvals table to Slack. It is outside jobs, so it delays none."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.integrations.slack.blocks import gate_blocks, notification_text
from cerebrum.integrations.slack.config import (
    SlackConfig,
    is_enabled,
    load_slack_config,
    web_client,
)
from cerebrum.integrations.slack.messages import GateMessage, GateMessages
from cerebrum.settings import Environment
from cerebrum.store.database import Database
from cerebrum.telemetry import metrics

MAX_PAUSE_S = 300

_log = logging.getLogger(__name__)
_POLL_S = 1.0
_BATCH = 20
_FATAL_ERRORS = ("message_not_found", "cant_update_message", "edit_window_closed", "is_archived")


async def run_poster(database: Database, environment: Callable[[], Environment]) -> None:
    last_error = ""
    while True:
        wait_s = _POLL_S
        try:
            wait_s = await _send_batch(GateMessages(database), environment())
            last_error = ""
        except Exception as error:
            if last_error != (last_error := str(error)):
                unexpected = not isinstance(error, CerebrumError)
                _log.error("Nothing is posted to Slack for now. %s", error, exc_info=unexpected)
        await asyncio.sleep(wait_s)


async def _send_batch(messages: GateMessages, env: Environment) -> float:
    """Post or update a batch of the messages that are due. Return how long to wait next."""
    if not is_enabled(env):
        return _POLL_S
    config, slack = load_slack_config(env), web_client(env)
    if not config.tenants:
        raise InputError(
            ErrorCode.INVALID_CONFIG, "slack.yaml names no tenant. Add one, with its channel."
        )
    await messages.add_new_gates(config.tenants)
    for _ in range(_BATCH):
        sending = asyncio.create_task(_send_next(messages, slack, config))
        try:
            if wait_s := await asyncio.shield(sending):
                return wait_s
        finally:
            # Finish even if cancelled: a post that is not recorded would be sent again.
            await asyncio.wait([sending])
    return 0


async def _send_next(messages: GateMessages, slack: WebClient, config: SlackConfig) -> float:
    message = await messages.claim(config.tenants)
    if message is None:
        return _POLL_S
    try:
        posted = await asyncio.to_thread(_send, slack, message, config)
    except Exception as error:
        return await _handle_failure(messages, message, error)
    metrics.SLACK_SENDS.labels("ok").inc()
    if posted:
        await _retry_write(lambda: messages.mark_posted(message.ticket, *posted))
    else:
        await messages.mark_done(message.ticket)
    return 0


def _send(slack: WebClient, message: GateMessage, config: SlackConfig) -> tuple[str, str] | None:
    """Post or update a message. Return the channel and timestamp if it is a new one."""
    text, blocks = notification_text(message), gate_blocks(message, config.pages_url)
    if message.status == "open":
        reply = slack.chat_postMessage(
            channel=config.tenants[message.tenant].channel,
            text=text,
            blocks=blocks,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
        )
        return str(reply.get("channel") or config.tenants[message.tenant].channel), str(reply["ts"])
    if message.channel and message.ts:
        slack.chat_update(channel=message.channel, ts=message.ts, text=text, blocks=blocks)
    return None


async def _handle_failure(messages: GateMessages, message: GateMessage, error: Exception) -> float:
    """Postpone or drop the message. Return Slack's Retry-After in seconds, or 0."""
    reason, retry_after_s = repr(error), 0.0
    if isinstance(error, SlackApiError):
        with suppress(AttributeError, ValueError):  # The reply may not be Slack's JSON.
            reason = str(error.response.get("error"))
            headers = {name.lower(): value for name, value in error.response.headers.items()}
            retry_after_s = min(int(headers.get("retry-after", 0)), MAX_PAUSE_S)
    metrics.SLACK_SENDS.labels("failed").inc()
    _log.warning(
        "Slack did not accept the message for gate '%s' of tenant '%s': %.300s",
        message.gate.gate_id,
        message.tenant,
        reason,
        extra={"job_id": message.job_id},
    )
    if message.ts and reason in _FATAL_ERRORS:
        await messages.mark_done(message.ticket)
    else:
        backoff_s = min(2**message.failures, MAX_PAUSE_S)
        await messages.postpone(message.ticket, retry_after_s or backoff_s)
    return retry_after_s


async def _retry_write(write: Callable[[], Awaitable[None]]) -> None:
    """Retry through a restart of Postgres, because only this process knows of the post."""
    for _ in range(5):
        with suppress(CerebrumError):
            return await write()
        await asyncio.sleep(1)
    return await write()
