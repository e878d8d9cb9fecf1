"""The text of a pull request, and of the request that review comments make."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from cerebrum.integrations.forges.client import Comment
from cerebrum.payloads.budget import Amount
from cerebrum.payloads.workspace import Check
from cerebrum.util.secrets import redact_error
from cerebrum.util.text import clip, printable, storable
from cerebrum.workspace.inert_text import inert_line, without_closing_keywords

_TITLE_CHARS = 72
_REQUEST_CHARS = 8_000
_MAX_CHECKS = 50
_COMMENT_CHARS = 4_000
_REVIEW_CHARS = 60_000
_ADDED = "Cerebrum added commit"


@dataclass(frozen=True)
class Description:
    """The title, body and comment for a job's commit. Text from users is escaped."""

    job_id: str
    commit: str
    request: str
    checks: Sequence[Check]
    cost: Amount
    is_retry: bool = False

    @property
    def title(self) -> str:
        first = next(filter(str.strip, self._lines), "").lstrip("#/ ")
        line = inert_line(first.replace("<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"))
        line = line or inert_line(f"Changes by job {self.job_id}")
        cut = textwrap.wrap(line, _TITLE_CHARS - 1)[0]
        return line if len(line) <= _TITLE_CHARS else f"{cut}…"

    @property
    def body(self) -> str:
        return f"Cerebrum made commit {self.commit} in job {_code(self.job_id)}.{self._sections}"

    @property
    def comment(self) -> str:
        return f"{_ADDED} {self.commit} in job {_code(self.job_id)}.{self._sections}"

    def is_among(self, comments: Sequence[Comment]) -> bool:
        return any(each.text.startswith(f"{_ADDED} {self.commit}") for each in comments)

    @property
    def _lines(self) -> list[str]:
        # Masked before it is cut, so that no half of a secret is left.
        masked = redact_error(storable(self.request[: 2 * _REQUEST_CHARS]))[:_REQUEST_CHARS]
        return [printable(line.expandtabs(4)) for line in masked.splitlines()]

    @property
    def _sections(self) -> str:
        cut = "\n\nThe request is longer than this." * (len(self.request) > _REQUEST_CHARS)
        cost = f"${self.cost.usd:.4f} for {self.cost.tokens:,} tokens."
        cost += " That includes the jobs that this one retries." * self.is_retry
        return (
            f"\n\n### Request\n\n{_code_block(self._lines)}{cut}"
            f"\n\n### Checks\n\n{self._check_list}\n\n### Cost\n\n{cost}\n"
        )

    @property
    def _check_list(self) -> str:
        lines = [
            f"- {_code(check.key)} in {_code(check.level)}: {self._outcome(check)}"
            for check in self.checks[:_MAX_CHECKS]
        ]
        if more := len(self.checks[_MAX_CHECKS:]):
            lines.append(f"- and {more:,} more")
        if not any(check.status == "pass" and check.commit == self.commit for check in self.checks):
            lines.insert(0, "**No check ran on this commit.**\n")
        return "\n".join(lines).strip()

    def _outcome(self, check: Check) -> str:
        if check.status == "skipped":
            return "skipped"
        if check.status == "low_score":
            return "**failed**, and is only advice"
        return "passed" if check.commit == self.commit else "passed, before the last change"


def is_by_cerebrum(comment: Comment) -> bool:
    return comment.text.startswith(_ADDED)


def review_request(prompt: str, comments: Sequence[Comment], last_added: Comment | None) -> str:
    """Return the prompt, followed by as many of the latest comments as fit.

    Those from before the last job's commit stay, since that job may have begun before them.
    """
    new, earlier, room = list[str](), list[str](), _REVIEW_CHARS
    for each in sorted(comments, key=lambda comment: comment.at, reverse=True):
        where = f" on {each.path}" * bool(each.path) + f", line {each.line}" * bool(each.line)
        text = f"{each.author}{where}:\n{clip(each.text.strip(), _COMMENT_CHARS)}"
        if (room := room - len(text)) < 0:
            break
        (earlier if last_added and each.at < last_added.at else new).insert(0, text)
    parts = [prompt.strip() or "Make the changes that the review of this branch asks for."]
    if new:
        parts += ["Review comments:", *new]
    if earlier:
        parts += ["Earlier review comments, which may have been dealt with:", *earlier]
    return storable("\n\n".join(parts))


def _code_block(lines: Sequence[str]) -> str:
    text = without_closing_keywords("\n".join(lines)).strip("\n")
    # GitLab finds quick actions and fences with patterns of its own, at the starts of lines.
    text = re.sub("(?m)^(?=[/`])", " ", text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _code(name: str) -> str:
    text = inert_line(printable(redact_error(name))[:100]).replace("`", "'")
    return f"`{text}`"
