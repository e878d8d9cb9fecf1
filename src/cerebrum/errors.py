"""The error codes, and the exceptions that carry a code and a message for people."""

from enum import StrEnum, auto


class ErrorCode(StrEnum):
    """Every error code that Cerebrum gives. A released code is never renamed or removed.

    `make docs` builds docs/reference/errors.md from the headings and causes in these comments.
    """

    # Input and configuration
    INVALID_INPUT = auto()  # A job's input, a request or a command's argument is malformed
    INVALID_SCENARIO = auto()  # The scenario's file has mistakes
    INVALID_CONDITION = auto()  # A condition cannot be parsed, or compares text with a number
    INVALID_SCHEMA = auto()  # A JSON Schema cannot be used
    INVALID_CONFIG = auto()  # A configuration file or an environment variable is wrong
    INVALID_OVERRIDE = auto()  # A tenant's override does not fit its scenario
    INVALID_SCHEDULE = auto()  # A schedule's id, cron or time zone is wrong
    TIME_SKIPPED = auto()  # A warning: a clock change skips a time that a schedule names
    TIME_REPEATED = auto()  # A warning: a clock change repeats such a time
    UNKNOWN_SCENARIO = auto()  # No scenario has that id
    UNKNOWN_JOB = auto()  # No job has that id, or it is another tenant's
    UNKNOWN_OVERRIDE = auto()  # The tenant has no override of that scenario
    UNKNOWN_SCHEDULE = auto()  # No schedule has that id
    UNKNOWN_TOKEN = auto()  # No token has that id
    UNKNOWN_FILE = auto()  # No file has that id, or it is another tenant's
    UNKNOWN_HOOK = auto()  # No hook has that name
    HOOK_NAME_TAKEN = auto()  # The hook's name is in use
    NOT_FOUND = auto()  # A route, a file, a rule or some other thing does not exist
    JOB_ID_TAKEN = auto()  # The job's id has been used
    SCHEDULE_ID_TAKEN = auto()  # The schedule's id is in use
    FORK_REFUSED = auto()  # The job cannot be forked from that level
    RETRY_REFUSED = auto()  # The job has not ended, lost nothing, or is a sub-job
    LIMIT_EXCEEDED = auto()  # A stated limit was passed
    CANNOT_WRITE = auto()  # A command could not write a file

    # How a job ends
    REJECTED = auto()  # A person rejected a gate
    BUDGET_EXCEEDED = auto()  # The job reached its limit of money, tokens or time
    CAP_EXCEEDED = auto()  # The tenant reached its cap for the day or the month
    CANCELLED = auto()  # The job was cancelled
    TERMINATED = auto()  # The job was terminated through Temporal
    TIMED_OUT = auto()  # A timeout of Temporal's ended the job
    SUB_JOB_STOPPED = auto()  # A sub-job was ended through Temporal
    JOB_LOST = auto()  # Temporal closed the job before a worker recorded it
    STEP_LOST = auto()  # Six workers in a row died during one activity
    NO_EDGE_MATCHED = auto()  # None of a level's edges was true
    EDGE_TO_FAIL = auto()  # An edge led to `fail`
    OUTPUT_MISSING = auto()  # The scenario's `output` path leads to nothing
    ESCALATION_EXHAUSTED = auto()  # A conflict used up its retries and its escalation
    INTERNAL_ERROR = auto()  # A bug in Cerebrum. The worker's log has the traceback

    # Files and tables
    UNREADABLE_FILE = auto()  # The file is broken, or locked with a password
    UNSUPPORTED_FILE = auto()  # The file is of a type that cannot be used there
    AMBIGUOUS_CELL = auto()  # A date or a number in a table can be read in two ways
    INVALID_CELL = auto()  # A cell does not hold its column's type

    # Connections
    UNKNOWN_CONNECTION = auto()  # tools.yaml has no connection of that name
    HTTP_ERROR = auto()  # The service answered with an error, or could not be reached

    # Levels and verifiers
    TEMPLATE_ERROR = auto()  # A template could not be rendered
    PLUGIN_ERROR = auto()  # A plugin raised, timed out or returned the wrong type
    INVALID_WAIT = auto()  # A `wait` was given something that is not a duration or a time
    INVALID_FOR_EACH = auto()  # The path in `for_each` does not lead to a list
    UNUSABLE_REPLY = auto()  # A reply did not fit its schema, or could not be read
    LEVEL_TIMEOUT = auto()  # The level's `timeout_s` passed
    CHILDREN_FAILED = auto()  # Too few children passed. As a warning, some were lost
    LEVEL_FAILED = auto()  # A warning: a level failed, and `on_fail: continue` let the job go on
    ROW_LEFT_OUT = auto()  # A warning: `read_table` left out a total, or a title like a header
    MAX_TURNS = auto()  # A tool loop did not end
    VERIFIER_FAILED = auto()  # A verifier failed, and the level was not to be retried
    VERIFIER_ERROR = auto()  # A verifier could not run
    CANNOT_VERIFY = auto()  # A check lacks a program, or passed a limit
    NOTHING_TO_CHECK = auto()  # A verifier found nothing of its kind, such as no tests
    NOTHING_TO_JUDGE = auto()  # A judge has no output to score
    BROKEN_MANIFEST = auto()  # A project's manifest cannot be read
    INVALID_RULES = auto()  # A semgrep rule file is missing or wrong
    SCAN_FAILED = auto()  # A security scanner did not finish

    # Models
    NO_MODEL = auto()  # No usable model fits a level. The message says what to set
    MODELS_FAILED = auto()  # No candidate answered. The message lists each one
    AUTH = auto()  # The provider's key is missing or refused
    BILLING = auto()  # The account has no credit, or reached a spend limit
    RATE_LIMITED = auto()  # A provider, or Cerebrum's own API, is throttling
    UNAVAILABLE = auto()  # The provider cannot be reached, or had a server error
    STREAM_CUT = auto()  # The reply stopped early
    TIMEOUT = auto()  # The reply went silent for the provider's `idle_timeout_s`
    MODEL_NOT_FOUND = auto()  # The provider has no such model, or its download failed
    BAD_REQUEST = auto()  # The provider refused the request for another reason
    CONTEXT_OVERFLOW = auto()  # The prompt does not fit the model's context
    REFUSED = auto()  # The model or a moderation filter declined
    REPLY_TRUNCATED = auto()  # The reply reached its output cap

    # Events sent to a job
    MALFORMED_EVENT = auto()  # The event has a wrong or missing field
    REPEATED_EVENT = auto()  # An event with that name and id was already received
    JOB_ENDED = auto()  # The job has ended, so it takes no event

    # Decisions at gates
    MALFORMED_DECISION = auto()  # The decision has a wrong or missing field
    NO_OPEN_GATE = auto()  # The job has no open gate
    GATE_NOT_OPEN = auto()  # The named gate is not open
    AMBIGUOUS_GATE = auto()  # Several gates are open, and none was named
    WRONG_ROLE = auto()  # The decider lacks the gate's `approver_role`
    ANSWER_NOT_TAKEN = auto()  # The gate takes only an approval or a rejection
    NOT_AN_OPTION = auto()  # The answer is not one of the gate's `options`
    INVALID_FORM_VALUES = auto()  # The values do not fit the gate's `form`

    # Tools
    TOOL_UNAVAILABLE = auto()  # The tool does not exist, or its server cannot be reached
    INVALID_ARGUMENTS = auto()  # The arguments do not fit the tool or the target
    TOOL_FAILED = auto()  # The tool reported an error
    EFFECT_REFUSED = auto()  # An experiment's job came to an effect that cannot be simulated
    TOOL_TIMEOUT = auto()  # The tool ran out of time
    OUTCOME_UNKNOWN = auto()  # A call with an effect was interrupted, and is not repeated
    INVALID_PATH = auto()  # The path leads outside the workspace, or cannot be used
    NO_SUCH_FILE = auto()  # The workspace has no such file
    NOT_TEXT = auto()  # The file is binary
    INVALID_RANGE = auto()  # The file has no such lines
    EDIT_FAILED = auto()  # The passage to replace is missing or ambiguous, or cannot be encoded
    INVALID_COMMAND = auto()  # The command is empty, or has a character that no shell takes
    SOURCE_NOT_CONFIGURED = auto()  # No search source is set up
    SOURCE_UNAVAILABLE = auto()  # A search source is down, and no other found anything

    # Workspaces and deployments
    GIT_MISSING = auto()  # The worker has no git
    WORKSPACE_FAILED = auto()  # A clone or another git command failed
    WORKSPACE_CONFLICT = auto()  # Parallel children changed the same lines
    WORKSPACE_TOO_LARGE = auto()  # The files passed a limit of size or number
    WORKSPACE_EXPIRED = auto()  # The workspace was deleted after its retention period
    NO_SANDBOX = auto()  # The worker has no sandbox, and may not run code without one
    SANDBOX_FAILED = auto()  # The sandbox could not run the command
    DEPLOY_REFUSED = auto()  # A check had failed, so the job does not deploy
    DEPLOY_FAILED = auto()  # The deployment failed at Vercel
    PULL_REQUEST_REFUSED = auto()  # A check failed or is outdated, or the branch cannot be added to
    FORGE_FAILED = auto()  # The forge refused the token, a push or a request, or stayed down
    NOTHING_TO_PUSH = auto()  # A warning: the job changed no file, so it has no pull request
    PUSHED_UNCHECKED = auto()  # A warning: no verifier checked the pull request's commit

    # Knowledge
    MISSING = auto()  # A collection is not in Qdrant, or the followed folder is not read yet
    EMBED_FAILED = auto()  # The embedder cannot be loaded or reached, or gave unusable vectors
    EMBEDDER_MISMATCH = auto()  # The stored vectors are another embedder's
    CLIENT_UNAVAILABLE = auto()  # Qdrant or the knowledge role cannot be reached
    ERROR = auto()  # Any other failure of a retrieval

    # The Brain
    UNKNOWN_CAPABILITY = auto()  # The registry has no such capability
    UNKNOWN_DECISION = auto()  # No routing decision has that id
    UNKNOWN_CHECKPOINT = auto()  # No checkpoint has that number
    UNSUPPORTED_REQUEST = auto()  # No capability does what was asked, or takes one of its filters
    INVALID_PLAN = auto()  # The planner gave no usable plan in three attempts
    STEP_SKIPPED = auto()  # A step that this one depends on did not succeed
    TARGET_FAILED = auto()  # The capability's target failed
    TARGET_TIMEOUT = auto()  # The target ran out of time
    INVALID_HANDOFF = auto()  # An OpenFang handoff lacks limits or criteria, or is too large
    NOT_DELIVERED = auto()  # The agent gave no result, passed a limit or missed a criterion

    # Fixtures
    CANNOT_RECORD = auto()  # The job cannot be made into a fixture
    FIXTURE_EXISTS = auto()  # A fixture has that name
    INVALID_FIXTURE = auto()  # The fixture is malformed, or of a newer format
    SECRET_FOUND = auto()  # The project to be recorded holds a secret
    NOT_RECORDED = auto()  # A replay made a call that the fixture does not have

    # HTTP
    UNAUTHENTICATED = auto()  # The token is missing, unknown, expired or revoked
    FORBIDDEN = auto()  # A form did not come from the pages, or a cookie was used to write
    WRONG_TENANT = auto()  # The request names another tenant than the token's
    REPO_NOT_ALLOWED = auto()  # A token may not name that repository
    METHOD_NOT_ALLOWED = auto()  # The route does not take that method
    INVALID_JSON = auto()  # The body is not JSON
    INVALID_VALUE = auto()  # The body holds a value that cannot be stored, such as a NUL
    BODY_TOO_LARGE = auto()  # The body is over the limit
    IDEMPOTENCY_KEY_REUSED = auto()  # The key was used with a different body
    TOO_MANY_STREAMS = auto()  # The token has too many open streams
    UNEXPECTED_REPLY = auto()  # The Python client got an answer that is not Cerebrum's

    # The stack
    SERVICE_UNREACHABLE = auto()  # Temporal, Postgres, Redis or a role does not answer
    STACK_DOWN = auto()  # The stack is not running
    STACK_BUSY = auto()  # The stack is still stopping
    STACK_FAILED = auto()  # One of the stack's processes did not start
    STACK_MISMATCH = auto()  # The running stack has another version or other services
    WORKER_IDLE = auto()  # Temporal sees no worker on a task queue
    INSTALL_FAILED = auto()  # A server or another program could not be installed
    HOME_UNUSABLE = auto()  # `CEREBRUM_HOME` cannot be used
    HOME_IN_USE = auto()  # A restore found data in the home
    DISK_FULL = auto()  # The home's disk is full
    VALUE_MISSING = auto()  # A large value is not in this database
    NOTHING_TO_BACK_UP = auto()  # The home has no data
    EXTERNAL_SERVICE = auto()  # A backup was asked of a stack with an external server
    BACKUP_FAILED = auto()  # The backup could not be written
    INVALID_BACKUP = auto()  # The file is damaged, or from another kind of system
    RESTORE_FAILED = auto()  # The backup could not be unpacked


class CerebrumError(Exception):
    """A failure at run time. `code` is an `ErrorCode`'s value, or a plugin's own code."""

    def __init__(self, code: str, message: str) -> None:
        # A plain string, so that it has one type whether it is ours or a plugin's.
        self.code = str(code)
        super().__init__(self.code, message)
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(CerebrumError):
    """A mistake in what the user supplied: a scenario, a job's input, or configuration."""


class NothingToCheck(CerebrumError):
    """A verifier found nothing of its kind, such as no tests. That is never a pass."""

    def __init__(self, message: str) -> None:
        super().__init__(ErrorCode.NOTHING_TO_CHECK, message)
