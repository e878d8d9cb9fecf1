"""The fixture file: a job's input, everything that it received from outside, and its outcome."""

import base64
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    field_validator,
)

from cerebrum import limits
from cerebrum.catalog.pricing import Usage
from cerebrum.errors import ErrorCode, InputError
from cerebrum.llm.model_snapshot import ModelSnapshot
from cerebrum.payloads.activities.core import CallFailure
from cerebrum.payloads.job import Decided, Fault, JobInput, Status
from cerebrum.payloads.knowledge import Passage
from cerebrum.payloads.messages import ToolCall, ToolSpec
from cerebrum.payloads.plan import PLAN_FORMAT
from cerebrum.payloads.value import encode
from cerebrum.spec.files import decode_spec_file
from cerebrum.spec.input_errors import describe_errors
from cerebrum.spec.names import CONNECTION_LEVEL_PREFIX, CONNECTION_TOOL_PREFIX
from cerebrum.spec.scenario import Effort
from cerebrum.util.secrets import redact_data

FORMAT = PLAN_FORMAT
"""A fixture replays under the rules of the plan format that has its number."""
MAX_FIXTURE_BYTES = 32 * limits.MIB
_MAX_COMPARED_BYTES = 256 * limits.KIB


def _join_lines(value: Any) -> Any:
    is_lines = isinstance(value, list) and all(isinstance(line, str) for line in value)
    return "\n".join(value) if is_lines else value


def _split_lines(text: str) -> Any:
    return text.split("\n") if "\n" in text else text


Text = Annotated[str, BeforeValidator(_join_lines), PlainSerializer(_split_lines)]
"""Saved as a list of its lines, so that a diff shows the one that changed."""


class _FixtureModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class RecordedRequest(_FixtureModel):
    """A model request. A later turn of a tool loop holds only the tools' `results`."""

    model: str
    system: Text | None = None
    prompt: Text = ""
    files: list[str] = []
    """Each attached file's name and id, and the form that it was sent in."""
    history_turns: int = 0
    """How many of the input's `history` were sent."""
    results: list[Text] = []
    tools: list[str] = []
    reply_schema: dict[str, Any] | None = None
    effort: Effort | None = None
    max_output_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] = []
    counted_tokens: int | None = None


class RecordedCall(_FixtureModel):
    """A model call. With neither `reply` nor `failure`, it was stopped before its reply."""

    request: RecordedRequest
    reply: Text | None = None
    tool_calls: list[ToolCall] = []
    failure: CallFailure | None = None
    usage: Usage | None = None
    carried_over: bool = False
    """The reply was recorded for an earlier wording of the request."""

    @property
    def answered(self) -> bool:
        return self.reply is not None or self.failure is not None


class RecordedTool(_FixtureModel):
    """One call of a tool, or a deployment."""

    name: str
    arguments: Any = None
    output: Any = None
    error: Fault | None = None
    sources: list[str] = []
    answered: bool = True
    carried_over: bool = False

    @property
    def is_http(self) -> bool:
        return self.name.startswith((CONNECTION_LEVEL_PREFIX, CONNECTION_TOOL_PREFIX))


class RecordedDecision(_FixtureModel):
    question: Text
    decision: Decided | Literal["withdrawn"]
    by: str | None = None
    comment: Text | None = None
    text: Text | None = None
    timed_out: bool = False
    proposed: dict[str, Any] | None = None
    """The values that the gate's form was filled with."""
    values: dict[str, Any] = {}
    """With `unset`, what the person changed in those."""
    unset: list[str] = []
    carried_over: bool = False


class RecordedWait(_FixtureModel):
    request: dict[str, Any]
    """What it waited for: its `seconds`, `until` or `event`."""
    data: Any = None
    timed_out: bool = False
    answered: bool = True
    """False if its level was stopped first."""
    carried_over: bool = False


class _FileContent(_FixtureModel):
    text: Text | None = None
    base64: str | None = None

    def set_content(self, content: bytes) -> None:
        try:
            self.text = content.decode()
        except UnicodeDecodeError:
            self.base64 = base64.b64encode(content).decode()

    def content(self, name: str) -> bytes:
        try:
            return base64.b64decode(self.base64) if self.base64 else (self.text or "").encode()
        except ValueError:
            message = f"The `base64` of the file {name!r} is not base64."
            raise InputError(ErrorCode.INVALID_FIXTURE, message) from None


class FixtureFile(_FileContent):
    mode: Literal["100644", "100755", "120000"] = "100644"


class RecordedFile(_FileContent):
    """A file that the job was given. With neither `text` nor `base64`, it is beside the fixture."""

    name: str
    media_type: str
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")


class StartingFiles(_FixtureModel):
    branch: str
    files: dict[str, FixtureFile] = {}

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, FixtureFile]) -> dict[str, FixtureFile]:
        for path in files:
            if {"", ".", "..", ".git"} & set(path.lower().split("/")):
                raise ValueError(f"{path!r} is not a path inside a project")
        return files


class Cassette(_FixtureModel):
    """Entries are keyed by step path or gate id, so their order does not matter."""

    calls: dict[str, list[RecordedCall]] = {}
    tools: dict[str, RecordedTool] = {}
    decisions: dict[str, RecordedDecision] = {}
    waits: dict[str, list[RecordedWait]] = {}
    context: dict[str, list[Passage]] = {}
    files: list[RecordedFile] = []
    workspace: StartingFiles | None = None
    stopped: bool = False
    """The job was cancelled or ran out of time, which a replay cannot do by itself."""
    passed_over: dict[str, list[str]] = {}
    """By level, the models that were busy or failing."""
    overrides: dict[str, Text] = {}
    tool_specs: dict[str, ToolSpec] = {}
    scenarios: dict[str, str] = {}
    """For a `brain` job: the scenario that each step ran, by the step's id."""
    lineup: ModelSnapshot

    @property
    def carried_over(self) -> int:
        groups: list[Iterable[RecordedCall | RecordedTool | RecordedDecision | RecordedWait]]
        groups = [self.tools.values(), self.decisions.values(), *self.calls.values()]
        groups += self.waits.values()
        return sum(entry.carried_over for group in groups for entry in group)


class Expected(_FixtureModel):
    """Keys are `level` and `level/verifier`, with `#2` added for the second time, and so on."""

    status: Status
    error: str | None = None
    path: list[str]
    verdicts: dict[str, str]
    verifier_scores: dict[str, float]
    rubric_scores: dict[str, float]
    output: Any = None
    """The job's output. None if it had none, or if it depends on timing."""


class Fixture(_FixtureModel):
    format: int
    source: str
    """Where the replies came from."""
    input: JobInput
    expected: Expected
    cassette: Cassette


def abridged(value: Any) -> Any:
    """Return a value that is only compared, or its digest if it is large."""
    content = encode(value := redact_data(value))
    if len(content) <= _MAX_COMPARED_BYTES:
        return value
    # The prefix keeps it from being ignored in a comparison, as other hashes are.
    return {"bytes": len(content), "digest": f"sha256_{hashlib.sha256(content).hexdigest()}"}


def load(path: Path) -> Fixture:
    try:
        if path.stat().st_size > MAX_FIXTURE_BYTES:
            raise _invalid(path, _too_large())
        text = decode_spec_file(path.read_bytes())
        data = json.loads(text)
    except OSError as error:
        raise _invalid(path, f"it cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _invalid(path, f"it is not JSON: {error}") from None
    number = data.get("format") if isinstance(data, dict) else None
    if type(number) is not int or number < 1:
        raise _invalid(path, "it must be a JSON object with a `format` number")
    if number > FORMAT:
        message = f"{path} has format {number}, which is newer than this version's {FORMAT}."
        raise InputError(ErrorCode.INVALID_FIXTURE, f"{message} Upgrade Cerebrum.")
    try:
        return Fixture.model_validate_json(text)
    except ValidationError as error:
        raise _invalid(path, describe_errors(error, Fixture)) from None


def save(fixture: Fixture, path: Path) -> None:
    data = redact_data(fixture.model_dump(mode="json", exclude_defaults=True))
    content = (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode()
    if len(content) > MAX_FIXTURE_BYTES:
        raise InputError(ErrorCode.LIMIT_EXCEEDED, f"Cannot write {path}: {_too_large()}.")
    write_file(path, content)


def write_file(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise InputError(
            ErrorCode.CANNOT_WRITE, f"Cannot write {path}: {error.strerror}."
        ) from None


def _too_large() -> str:
    return f"it is over the limit of {MAX_FIXTURE_BYTES // limits.MIB} MiB"


def _invalid(path: Path, why: str) -> InputError:
    return InputError(
        ErrorCode.INVALID_FIXTURE, f"{path} is not a fixture: {why}. Fix it, or record it again."
    )
