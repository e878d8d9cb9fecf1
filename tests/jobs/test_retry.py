"""`cerebrum retry`."""

import asyncio
import json

import pytest

from cerebrum.errors import InputError
from cerebrum.jobs.client import connect
from cerebrum.jobs.retry import RetryOptions, start_retry
from cerebrum.payloads.job import BudgetLimits
from tests.support.engine import unique
from tests.support.provider import Answer
from tests.support.stack import until

REFUSED = Answer(status=400)
BATCH = """
    levels:
      - id: all
        kind: aggregator
        for_each: inputs.items
        max_parallel: 2
        fan_in: {require: REQUIRE}
        fan_out:
          - id: one
            prompt: "{{ prompt }} item={{ item }}"
            max_retries: 1
            max_output_tokens: 100
            verifiers: [{name: contains, params: {word: ok}}]
"""


async def retry(engine, job, **limits):
    name = unique("r")
    async with connect(engine.stack.env) as client:
        options = RetryOptions(engine.scenarios, budget=BudgetLimits(**limits))
        await start_retry(client, name, job.id, options)
    return engine.job(name)


def item_of(call):
    return call.prompt.partition("item=")[2].split()[0]


def by_item(engine, bad):
    """A marker whose items are answered from `bad` while they are in it."""
    return engine.script(lambda call: bad.get(item_of(call), f"ok {item_of(call)}"))


def sending(notes, text, **more):
    return {
        "id": "send",
        "kind": "tool",
        "tool": "note",
        "args": {"path": str(notes), "text": text},
    } | more


def batch(level_id, items, child):
    return {"id": level_id, "kind": "aggregator", "for_each": items, "fan_out": [child]}


def sub_jobs(scenario, *after):
    prompt = "{{ prompt }} item={{ item }}"
    child = {"id": "one", "kind": "scenario", "scenario": scenario, "prompt": prompt}
    return f"levels: {json.dumps([batch('all', 'inputs.items', child), *after])}"


@pytest.mark.parametrize("require", ["any", "all"])
async def test_a_retry_pays_only_for_the_failed_items(engine, require):
    bad = {"b": REFUSED, "d": "nonsense"}
    marker = by_item(engine, bad)
    job = await engine.run(BATCH.replace("REQUIRE", require), marker, inputs={"items": [*"abcde"]})
    assert job.result["status"] == {"any": "succeeded", "all": "failed"}[require]
    before = len(engine.calls(marker))

    bad.clear()
    result = await asyncio.to_thread(engine.home.json, "retry", job.id)

    assert result["output"] == [f"ok {item}" for item in "abcde"]
    assert (result["warnings"], result["levels"][-1]["verdict"]) == ([], "PASS")
    new = engine.calls(marker)[before:]
    assert sorted(map(item_of, new)) == ["b", "d"]
    assert result["tokens"] == sum(sum(call.billed) for call in new)


async def test_retries_go_on_from_one_another_until_the_budget_has_sufficed(engine):
    marker = engine.script(lambda call: Answer(f"ok {item_of(call)}", output_tokens=50))
    body, items = BATCH.replace("REQUIRE", "all"), [str(number) for number in range(12)]
    job = await engine.run(body, marker, inputs={"items": items}, budget={"max_tokens": 290})
    assert job.code == "budget_exceeded"

    kept = await (await retry(engine, job)).ended()
    assert kept.data("scenario_started")[0]["budget"]["max_tokens"] == 290
    assert (kept.code, kept.data("scenario_started")[0]["retry_of"]) == ("budget_exceeded", job.id)
    raised = await (await retry(engine, job, max_tokens=100_000)).ended()

    assert raised.data("scenario_started")[0]["retry_of"] == kept.id
    assert raised.output == [f"ok {item}" for item in items]
    stored = engine.sql(
        "SELECT count(*) FROM calls WHERE job_id = ANY(%s) AND reply IS NOT NULL AND NOT reused",
        [job.id, kept.id, raised.id],
    )
    assert stored == [{"count": 12}]


async def test_a_fixed_plugin_checks_the_stored_answers_and_no_gate_is_asked_again(engine):
    name, plugin = unique("v"), engine.scenarios / "plugins" / f"{unique('p')}.py"
    source = f"import cerebrum\n@cerebrum.register_verifier({name!r})\ndef v(s):\n    return Ture\n"
    plugin.write_text(source)
    body = f"""
        levels:
          - {{id: first, prompt: "{{{{ prompt }}}} first"}}
          - {{id: gate, kind: human_approval}}
          - {{id: second, prompt: "{{{{ prompt }}}} second", verifiers: [{{name: {name}}}]}}
    """
    marker = engine.script("one", "two", "never")
    job = await engine.start(body, marker)
    await job.gates()
    await job.signal("approve")
    assert (await job.ended()).code == "verifier_error"

    plugin.write_text(source.replace("Ture", "True"))
    again = await (await retry(engine, job)).ended()

    assert (again.output, again.result["tokens"], len(engine.calls(marker))) == ("two", 0, 2)
    plugin.unlink()


async def test_a_job_that_was_refused_at_its_start_can_be_retried(engine):
    marker, scenario = engine.script("fine"), engine.write("levels: [{id: a, promt: x}]")
    job = await (await engine.start_raw(scenario, {"prompt": marker})).ended()
    assert job.code == "invalid_scenario"

    engine.write("levels: [{id: a}]", scenario)

    assert (await (await retry(engine, job)).ended()).output == "fine"


async def test_a_tool_loop_goes_on_at_its_last_turn(engine, tmp_path):
    notes, last = tmp_path / "notes", [REFUSED]
    turns = [
        Answer(calls=[("write_file", {"path": "a", "content": "one"})]),
        Answer(calls=[("note", {"path": str(notes), "text": "sent"})]),
    ]
    marker = engine.script(lambda call: [*turns, *last][call.turn - 1])
    job = await engine.run("levels: [{id: a, tools: [write_file, note]}]", marker)
    assert job.code == "models_failed"

    last[:] = ["done"]
    again = await (await retry(engine, job)).ended()

    assert [call.turn for call in engine.calls(marker)] == [1, 2, 3, 3]
    assert (again.output, notes.read_text()) == ("done", "sent\n")
    assert await again.files() == {"a": "one"}
    assert again.result["workspace"]["branch"] == job.result["workspace"]["branch"]


async def test_a_verify_level_that_gave_up_sends_its_author_back_with_new_attempts(engine):
    body = """
        levels:
          - {id: write}
          - id: check
            kind: verify
            max_retries: 1
            verifiers: [{name: contains, params: {word: ok}}]
        output: levels.write.output
    """
    marker = engine.script("no", "no", "no", "ok")
    job = await engine.run(body, marker)
    assert (job.code, len(engine.calls(marker))) == ("escalation_exhausted", 2)

    assert (await (await retry(engine, job)).ended()).output == "ok"
    assert len(engine.calls(marker)) == 4


async def test_a_sub_job_keeps_its_finished_levels(engine):
    bad = {"b": REFUSED}
    marker = engine.script(
        lambda call: bad.get(item_of(call), "ok") if "second" in call.prompt else "ok"
    )
    inner = engine.write("levels: [{id: a}, {id: b, prompt: 'second {{ prompt }}'}]")
    job = await engine.run(sub_jobs(inner), marker, inputs={"items": ["a", "b"]})
    bad.clear()

    assert (await (await retry(engine, job)).ended()).output == ["ok", "ok"]
    assert [call.prompt for call in engine.calls(marker)[4:]] == [f"second {marker} item=b"]


async def test_a_decision_stands_only_where_the_work_before_it_is_the_same(engine):
    bad = {"b": REFUSED}
    marker = engine.script(
        lambda call: bad.get(item_of(call), "sent") if "send" in call.prompt else "draft"
    )
    inner = engine.write(
        "levels: [{id: a}, {id: ok, kind: human_approval}, {id: b, prompt: 'send {{ prompt }}'}]"
    )
    body = sub_jobs(inner, {"id": "last", "kind": "human_approval", "prompt": "All done?"})
    job = await engine.start(body, marker, inputs={"items": ["a", "b"]})
    for gate in await job.gates(2):
        await job.decide("approve", gate_id=gate, by="ana")
    await until(lambda: len(job.approvals()) == 3)
    await job.signal("approve")
    assert (await job.ended()).result["warnings"]
    bad.clear()

    again = await retry(engine, job)

    assert await again.gates() == ["last"]
    await again.signal("approve")
    assert (await again.ended()).output == ["sent", "sent"]
    (decided,) = engine.job(f"{again.id}:one[1]").data("approval_decided")
    assert (decided["by"], decided["reused"]) == ("ana", True)


@pytest.mark.parametrize(("decision", "lines"), [("approve", 2), ("reject", 1)])
async def test_an_effect_of_unknown_outcome_is_repeated_only_on_a_yes(
    engine, tmp_path, decision, lines
):
    notes, go = tmp_path / "notes", tmp_path / "go"
    args = json.dumps({"path": str(notes), "text": "sent", "until": str(go)})
    job = await engine.start(f"levels: [{{id: send, kind: tool, tool: note, args: {args}}}]")
    await until(notes.exists)
    await job.handle.cancel()
    await job.ended()

    again = await retry(engine, job)
    assert await again.gates() == ["confirm_repeat"]
    go.touch()
    await again.signal(decision)

    assert bool((await again.ended()).result["error"]) == (decision == "reject")
    assert notes.read_text() == "sent\n" * lines


async def test_an_item_that_has_moved_is_not_sent_again(engine, tmp_path):
    notes, bad = tmp_path / "notes", {"b": REFUSED}
    keep = "{% for each in output if each is string %}{{ each[3:] }},{% endfor %}"
    listing = engine.script(lambda call: call.prompt.split()[1].split(",")[:-1])
    levels = [
        batch("read", "inputs.items", {"id": "one", "prompt": "{{ prompt }} item={{ item }}"}),
        {"id": "pick", "prompt": f"{listing} {keep}", "output_schema": {"type": "array"}},
        batch("all", "output", sending(notes, "{{ item }}")),
    ]
    body, marker = f"levels: {json.dumps(levels)}", by_item(engine, bad)
    job = await engine.run(body, marker, inputs={"items": [*"abc"]})
    bad.clear()

    assert len((await (await retry(engine, job)).ended()).output) == 3
    assert sorted(notes.read_text().split()) == ["a", "b", "c"]


async def test_an_item_that_passed_on_its_second_attempt_is_not_done_again(engine, tmp_path):
    notes, bad = tmp_path / "notes", {"b": REFUSED}

    def answer(call):
        is_first = item_of(call) == "a" and "previous attempt" not in call.prompt
        return Answer("cut", ending="length") if is_first else bad.get(item_of(call), unique())

    inner = engine.write(f"levels: {json.dumps([{'id': 'a'}, sending(notes, '{{ output }}')])}")
    body, marker = sub_jobs(inner), engine.script(answer)
    job = await engine.run(body, marker, inputs={"items": [*"ab"]})
    bad.clear()

    again = await (await retry(engine, job)).ended()

    assert (again.output[0], len(notes.read_text().split())) == (job.output[0], 2)
    assert list(map(item_of, engine.calls(marker)[3:])) == ["b"]


async def test_new_attempts_at_a_level_that_acted_need_a_yes(engine, tmp_path):
    notes, refusing = tmp_path / "notes", [{"name": "contains", "params": {"word": "never"}}]
    level = sending(notes, "charged", on_fail="abort", verifiers=refusing)
    job = await engine.run(f"levels: {json.dumps([level])}")

    again = await retry(engine, job)
    assert await again.gates() == ["confirm_repeat"]
    await again.signal("reject")

    assert ((await again.ended()).code, notes.read_text()) == ("verifier_failed", "charged\n")


async def test_an_approval_of_one_draft_does_not_serve_for_another(engine):
    body = """
        levels:
          - {id: draft, verifiers: [{name: contains, params: {word: second}}]}
          - {id: gate, kind: human_approval, prompt: "Send the draft?"}
          - {id: send}
    """
    job = await engine.start(body, engine.script("first draft", "second draft", REFUSED))
    await job.gates()
    await job.signal("approve")
    await job.ended()
    engine.write(body.replace("second", "draft"), job.result["scenario"]["id"])

    again = await retry(engine, job)

    assert await again.gates() == ["gate"]
    await again.signal("reject")
    await again.ended()


async def test_an_approval_does_not_serve_after_new_work_that_its_gate_does_not_show(engine):
    body = """
        levels:
          - {id: draft, prompt: "first {{ prompt }}"}
          - {id: fixed, kind: set, values: {text: the same}}
          - {id: gate, kind: human_approval, prompt: "Go on?"}
          - {id: send, prompt: "{{ prompt }}"}
    """
    job = await engine.start(body, engine.script("draft", REFUSED, "another draft"))
    await job.gates()
    await job.signal("approve")
    await job.ended()
    engine.write(body.replace("first", "second"), job.result["scenario"]["id"])

    again = await retry(engine, job)

    await until(lambda: again.data("approval_requested"))
    assert again.data("approval_decided") == []
    await again.signal("reject")
    assert (await again.ended()).code == "rejected"


async def test_filters_retry_each_job_with_work_left_once(engine):
    bad = {"a": REFUSED, "b": REFUSED}
    marker, scenario = by_item(engine, bad), engine.write("levels: [{id: a}]")
    starts = (engine.start_raw(scenario, {"prompt": f"{marker} item={item}"}) for item in "abc")
    jobs = [await (await start).ended() for start in starts]
    bad.clear()

    def retry_all():
        return engine.home.json("retry", "--scenario", scenario, "--status", "failed")

    results = await asyncio.to_thread(retry_all)

    assert [(each["retry_of"], each["output"]) for each in results] == [
        (jobs[0].id, "ok a"),
        (jobs[1].id, "ok b"),
    ]
    assert await asyncio.to_thread(retry_all) == []


async def test_what_cannot_be_retried_is_refused(engine):
    done = await engine.run("levels: [{id: a}]", engine.script())
    waiting = await engine.start("levels: [{id: a, kind: human_approval}]")
    await waiting.gates()

    with pytest.raises(InputError, match="nothing to retry"):
        await retry(engine, done)
    with pytest.raises(InputError, match="has not ended"):
        await retry(engine, waiting)

    await waiting.signal("reject")
    await waiting.ended()
    first = await retry(engine, waiting)
    await first.gates()
    handover = {"input": {"prompt": "hello"}, "retry": waiting.id}
    second = await engine.start_raw(first.data("scenario_started")[0]["scenario"]["id"], handover)
    assert (await second.ended()).code == "retry_refused"
    await first.signal("approve")
    assert (await first.ended()).result["status"] == "succeeded"
