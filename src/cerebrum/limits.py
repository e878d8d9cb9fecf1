"""Limits on scenarios, jobs and knowledge. Other limits are defined where they are enforced."""

KIB = 1024
MIB = 1024 * KIB

# Files
MAX_FILE_BYTES = 4 * MIB
MAX_NESTING = 64
MAX_YAML_NODES = 200_000  # counted with aliases expanded
MAX_LEVELS = 1_000
MAX_VERIFIERS = 50
MAX_CONDITION_CHARS = 4_000
MAX_TEMPLATE_CODE_CHARS = 100_000  # inside its tags
MAX_PATTERN_CHARS = 20_000  # a regular expression, with its counted repeats expanded
MAX_NAME_CHARS = 200

# Jobs
MAX_FAN_OUT = 10_000
MAX_DEPENDENT_FAN_OUT = 40_000  # the children of up to MAX_FAN_OUT items, with depends_on
MAX_PARALLEL = 200
MAX_SUB_JOB_DEPTH = 2
MAX_PROMPT_BYTES = 16 * MIB
MAX_VALUE_BYTES = 64 * MIB
MAX_SCANNED_CHARS = 2 * MIB  # a reply that is searched for its JSON
MAX_OPEN_GATES = 1_000  # past it, a fan-out starts no more children
MAX_KEPT_EVENTS = 10_000  # sent to a job, and not yet taken by a wait
MAX_RENDER_SECONDS = 10
MAX_PLUGIN_LOAD_SECONDS = 60  # for each file
PATTERN_SECONDS = 2  # one regular expression of a schema, on one text
PLUGIN_SECONDS = 600  # unless the level has a timeout_s
MAX_LABELS = 50
MAX_HISTORY_TURNS = 10_000  # of a session, in one job's history
MAX_HISTORY_BYTES = 4 * MIB
MAX_DECISION_CHARS = 16_000
MAX_SECONDS = 10 * 365 * 24 * 3600  # any timeout or duration

# A job's files
MAX_JOB_FILE_BYTES = 100 * MIB
MAX_JOB_FILES = MAX_FAN_OUT
MAX_ATTACHED_FILES = 1_000  # in one model call
MAX_PDF_PAGES = 2_000
MAX_PIXELS = 250_000_000  # above a phone's 200 megapixels
MAX_TABLE_ROWS = 1_048_576  # a worksheet's own limit

# Experiments
MAX_VARIANTS = 100
MAX_TRIALS = 1_000_000  # rows, times variants, times repeats

# Knowledge
MAX_HUB_FILE_BYTES = 64 * MIB
MAX_NOTE_CHARS = 16_000  # a rule or a fact
MAX_DIMENSIONS = 65_536
