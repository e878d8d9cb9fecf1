"""The names that conditions, paths and templates can read, and those of the built-in tools."""

LEVEL_FIELDS = (
    "verdict",
    "confidence",
    "output",
    "scores",
    "score",
    "attempts",
    "visits",
    "decision",
)
BUDGET_FIELDS = (
    "max_cost_usd",
    "max_tokens",
    "max_duration_s",
    "cost_usd",
    "tokens",
    "duration_s",
    "remaining_usd",
    "remaining_tokens",
    "remaining_s",
)
CONDITION_NAMES = (*LEVEL_FIELDS, "levels", "inputs", "budget")
TEMPLATE_NAMES = (*CONDITION_NAMES, "prompt", "item", "context", "feedback", "workspace")

BUILT_IN_TOOLS = (
    "write_file",
    "edit_file",
    "read_file",
    "list_files",
    "run_command",
    "ask_user",
    "web_search",
    "kb_search",
    "academic_search",
)
