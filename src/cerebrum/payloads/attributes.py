"""The ids and search attributes by which Temporal lists jobs, kept within its limits."""

import hashlib
import json

from temporalio.common import SearchAttributeKey

SCENARIO = SearchAttributeKey.for_keyword("CerebrumScenario")
TENANT = SearchAttributeKey.for_keyword("CerebrumTenant")
WAITING = SearchAttributeKey.for_bool("CerebrumWaiting")
ALL = (SCENARIO, TENANT, WAITING)

# Temporal terminates a job whose attribute is larger, measured as JSON with escapes.
_KEYWORD_BYTES = 2048
# It takes ids of 1,000 bytes, and 255 characters on Postgres. A job that asks for more hangs.
_ID_CHARS = 250
_DIGEST_CHARS = 16


def keyword(text: str) -> str:
    """As much of the text as a keyword attribute holds."""
    while len(json.dumps(text)) > _KEYWORD_BYTES:
        text = text[:-1]
    return text


def sub_job_id(parent_id: str, name: str) -> str:
    whole = f"{parent_id}:{name}"
    if len(whole) <= _ID_CHARS:
        return whole
    digest = hashlib.sha256(whole.encode()).hexdigest()[:_DIGEST_CHARS]
    return f"{whole[: _ID_CHARS - _DIGEST_CHARS - 1]}:{digest}"
