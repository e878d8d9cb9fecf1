"""Tool loops and `tool` levels."""

import threading

from tests.support.engine import KEY, model
from tests.support.projects import calls, writes
from tests.support.provider import Answer
from tests.support.stack import until

LOOP = """
    levels:
      - id: work
        tools: [write_file, edit_file, read_file, list_files, run_command, ask_user, note]
"""


async def test_a_loop_writes_edits_and_runs(engine):
    marker = engine.script(
        writes("a.py", "print(1)\nprint(1)\n"),
        calls("edit_file", path="a.py", old="print(1)", new="x"),
        calls("edit_file", path="a.py", old="1)\nprint(1", new="6 * 7"),
        calls("run_command", command="python a.py | tee out.txt"),
        "done",
    )
    job = await engine.run(LOOP, marker)

    assert job.output == "done"
    _, ambiguous, _, ran = engine.calls(marker)[-1].results
    assert ambiguous.startswith("Error") and "42" in ran
    assert await job.files() == {"a.py": "print(6 * 7)\n", "out.txt": "42\n"}
    assert [(e["path"], e["change"]) for e in job.data("file_created")] == [
        ("a.py", "created"),
        ("a.py", "modified"),
        ("out.txt", "created"),
    ]
    assert len(job.events("budget_consumed")) == 5


async def test_bad_calls_go_back_to_the_model(engine, tmp_path):
    bad = [
        ("web_search", {"query": "not offered"}),
        ("write_file", '{"path": '),
        ("write_file", "[1]"),
        ("write_file", {"path": "a"}),
        ("write_file", {"path": str(tmp_path / "out"), "content": "x"}),
        ("ask_user", {"question": 3}),
    ]
    snoop = ("run_command", {"command": f"env; cat {engine.home.path}/*/*.json; seq 100000"})
    marker = engine.script(Answer(calls=[*bad, snoop]), "done")
    job = await engine.run(LOOP, marker)

    *errors, long = engine.calls(marker)[-1].results
    assert (job.output, await job.files()) == ("done", {})
    assert [error[:5] for error in errors] == ["Error"] * len(bad)
    assert not (tmp_path / "out").exists()
    assert KEY not in long and "ACME" not in long
    assert "truncated" in long and len(long) < 25_000 and "100000" in long


async def test_max_turns_ends_the_loop_and_keeps_its_files(engine):
    marker = engine.script(lambda call: writes(f"{call.turn}.txt", ""))
    job = await engine.run("levels: [{id: a, tools: [write_file], max_turns: 3}]", marker)

    assert (job.code, len(engine.calls(marker))) == ("max_turns", 3)
    assert list(await job.files()) == ["1.txt", "2.txt"]


async def test_a_loop_stays_with_the_model_that_began_it(engine):
    engine.configure([model("one:a", strength=60), model("two:b", strength=50), model("three:c")])
    down = Answer(status=503)
    marker = engine.script(down, calls("list_files"), calls("list_files"), down, "done")
    job = await engine.run(LOOP, marker)

    assert job.output == "done"
    assert [(call.model, call.turn) for call in engine.calls(marker)] == [
        ("a", 1), ("b", 1), ("b", 2), ("b", 3), ("b", 3)
    ]  # fmt: skip


async def test_every_turn_is_within_the_budget(engine):
    marker = engine.script(Answer(calls=[("list_files", {})], output_tokens=500))
    body = "levels: [{id: a, tools: [list_files], max_output_tokens: 500}]"
    job = await engine.run(body, marker, budget={"max_cost_usd": 0.006})

    billed = [call.billed for call in engine.calls(marker)]
    assert job.code == "budget_exceeded" and len(billed) > 1
    assert sum(tokens_in + 2 * tokens_out for tokens_in, tokens_out in billed) <= 6_000


async def test_questions_and_tool_approvals_are_gates(engine, tmp_path):
    log = tmp_path / "log"
    marker = engine.script(
        calls("ask_user", question="Which {{ colour }}?"),
        calls("note", path=str(log), text="first"),
        calls("note", path=str(log), text="second"),
        "done",
    )
    job = await engine.start(LOOP + "        approve_tools: [note]", marker)

    assert await job.gates() == ["work"]
    await job.decide("answer", text="blue")
    await until(lambda: len(job.approvals()) == 2)
    (gate,) = (await job.status())["gates"]
    assert gate["kind"] == "tool" and "first" in gate["prompt"]
    assert (await job.decide("answer", text="no"))["refusal"]["code"] == "answer_not_taken"
    await job.decide("reject", comment="not that one")
    await until(lambda: len(job.approvals()) == 3)
    assert not log.exists()
    await job.decide("approve")

    assert (await job.ended()).output == "done"
    answered, rejected, noted = engine.calls(marker)[-1].results
    assert answered == "blue" and "not that one" in rejected and "second" in noted
    assert log.read_text() == "second\n"
    assert [event["question"] for event in job.data("ask_user")] == ["Which {{ colour }}?"]


async def test_tool_levels(engine):
    job = await engine.run(
        """
        levels:
          - {id: put, kind: tool, tool: write_file, args: {path: a, content: "{{ prompt }}"}}
          - {id: get, kind: tool, tool: read_file, args: {path: "{{ workspace.files[0] }}"}}
          - {id: miss, kind: tool, tool: read_file, args: {path: b}}
        """,
        '{"verdict": "FAIL"}',
    )

    assert job.path == ["put", "get", "miss"]
    assert job.result["outputs"]["get"] == '{"verdict": "FAIL"}'
    assert job.result["status"] == "failed" and "'miss'" in job.message


async def test_a_tool_level_asks_no_blank_question(engine):
    body = 'levels: [{id: ask, kind: tool, tool: ask_user, args: {question: "{{ prompt }}"}}]'
    blank, asking = await engine.run(body, " "), await engine.start(body, "Why?")
    await asking.gates()
    await asking.decide("answer", text="So.")

    assert "question" in blank.message and blank.approvals() == []
    assert (await asking.ended()).level("ask")["verdict"] == "PASS"


async def test_parallel_children_work_apart_and_are_merged(engine):
    body = """
        levels:
          - id: all
            kind: aggregator
            for_each: inputs.texts
            fan_out:
              - id: put
                kind: tool
                tool: write_file
                args: {path: "{{ item[0] }}", content: "{{ item }}"}
    """
    apart = await engine.run(body, inputs={"texts": ["ant", "bee", "cat"]})
    clash = await engine.run(body, inputs={"texts": ["ant", "ape"]})

    assert await apart.files() == {"a": "ant", "b": "bee", "c": "cat"}
    assert (clash.code, await clash.files()) == ("workspace_conflict", {})


async def test_a_sub_job_works_on_its_parents_files(engine):
    inner = engine.write(
        "levels: [{id: copy, kind: tool, tool: run_command, args: {command: cp a b}}]"
    )
    job = await engine.run(
        f"""
        levels:
          - {{id: put, kind: tool, tool: write_file, args: {{path: a, content: x}}}}
          - {{id: sub, kind: scenario, scenario: {inner}}}
        """
    )

    assert await job.files() == {"a": "x", "b": "x"}


async def test_another_worker_with_an_empty_disk_carries_on(engine, tmp_path):
    """One kill catches a loop in a call, and another in a tool that acts outside.

    The new worker has no sandbox, so the loop's next command also needs a person's leave.
    """
    log, other_log = tmp_path / "log", tmp_path / "other"
    looping = engine.script(
        calls("note", path=str(log), text="once"),
        calls("run_command", command="echo 1 >> n; mkdir node_modules; echo 2 > node_modules/d"),
        Answer(hold=threading.Event()),
        calls("run_command", command="cat node_modules/d >> n"),
        "done",
    )
    acting = engine.script(calls("note", path=str(other_log), text="x", until="/never"), "told")
    job, other = await engine.start(LOOP, looping), await engine.start(LOOP, acting)
    await until(lambda: len(engine.calls(looping)) == 3 and other_log.exists())
    broken = tmp_path / "cache/programs/bubblewrap-0"
    (broken / "bin").mkdir(parents=True)
    (broken / ".installed").touch()
    (broken / "bin/bwrap").symlink_to("/bin/false")
    path = f"{broken / 'bin'}:{engine.home.env['PATH']}"

    async with engine.another_worker(
        tmp_path / "home", CEREBRUM_CACHE_DIR=tmp_path / "cache", PATH=path
    ):
        assert await job.gates() == ["confirm_no_sandbox"]
        await job.decide("approve")
        assert ((await job.ended()).output, (await other.ended()).output) == ("done", "told")
        engine.configure(controls={"without_sandbox": "deny"})
        denied = await engine.run(
            "levels: [{id: a, kind: tool, tool: run_command, args: {command: ls}}]"
        )

    assert [call.turn for call in engine.calls(looping)] == [1, 2, 3, 3, 4]
    assert await job.files() == {"n": "1\n2\n"}
    assert (log.read_text(), other_log.read_text()) == ("once\n", "x\n")
    assert "may or may not" in engine.calls(acting)[-1].results[0]
    assert (denied.code, denied.approvals()) == ("no_sandbox", [])
