"""What a model is told when it takes over a tool loop from one that is gone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from cerebrum.payloads.messages import AssistantMessage, ModelRequest, ToolMessage
from cerebrum.spec.names import ASK_USER, BUILT_IN_TOOLS
from cerebrum.spec.scenario import LlmLevel
from cerebrum.util.text import clip

NOT_REPEATED = (
    "This call was made before you took over, so it was not made again. "
    "Repeat it only if it must happen twice. Its result then:"
)
_INTRODUCTION = (
    "Another model began this task and could not finish it. Any files are as it left them. "
    "Carry on from there, and do not repeat what has been done."
)
_READ_ONLY_TOOLS = ("read_file", "list_files", "web_search", "kb_search", "academic_search")
_MAX_CALLS = 50
_SHOWN_CHARS = 200


def may_act_outside(level: LlmLevel, tool: str) -> bool:
    """Whether calling the tool a second time could be noticed outside the job."""
    return (
        tool not in BUILT_IN_TOOLS or tool == ASK_USER or (tool == "run_command" and level.network)
    )


def note(conversations: Sequence[ModelRequest]) -> str:
    """Return the text that follows the prompt, with the calls that may have changed something."""
    lines = [line for conversation in conversations for line in _call_lines(conversation)]
    if not lines:
        return _INTRODUCTION
    left_out = [f"- ({len(lines) - _MAX_CALLS:,} earlier calls)"] * (len(lines) > _MAX_CALLS)
    return "\n".join([f"{_INTRODUCTION} Its calls were:", *left_out, *lines[-_MAX_CALLS:]])


def _call_lines(conversation: ModelRequest) -> Iterator[str]:
    for turn, results in pairwise(conversation.messages):
        if isinstance(turn, AssistantMessage) and isinstance(results, ToolMessage):
            for call, result in zip(turn.tool_calls, results.parts, strict=True):
                if call.name not in _READ_ONLY_TOOLS:
                    yield f"- {_brief(call.name)} {_brief(call.arguments)}: {_brief(result.text)}"


def _brief(text: str) -> str:
    return " ".join(clip(text, _SHOWN_CHARS).split())
