"""A gate as Slack blocks. Text from jobs and people is only ever sent as plain text."""

import html
from typing import Any

from cerebrum.integrations.slack.messages import GateMessage
from cerebrum.util.text import printable

Block = dict[str, Any]

INPUT_ID, OPTION_PREFIX = "box", "option_"
MAX_TEXT, MAX_LABEL, MAX_BUTTONS = 3_000, 75, 25

_MAX_LINE = 700
_TITLES = {
    "level": "Approval needed",
    "question": "A job has a question",
    "tool": "A tool call needs approval",
    "confirmation": "Confirmation needed",
}


def fit_text(text: str, limit: int) -> str:
    """Escape text, and cut it between characters to `limit` UTF-16 units."""
    pieces = [html.escape(char, quote=False) for char in printable(text[: 2 * limit + 2])]
    sizes = [len(piece.encode("utf-16-le")) // 2 for piece in pieces]
    if (size := sum(sizes)) <= limit:
        return "".join(pieces)
    while size >= limit:
        size -= sizes.pop()
    return "".join(pieces[: len(sizes)]) + "…"


def describe_outcome(message: GateMessage) -> str:
    if message.status == "timed_out":
        return "Timed out: nobody decided in time."
    if message.status == "withdrawn":
        return "Withdrawn: the job no longer waits for this."
    return f"{message.status.capitalize()} by {message.decided_by or 'an operator'}."


def notification_text(message: GateMessage) -> str:
    """Return the text for notifications. Slack parses it, so mentions and links are escaped."""
    is_open = message.status == "open"
    state = f"{_TITLES[message.gate.kind]}." if is_open else describe_outcome(message)
    return fit_text(f"{state} Job {message.job_id}", _MAX_LINE)


def gate_blocks(message: GateMessage, pages_url: str | None) -> list[Block]:
    gate = message.gate
    context = f"{message.scenario_id} · job {message.job_id} · gate {gate.gate_id}"
    if gate.approver_role:
        context += f" · role {gate.approver_role}"
    body = [_context(context)]
    if gate.prompt.strip():
        body.append(_section(gate.prompt, MAX_TEXT))
    if message.status != "open":
        texts = {"Answer": message.answer, "Comment": message.comment}
        remarks = [_section(f"{name}: {text}", MAX_TEXT) for name, text in texts.items() if text]
        return [_section(describe_outcome(message), _MAX_LINE), *body, *remarks]
    if gate.prompt_ref or fit_text(gate.prompt, MAX_TEXT) != fit_text(gate.prompt, MAX_TEXT + 8):
        body.append(_context("This is only the start. Read the rest on the approvals page first."))
    if pages_url:
        link = f"<{html.escape(pages_url.rstrip('/'), quote=False)}/approvals|Open in Cerebrum>"
        body.append({"type": "context", "elements": [{"type": "mrkdwn", "text": link}]})
    header = {"type": "header", "text": _plain_text(_TITLES[gate.kind], 150)}
    return [header, *body, *_form(message)]


def _form(message: GateMessage) -> list[Block]:
    def button(action: str, label: str, **style: str) -> Block:
        text, value = _plain_text(label, MAX_LABEL), str(message.ticket)
        return {"type": "button", "action_id": action, "text": text, "value": value, **style}

    gate = message.gate
    options = gate.options or []
    choices = [
        button(f"{OPTION_PREFIX}{index}", label)
        for index, label in enumerate(_option_labels(options[:MAX_BUTTONS]))
    ]
    takes_text = gate.takes_answers and not 0 < len(options) <= MAX_BUTTONS
    buttons = [button("answer", "Send answer")] if takes_text else []
    # As on the web pages: Approve would let the job continue without the answer that it needs.
    if not options and gate.kind != "question":
        buttons.append(button("approve", "Approve", style="primary"))
    buttons.append(button("reject", "Reject", style="danger"))
    box = {
        "type": "input",
        "block_id": INPUT_ID,
        "optional": True,
        "label": _plain_text("Answer or comment" if takes_text else "Comment", MAX_LABEL),
        "element": {"type": "plain_text_input", "action_id": INPUT_ID, "multiline": True},
    }
    return [box, *({"type": "actions", "elements": row} for row in (choices, buttons) if row)]


def _option_labels(options: list[str]) -> list[str]:
    """Return button labels, numbered if clipping would make two alike or one is blank."""
    distinct = {fit_text(option, MAX_LABEL) for option in options if option.strip()}
    if len(distinct) == len(options):
        return options
    return [f"{number}. {option}" for number, option in enumerate(options, 1)]


def _plain_text(text: str, limit: int) -> Block:
    return {"type": "plain_text", "text": fit_text(text, limit), "emoji": False}


def _section(text: str, limit: int) -> Block:
    return {"type": "section", "text": _plain_text(text, limit)}


def _context(text: str) -> Block:
    return {"type": "context", "elements": [_plain_text(text, _MAX_LINE)]}
