"""Search attributes and workflow ids, kept within Temporal's limits."""

import hashlib
import json

from temporalio.common import SearchAttributeKey

SCENARIO = SearchAttributeKey.for_keyword("CerebrumScenario")
TENANT = SearchAttributeKey.for_keyword("CerebrumTenant")
WAITING = SearchAttributeKey.for_bool("CerebrumWaiting")
ALL = (SCENARIO, TENANT, WAITING)

# Temporal terminates a job whose attribute is larger, measured as JSON with escapes.
_KEYWORD_BYTES = 2048
# Temporal allows ids of 1,000 bytes, or 255 characters on Postgres. A longer one hangs the job.
_ID_CHARS = 250
_DIGEST_CHARS = 16


def keyword(text: str) -> str:
    """Truncate text to what a keyword attribute holds."""
    while len(json.dumps(text)) > _KEYWORD_BYTES:
        text = text[:-1]
    return text


def sub_job_id(parent_id: str, name: str) -> str:
    whole = f"{parent_id}:{name}"
    if len(whole) <= _ID_CHARS:
        return whole
    digest = hashlib.sha256(whole.encode()).hexdigest()[:_DIGEST_CHARS]
    return f"{whole[: _ID_CHARS - _DIGEST_CHARS - 1]}:{digest}"
