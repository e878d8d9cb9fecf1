"""The `ask_user` tool, which the workflow runs itself as a gate."""

from cerebrum.payloads.messages import ToolSpec
from cerebrum.spec.names import ASK_USER

SPEC = ToolSpec(
    name=ASK_USER,
    description="Ask the person who made the request one question, and wait for the answer. "
    "Use it only for what you cannot find out or reasonably decide yourself.",
    parameters={
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    },
)
SCHEMA = {"allOf": [SPEC.parameters, {"properties": {"question": {"pattern": r"\S"}}}]}
"""The schema of valid arguments, from a model or a `tool` level. It refuses a blank question."""
