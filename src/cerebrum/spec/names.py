"""The names that conditions, paths and templates can read."""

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
