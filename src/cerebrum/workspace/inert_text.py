"""Rewording text so that a forge does not act on it, in a commit message or a pull request."""

import re

# GitLab reads closing keywords even in code blocks, and every forge does in commit messages.
_CLOSING = re.compile(
    r"((?:clos|fix|resolv|implement|reopen)[a-z]{0,4}\b[:\s]{0,20}(?:issues?\s{1,20})?)"
    r"(?=\S{0,300}?(?:[#!]|/(?:issues|pulls?|work_items)/|[a-z]-|\[issue:)\d)",
    re.IGNORECASE,
)
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_SKIP_CI = re.compile(r"\[((?:skip|no)[ _-]\w+|\w+[ _-]skip)\]", re.IGNORECASE)


def without_closing_keywords(text: str) -> str:
    """Turn "Fixes #12" into "Fixes ref. #12", which closes nothing."""
    return _CLOSING.sub(lambda match: f"{match[1].rstrip()} ref. ", text)


def inert_line(text: str) -> str:
    """Return one line that closes no issue, mentions nobody, and turns no pipeline off."""
    line = without_closing_keywords(" ".join(text.split()))
    return _SKIP_CI.sub(r"(\1)", _MENTION.sub("@ ", line))
