"""What the sync and async clients share: requests, the retry policy and the stream parser."""

import json
import math
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar
from urllib.parse import quote, urlencode

import httpx2
from pydantic import BaseModel, ValidationError

from cerebrum import limits
from cerebrum.api.decision_schemas import Receipts
from cerebrum.api.schemas import JobRequested, Page, Refusal, StreamedToken
from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.payloads.calls import CallRecord
from cerebrum.payloads.datasets import ApprovedJobs
from cerebrum.payloads.erasure import Erasure, ErasurePlan
from cerebrum.payloads.events import Event
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import UNFINISHED, Choice, JobResult, Receipt, Status
from cerebrum.payloads.job_row import JobRow
from cerebrum.payloads.notifications import NotificationList
from cerebrum.payloads.sent_event import EventReceipt
from cerebrum.spec.scenario import Compute

M = TypeVar("M", bound=BaseModel)
GivenFile = str | JobFile | Path
"""A stored file or its id, or the path of a file to add."""
_HttpClient = httpx2.Client | httpx2.AsyncClient
_UNAVAILABLE = (None, 502, 503, 504)  # None: there was no response.
_PAUSE_S = 0.25
_MAX_PAGE_SIZE = 1_000


class JobFields(TypedDict, total=False):
    scenario: str
    job_id: str
    inputs: Mapping[str, Any]
    compute: Compute
    budget: Mapping[str, float]
    project: Mapping[str, str | bool]
    session: str
    history: Sequence[Mapping[str, Any]]
    labels: Mapping[str, str]


class JobFilters(TypedDict, total=False):
    labels: Mapping[str, str]
    search: str
    session: str
    status: Status
    scenario: str
    parent_id: str
    top_level: bool


class DatasetFilters(TypedDict, total=False):
    labels: Mapping[str, str]
    since: datetime
    until: datetime


class DecisionFields(TypedDict, total=False):
    gate_id: str
    text: str
    comment: str
    values: Mapping[str, Any]
    unset: Sequence[str]


def connection_options(url: str, token: str) -> dict[str, Any]:
    if not (token.strip() and token.isascii() and token.strip().isprintable()):
        raise InputError(ErrorCode.INVALID_INPUT, "Give a token from `cerebrum token create`.")
    if not url.startswith(("http://", "https://")):
        raise InputError(ErrorCode.INVALID_INPUT, "The API's URL starts with http:// or https://.")
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {token.strip()}"},
        "timeout": httpx2.Timeout(75, connect=10),  # A decision may wait 60 s for a worker.
    }


@dataclass(frozen=True)
class ApiCall(Generic[M]):
    method: str
    path: str
    response_model: type[M]
    body: Mapping[str, Any] | bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = True

    def request(self, http: _HttpClient) -> httpx2.Request:
        content = (
            json.dumps(self.body, default=dict) if isinstance(self.body, Mapping) else self.body
        )
        headers = {"Content-Type": "application/json", **self.headers}
        return http.build_request(self.method, self.path, content=content, headers=headers)

    def read(self, reply: httpx2.Response) -> M:
        try:
            return self.response_model.model_validate_json(reply.raise_for_status().content)
        except ValidationError:
            raise _unexpected_reply(reply) from None


class FileContent(BaseModel):
    content: bytes


class _Download(ApiCall[FileContent]):
    def read(self, reply: httpx2.Response) -> FileContent:
        return FileContent(content=reply.raise_for_status().content)


def add_file(file: str | Path | bytes, name: str | None) -> ApiCall[JobFile]:
    """Build the call. It reads the file if given its path."""
    if not isinstance(file, bytes):
        path = Path(file)
        try:
            with path.open("rb") as opened:  # One byte too many is enough to be refused.
                file, name = opened.read(limits.MAX_JOB_FILE_BYTES + 1), name or path.name
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}."
            raise InputError(ErrorCode.INVALID_INPUT, message) from None
    url = f"/v1/files?name={quote(name or 'file', safe='', errors='replace')}"
    return ApiCall("POST", url, JobFile, file, {"Content-Type": "application/octet-stream"})


def read_file(file: str | JobFile) -> ApiCall[FileContent]:
    return _Download("GET", f"/v1/files/{quote(_file_id(file), safe='')}/content", FileContent)


def jobs(filters: JobFilters, limit: int, cursor: str | None) -> ApiCall[Page[JobRow]]:
    params = _job_query(**filters, limit=min(limit, _MAX_PAGE_SIZE), cursor=cursor)
    return ApiCall("GET", f"/v1/jobs?{params}", Page[JobRow])


def dataset(scenario: str, filters: DatasetFilters, cursor: str | None) -> ApiCall[ApprovedJobs]:
    params = _job_query(**filters, scenario=scenario, cursor=cursor)
    return ApiCall("GET", f"/v1/dataset?{params}", ApprovedJobs)


def _job_query(labels: Mapping[str, str] | None = None, **query: Any) -> httpx2.QueryParams:
    query["label"] = [f"{key}={value}" for key, value in (labels or {}).items()]
    return httpx2.QueryParams({k: v for k, v in query.items() if v is not None})


def get_input(job_id: str) -> ApiCall[JobRequested]:
    return ApiCall("GET", f"{_job_path(job_id)}/input", JobRequested)


def start(
    prompt: str, key: str, files: Sequence[str | JobFile], fields: JobFields
) -> ApiCall[JobResult]:
    body = {"prompt": prompt, **fields}
    if files:  # A server of version 0.1.0 refuses the field.
        body["files"] = [_file_id(file) for file in files]
    return ApiCall("POST", "/v1/jobs", JobResult, body, {"Idempotency-Key": quote(key, safe=":/@")})


def get(job_id: str) -> ApiCall[JobResult]:
    return ApiCall("GET", _job_path(job_id), JobResult)


def calls(job_id: str, level: str | None, cursor: str) -> ApiCall[Page[CallRecord]]:
    query = urlencode({"cursor": cursor} | ({"level": level} if level else {}))
    return ApiCall("GET", f"{_job_path(job_id)}/calls?{query}", Page[CallRecord])


def cancel(job_id: str) -> ApiCall[JobResult]:
    return ApiCall("POST", f"{_job_path(job_id)}/cancel", JobResult)


def erase(
    job_id: str | None, labels: Mapping[str, str] | None, session: str | None, model: type[M]
) -> ApiCall[M]:
    if (job_id is None) == (not labels and session is None) or job_id == "":
        raise InputError(ErrorCode.INVALID_INPUT, "Give a job's id, or else labels or a session.")
    query = [("label", f"{key}={value}") for key, value in (labels or {}).items()]
    query += [] if session is None else [("session", session)]
    query += [("dry_run", "true")] if model is ErasurePlan else []
    path = "/v1/jobs" if job_id is None else _job_path(job_id)
    return ApiCall("DELETE", f"{path}?{urlencode(query)}", model)


def erasures(limit: int) -> ApiCall[Page[Erasure]]:
    return ApiCall("GET", f"/v1/erasures?limit={limit}", Page[Erasure])


def retry(job_id: str, new_id: str | None, max_cost_usd: float | None) -> ApiCall[JobResult]:
    # Not repeatable: a second request could retry the retry.
    body = {"job_id": new_id, "budget": {"max_cost_usd": max_cost_usd}}
    return ApiCall("POST", f"{_job_path(job_id)}/retry", JobResult, body, repeatable=False)


def decide(job_id: str, decision: Choice, fields: DecisionFields) -> ApiCall[Receipt]:
    # Not repeatable: a second request could decide the next gate too.
    body = {"decision": decision, **fields}
    return ApiCall("POST", f"{_job_path(job_id)}/decisions", Receipt, body, repeatable=False)


def notifications(job_id: str) -> ApiCall[NotificationList]:
    return ApiCall("GET", f"{_job_path(job_id)}/notifications", NotificationList)


def resend_notifications(job_id: str) -> ApiCall[NotificationList]:
    return ApiCall("POST", f"{_job_path(job_id)}/notifications/resend", NotificationList)


def send_event(job_id: str, name: str, data: Any, delivery_id: str | None) -> ApiCall[EventReceipt]:
    # With an id, the request is safe to repeat.
    body = {"name": name, "data": data, "id": delivery_id or uuid.uuid4().hex}
    return ApiCall("POST", f"{_job_path(job_id)}/signals", EventReceipt, body)


def decide_many(decisions: Iterable[Mapping[str, Any]]) -> ApiCall[Receipts]:
    # Not repeatable: a second request would report the first one's decisions as refused.
    body = {"decisions": list(decisions)}
    return ApiCall("POST", "/v1/decisions", Receipts, body, repeatable=False)


def poll_intervals(job_id: str, timeout_s: float | None) -> Iterator[float]:
    """Yield the time to sleep between polls of a job. Raise TimeoutError at the deadline."""
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    pause_s = 0.05
    while True:
        remaining_s = deadline - time.monotonic()
        yield max(0.0, min(pause_s, remaining_s))
        if remaining_s <= 0:
            raise TimeoutError(f"Job '{job_id}' is still running after {timeout_s:g} s.")
        pause_s = min(1.0, pause_s * 1.3)


class RequestRetrier:
    def __init__(self, retry_s: float, *, repeatable: bool = True) -> None:
        self._retry_s = retry_s
        self._repeatable = repeatable
        self._deadline: float | None = None

    def pause_s(self, error: httpx2.HTTPError) -> float:
        """Return how long to wait before a retry, or raise if it should not be retried."""
        if self._deadline is None:
            self._deadline = time.monotonic() + self._retry_s
        reply = error.response if isinstance(error, httpx2.HTTPStatusError) else None
        status = reply.status_code if reply else None
        not_sent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        retry_after = reply.headers.get("retry-after", "") if reply else ""
        pause_s = int(retry_after) if retry_after.isdecimal() else _PAUSE_S
        can_retry = not_sent or status == 429 or (self._repeatable and status in _UNAVAILABLE)
        if can_retry and time.monotonic() + pause_s <= self._deadline:
            return pause_s
        if reply is None:
            message = f"The API did not answer: {str(error) or type(error).__name__}"
            raise CerebrumError(ErrorCode.SERVICE_UNREACHABLE, message) from error
        raise _api_error(reply) from None


class EventStream:
    """A parser of one job's server-sent events, which keeps its position across reconnections."""

    def __init__(self, job_id: str, after: int) -> None:
        self.ended = False
        self._path = f"{_job_path(job_id)}/stream"
        self._seq = after
        self._frame: dict[str, str] = {}
        self._job_had_ended = False

    def request(self, http: _HttpClient) -> httpx2.Request:
        self._frame = {}
        return http.build_request("GET", self._path, headers={"Last-Event-ID": str(self._seq)})

    def read(self, line: str) -> Iterator[Event | StreamedToken]:
        if line:
            name, _, value = line.partition(": ")
            self._frame[name] = value
            return
        frame, self._frame = self._frame, {}
        if frame.get("event") == "token":
            yield StreamedToken.model_validate_json(frame["data"])
        elif "data" in frame:
            event = Event.model_validate_json(frame["data"])
            self._seq, self.ended = event.seq, event.type == "final"
            self._job_had_ended = False
            yield event

    def on_disconnect(self, job: JobResult) -> float:
        """Return the pause before reconnecting. A stream that began after `final` ends here."""
        self.ended, self._job_had_ended = self._job_had_ended, job.status not in UNFINISHED
        return 0 if self._job_had_ended else _PAUSE_S


def _file_id(file: str | JobFile) -> str:
    return file if isinstance(file, str) else file.id


def _job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _api_error(reply: httpx2.Response) -> CerebrumError:
    try:
        error = Refusal.model_validate_json(reply.content).error
    except ValidationError:
        return _unexpected_reply(reply)
    return CerebrumError(error.code, error.message)


def _unexpected_reply(reply: httpx2.Response) -> CerebrumError:
    message = f"The answer (status {reply.status_code}) is not from Cerebrum's API. Check the URL."
    return CerebrumError(ErrorCode.UNEXPECTED_REPLY, message)
