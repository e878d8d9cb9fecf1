"""The names that conditions, paths and templates can read, and those of some built-ins."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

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
CONDITION_NAMES = (*LEVEL_FIELDS, "levels", "inputs", "budget", "files", "session", "history")
ITEM_NAMES = ("item", "item_index")
TEMPLATE_NAMES = (
    *CONDITION_NAMES,
    *ITEM_NAMES,
    *("prompt", "context", "feedback", "workspace", "compute", "role"),
)
WORKSPACE_FIELDS = ("branch", "diff", "files", "instructions")

ASK_USER = "ask_user"
WORKSPACE_TOOLS = ("write_file", "edit_file", "read_file", "list_files", "run_command")
BUILT_IN_TOOLS = (*WORKSPACE_TOOLS, ASK_USER, "web_search", "kb_search", "academic_search")
DOCUMENT_TOOLS = ("read_document", "read_table", "write_table")
"""Built in too, but a plugin of the same name wins, because version 0.1.0 did not have them."""
CONNECTION_TOOL_PREFIX = "http."
"""With a connection's name, the name of the tool that calls it."""
CONNECTION_LEVEL_PREFIX = "http:"
"""The same for an `http` level. No MCP server can have this name."""

BUILT_IN_AGGREGATORS = ("list", "concat", "merge", "vote", "sources")

JUDGE = "llm_judge"
PROTECT_TESTS = "protect_tests"


def is_tool_pattern(name: str) -> bool:
    """Whether a name such as `wiki.*` or `wiki.get_*` stands for several of a server's tools."""
    return "*" in name.partition(".")[2]


def matches_tool(name: str, listed: Iterable[str]) -> bool:
    return any(
        name == entry or (is_tool_pattern(entry) and fnmatchcase(name, entry)) for entry in listed
    )


def required_tools(tools: Sequence[str], approve_tools: Sequence[str]) -> list[str]:
    """Return the names and patterns that must exist before a model is called.

    A name in `approve_tools` that only a pattern offers is one of them: if it were misspelt, the
    tool that it meant would run without approval.
    """
    covered = (name for name in approve_tools if name not in tools and matches_tool(name, tools))
    return [*tools, *covered]
