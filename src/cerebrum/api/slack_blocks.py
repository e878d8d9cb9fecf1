"""What a gate looks like in Slack. Text from jobs and people goes only into plain text."""

from __future__ import annotations

import html
from typing import Any

from cerebrum.api.slack_store import Message
from cerebrum.text import printable

Block = dict[str, Any]

BOX, OPTION = "box", "option_"
MAX_TEXT, MAX_LABEL, MAX_BUTTONS = 3_000, 75, 25

_LINE = 700
_TITLES = {
    "level": "Approval needed",
    "question": "A job has a question",
    "tool": "A tool call needs approval",
    "confirmation": "Confirmation needed",
}


def fit(text: str, limit: int) -> str:
    """Escape text, and cut it between characters to `limit` UTF-16 units."""
    pieces = [html.escape(char, quote=False) for char in printable(text[: 2 * limit + 2])]
    sizes = [len(piece.encode("utf-16-le")) // 2 for piece in pieces]
    if (size := sum(sizes)) <= limit:
        return "".join(pieces)
    while size >= limit:
        size -= sizes.pop()
    return "".join(pieces[: len(sizes)]) + "…"


def outcome(message: Message) -> str:
    if message.status == "timed_out":
        return "Timed out: nobody decided in time."
    if message.status == "withdrawn":
        return "Withdrawn: the job no longer waits for this."
    return f"{message.status.capitalize()} by {message.decided_by or 'an operator'}."


def summary(message: Message) -> str:
    """For notifications. Slack reads markup here, and escaping leaves it no mention or link."""
    state = _TITLES[message.gate.kind] + "." if message.status == "open" else outcome(message)
    return fit(f"{state} Job {message.job_id}", _LINE)


def blocks(message: Message, pages_url: str | None) -> list[Block]:
    gate = message.gate
    about = f"{message.scenario_id} · job {message.job_id} · gate {gate.gate_id}"
    if gate.approver_role:
        about += f" · role {gate.approver_role}"
    shown = [_note(about)]
    if gate.prompt.strip():
        shown.append(_section(gate.prompt, MAX_TEXT))
    if message.status != "open":
        said = {"Answer": message.answer, "Comment": message.comment}
        remarks = [_section(f"{name}: {text}", MAX_TEXT) for name, text in said.items() if text]
        return [_section(outcome(message), _LINE), *shown, *remarks]
    if gate.prompt_ref or fit(gate.prompt, MAX_TEXT) != fit(gate.prompt, MAX_TEXT + 8):
        shown.append(_note("This is only the start. Read the rest on the approvals page first."))
    if pages_url:
        link = f"<{html.escape(pages_url.rstrip('/'), quote=False)}/approvals|Open in Cerebrum>"
        shown.append({"type": "context", "elements": [{"type": "mrkdwn", "text": link}]})
    return [{"type": "header", "text": _plain(_TITLES[gate.kind], 150)}, *shown, *_form(message)]


def _form(message: Message) -> list[Block]:
    def button(action: str, label: str, **style: str) -> Block:
        text, value = _plain(label, MAX_LABEL), str(message.ticket)
        return {"type": "button", "action_id": action, "text": text, "value": value, **style}

    gate = message.gate
    options = gate.options or []
    choices = [
        button(f"{OPTION}{index}", label)
        for index, label in enumerate(_labels(options[:MAX_BUTTONS]))
    ]
    typed = gate.takes_answers and not 0 < len(options) <= MAX_BUTTONS
    buttons = [button("answer", "Send answer")] if typed else []
    # As on the pages: where an answer is wanted, Approve would let the job go on without one.
    if not options and gate.kind != "question":
        buttons.append(button("approve", "Approve", style="primary"))
    buttons.append(button("reject", "Reject", style="danger"))
    box = {
        "type": "input",
        "block_id": BOX,
        "optional": True,
        "label": _plain("Answer or comment" if typed else "Comment", MAX_LABEL),
        "element": {"type": "plain_text_input", "action_id": BOX, "multiline": True},
    }
    return [box, *({"type": "actions", "elements": row} for row in (choices, buttons) if row)]


def _labels(options: list[str]) -> list[str]:
    """Numbered, if cutting would leave two of them alike or one is blank."""
    distinct = {fit(option, MAX_LABEL) for option in options if option.strip()}
    if len(distinct) == len(options):
        return options
    return [f"{number}. {option}" for number, option in enumerate(options, 1)]


def _plain(text: str, limit: int) -> Block:
    return {"type": "plain_text", "text": fit(text, limit), "emoji": False}


def _section(text: str, limit: int) -> Block:
    return {"type": "section", "text": _plain(text, limit)}


def _note(text: str) -> Block:
    return {"type": "context", "elements": [_plain(text, _LINE)]}
