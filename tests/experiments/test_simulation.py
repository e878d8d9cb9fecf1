"""An experiment changes nothing outside."""

from dataclasses import replace

import pytest

from cerebrum.activities.registry import HANDLERS
from cerebrum.activities.tools import _why_simulated
from cerebrum.errors import CerebrumError, InputError
from cerebrum.experiments.caveats import caveats
from cerebrum.jobs.client import connect
from cerebrum.jobs.fork import ForkOptions, start_fork
from cerebrum.jobs.retry import RetryOptions, start_retry
from cerebrum.payloads.activities.core import ActivityRequest
from cerebrum.payloads.job import Fork, Gate
from cerebrum.tools.base import Tool, tool_spec
from cerebrum.workflows.simulation import HARMLESS_ACTIVITIES, require_harmless, stand_in_decision
from tests.support.engine import unique
from tests.support.experiments import design, run
from tests.support.provider import Answer
from tests.support.service import Service

FLOW = """
notify: {connection: crm, path: /jobs, on: [ended, waiting]}
budget: {max_cost_usd: 100}
levels:
  - {id: read, kind: http, connection: crm, path: /customer}
  - {id: rate, kind: tool, tool: get_rate, verifiers: [{name: assert, params: {that: output == 7}}]}
  - {id: work, tools: [note, ask_user], approve_tools: [note]}
  - {id: pick, kind: human_approval, options: [go, stop]}
  - {id: sub, kind: scenario, scenario: CHILD}
  - id: open
    kind: http
    connection: crm
    method: POST
    path: /tickets
    body: {who: "{{ levels.read.output.body.name }}"}
    verifiers: [{name: assert, params: {that: "output.status == 201"}}]
  - {id: check, kind: http, connection: crm, path: "/tickets/{{ levels.open.output.body.id }}"}
  - {id: paid, kind: wait, event: payment}
  - {id: shell, kind: tool, tool: run_command, args: {command: "echo hi"}, network: true}
  - id: review
    kind: human_approval
    form: {type: object, properties: {reply: {type: string}}}
    defaults:
      reply: "{{ levels.open.output.body.who }} {{ levels.paid.output.data.lines[0].sum }}"
  - {id: put, kind: tool, tool: put_file, args: {path: OUTSIDE}}
  - {id: send, kind: tool, tool: note, args: {path: OUTSIDE, text: sent}}
"""
TOOLS = """
from pathlib import Path
from cerebrum import register_tool

@register_tool("get_rate", read_only=True)
def get_rate():
    return 7

@register_tool("put_file", safe_to_repeat=True)
def put_file(path: str):
    Path(path).write_text("x")
"""
CHILD = """
levels:
  - {id: nap, kind: wait, seconds: 86400}
  - {id: drop, kind: http, connection: crm, method: DELETE, path: /customer}
"""


async def test_reads_are_real_and_nothing_else_is(engine, tmp_path):
    (engine.scenarios / "plugins" / "rates.py").write_text(TOOLS)
    outside = tmp_path / "outside.txt"
    calls = [("note", {"path": str(outside), "text": "x"}), ("ask_user", {"question": "Sure?"})]
    marker = engine.script(Answer(calls=calls), "done")
    body = FLOW.replace("CHILD", engine.write(CHILD)).replace("OUTSIDE", str(outside))
    expected = {"reply": "Ada simulated-value"}
    with Service() as crm:
        crm.on("GET /customer", {"name": "Ada"})
        (engine.config / "tools.yaml").write_text(f"connections: {{crm: {{url: '{crm.url}'}}}}")
        try:
            planned = design(engine, body, [{"prompt": marker, "expected": expected}])
            done = await run(engine, planned)
        finally:
            (engine.config / "tools.yaml").unlink()

    (trial,) = done.trials
    assert (trial.error, trial.output, trial.score) == (None, expected, 1)
    assert [(request.method, request.path) for request in crm.requests] == [("GET", "/customer")]
    assert not outside.exists()
    for table in ("approvals", "notifications", "writes"):
        assert not engine.sql(f"SELECT FROM {table} WHERE starts_with(job_id, %s)", done.id)
    said = "\n".join(trial.simulated)
    for name in ("work", "pick", "nap", "drop", "open", "check", "paid", "shell", "review", "send"):
        assert f"'{name}'" in said
    assert "`notify`" in said and "first option, 'go'" in said and "'read'" not in said
    assert "'put' was not run, as its plugin does not register it with `read_only" in said
    assert "'rate'" not in said
    tools, network = caveats(planned, {})
    assert ": note, put_file." in tools and network.endswith(": shell.")

    async with connect(engine.stack.env) as client:
        for job_id in (done.id, trial.job_id):
            options = ForkOptions(Fork(job_id=job_id, level="open"), engine.scenarios)
            with pytest.raises(InputError, match="cannot be forked"):
                await start_fork(client, unique(), options)
            with pytest.raises(InputError, match="nothing to retry"):
                await start_retry(client, unique(), job_id, RetryOptions(engine.scenarios))


def test_a_new_activity_is_refused_until_it_is_classified():
    """If this fails, add the activity to HARMLESS_ACTIVITIES, or simulate it and list it here."""
    never_in_a_trial = {
        *("deploy", "find_destination", "begin_turn", "check_reuse", "find_decision"),
        *("prepare_round", "record_trial", "stop_calls"),
        *("prepare_pull_request", "open_pull_request"),  # A trial has no `project`.
    }
    names = {
        each.name
        for each, handler in HANDLERS.items()
        if issubclass(each.request, ActivityRequest) and ".brain." not in handler.__module__
    }
    assert names - HARMLESS_ACTIVITIES <= never_in_a_trial
    with pytest.raises(CerebrumError, match="does not run it"):
        require_harmless("deploy")


@pytest.mark.parametrize(
    ("name", "decision"),
    [("sub/confirm_tests@2", "approved"), ("confirm_no_sandbox", "rejected"), ("new", "rejected")],
)
def test_only_known_confirmations_are_approved(name, decision):
    gate = Gate(gate_id=name, kind="confirmation", prompt="?")
    assert stand_in_decision(gate, None)[0].decision == decision


def test_an_mcp_tool_must_be_read_only_and_not_just_idempotent():
    idempotent = Tool(tool_spec("wiki.put", "", {}), print, "looks_outside")
    assert _why_simulated(idempotent, {}, is_plugin=False)
    assert not _why_simulated(replace(idempotent, read_only=True), {}, is_plugin=False)
