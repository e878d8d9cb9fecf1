"""The names that conditions, paths and templates can read, and those of some built-ins."""

LEVEL_FIELDS = (
    "verdict",
    "confidence",
    "output",
    "scores",
    "score",
    "attempts",
    "visits",
    "decision",
    "model",
    "children",
)
CHILDREN_FIELDS = ("total", "failed", "skipped")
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
WORKSPACE_FIELDS = ("branch", "diff", "files")

ASK_USER = "ask_user"
WORKSPACE_TOOLS = ("write_file", "edit_file", "read_file", "list_files", "run_command")
BUILT_IN_TOOLS = (*WORKSPACE_TOOLS, ASK_USER, "web_search", "kb_search", "academic_search")

JUDGE = "llm_judge"
PROTECT_TESTS = "protect_tests"
