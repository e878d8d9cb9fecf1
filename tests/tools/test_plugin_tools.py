import pytest

from cerebrum.tools.base import ToolError
from tests.support.plugins import write_plugins

TOOLS = '''
from __future__ import annotations
import asyncio
from datetime import date
from pydantic import BaseModel
from cerebrum import register_tool

class Room(BaseModel):
    beds: int

@register_tool("quote", safe_to_repeat=True)
@register_tool("book")
async def book(day: date, room: Room, *, schema: str = "flat"):
    """Book a room."""
    return {"weekday": day.weekday(), "beds": room.beds, "schema": schema}

@register_tool("divide")
def divide(by: int):
    return 1 / by

@register_tool("wait")
async def wait():
    await asyncio.sleep(600)

@register_tool("spread")
def spread(*values): ...
'''


@pytest.fixture(autouse=True)
def plugins(bench):
    bench.plugins = write_plugins(bench.folder, mine=TOOLS)


@pytest.mark.parametrize(("name", "kind"), [("book", "acts_outside"), ("quote", "looks_outside")])
async def test_a_function_is_described_by_its_signature_and_gets_its_own_types(bench, name, kind):
    tool = await bench.find(name)
    assert (tool.access, tool.spec.description) == (kind, "Book a room.")
    assert tool.spec.parameters["required"] == ["day", "room"]
    assert tool.spec.parameters["additionalProperties"] is False
    booked = await bench.call(name, day="2024-01-02", room={"beds": 2})
    assert booked == {"weekday": 1, "beds": 2, "schema": "flat"}


@pytest.mark.parametrize(
    ("name", "arguments", "code", "said"),
    [
        ("divide", {"by": 0}, "plugin_error", r"mine.py:\d+\) raised ZeroDivisionError"),
        ("book", {"day": "soon", "room": {"beds": 1}}, "invalid_arguments", "day: "),
        ("wait", {}, "plugin_error", "timed out"),
        ("spread", {}, "tool_unavailable", "values cannot be passed by name"),
        ("divid", {}, "tool_unavailable", "Did you mean 'divide'"),
    ],
)
async def test_what_goes_wrong_is_a_tool_error(bench, name, arguments, code, said):
    bench.timeout_s = 0.05 if name == "wait" else 60
    with pytest.raises(ToolError, match=said) as caught:
        await bench.call(name, **arguments)
    assert caught.value.code == code


@pytest.mark.parametrize(("name", "said"), [("ask_user", "built-in"), ("a.b", "cannot name")])
async def test_a_plugin_cannot_take_a_reserved_name(bench, name, said):
    source = f"import cerebrum\ncerebrum.register_tool({name!r})(dict)"
    bench.plugins = write_plugins(bench.folder, other=source)
    assert name not in bench.plugins.tools
    with pytest.raises(ToolError, match=f"other.py:2: .*{said}"):
        await bench.find("missing")
