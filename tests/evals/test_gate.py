"""`record` and `eval`, on the real stack."""

import json
import threading
from xml.etree import ElementTree

import pytest
from redis import Redis

from cerebrum.policy import verdicts
from tests.support.engine import KEY, model, unique
from tests.support.projects import calls, repository, writes
from tests.support.provider import Answer
from tests.support.scans import stripe_key
from tests.support.stack import until

FLOW = """
    levels:
      - id: draft
        prompt: "Answer kindly: {{ prompt }}"
        verifiers:
          - {name: scored, params: {score: 0.9}}
          - {name: llm_judge, params: {rubric_ref: rigor, min_score: 0.5}}
      - {id: sign_off, kind: human_approval, prompt: "Send {{ levels.draft.output }}?"}
    edges:
      - {from: draft, to: sign_off, when: "verdict == 'PASS'"}
      - {from: draft, to: end}
"""
ONE_CALL = 'levels: [{id: a, prompt: "Say: {{ prompt }}", max_output_tokens: 100}]'


@pytest.fixture
async def recorded(author):
    job = await author.start(FLOW, "hello", {"score": 0.8})
    await job.gates()
    await job.signal("approve", by="ana")
    await author.record(job)
    return author


async def test_a_replay_passes_and_leaves_no_trace(recorded, engine, tmp_path):
    def traces():
        with Redis.from_url(engine.stack.redis_url) as redis:
            keys = redis.keys("*eval-*")
        counts = engine.sql("SELECT (SELECT count(*) FROM jobs) jobs, count(*) FROM calls")
        return keys, counts, len(engine.provider.calls), engine.sql("SELECT * FROM pg_namespace")

    before = traces()
    result = await recorded.eval("--junit", tmp_path / "r.xml", "--markdown", tmp_path / "r.md")

    assert traces() == before
    assert result["source"] == "recorded from acme:small"
    assert [(s["name"], s["actual"]) for s in result["scores"]] == [
        ("draft/scored", 0.9),
        ("draft/llm_judge", 0.8),
    ]
    assert ElementTree.parse(tmp_path / "r.xml").getroot().attrib == {"tests": "1", "failures": "0"}
    assert "1 passed, 0 failed" in (tmp_path / "r.md").read_text()


async def test_each_way_of_getting_worse_fails(recorded, engine, monkeypatch):
    sent, original = len(engine.provider.calls), recorded.file.read_text()
    for old, new, said in (
        ("score: 0.9", "score: 0.89", "score of draft/scored was 0.9, and fell to 0.89"),
        ("== 'PASS'", "== 'FAIL'", "the path was draft > sign_off, and is now draft."),
        ("kindly", "rudely", f"-  Answer kindly: {recorded.marker}\n+  Answer rudely"),
        ("- {name: scored, params: {score: 0.9}}", "", "draft/scored was pass, and no longer runs"),
    ):
        recorded.edit(old, new)
        assert said in await recorded.problems()
        recorded.file.write_text(original)

    monkeypatch.setattr(verdicts, "verdict", lambda *_: "FAIL")
    assert "the verdict of draft was PASS, and is now FAIL" in await recorded.problems()
    monkeypatch.undo()
    assert len(engine.provider.calls) == sent


async def test_update_carries_old_replies_over_and_live_renews_them(recorded, engine):
    recorded.edit("kindly", "warmly")
    assert (await recorded.eval("--update"))["updated"]
    assert (await recorded.eval())["carried_over"] == 1

    engine.provider.on(recorded.marker, "hi", {"score": 0.6})
    assert "llm_judge was 0.8, and fell to 0.6" in await recorded.problems("--live")
    engine.provider.on(recorded.marker, "hi", {"score": 0.95})
    assert (await recorded.eval("--live", "--update"))["cost_usd"] > 0

    result = await recorded.eval()
    assert (result["carried_over"], result["scores"][-1]["expected"]) == (0, 0.95)


async def test_a_live_run_reports_another_model_and_another_output(author, engine):
    await author.record(await author.start(ONE_CALL, "billing"))
    engine.configure([model("acme:newer")])
    engine.provider.on(author.marker, "other")

    report = (await author.cli("eval", author.id, "--live")).stdout

    assert 'the model of a was "acme:small", and is now "acme:newer"' in report
    assert 'the output of a was "billing", and is now "other"' in report
    assert "1 passed, 0 failed, 1 with another model or output" in report


async def test_live_fixtures_share_one_budget(author, engine):
    await author.record(await author.start(ONE_CALL, Answer("ok", output_tokens=100)))
    for name in ("two", "three"):
        author.golden.with_stem(name).write_text(author.golden.read_text())
    before = author.golden.read_text()

    args = ("eval", author.id, "--live", "--update", "--max-cost", "0.0003", "--json")
    report = json.loads((await author.cli(*args, status=1)).stdout)

    billed = sum(c.billed[0] + 2 * c.billed[1] for c in engine.calls(author.marker)[1:])
    assert 0 < billed <= 300 and report["cost_usd"] == billed / 1e6
    assert [result["passed"] for result in report["fixtures"]] == [True, False, False]
    assert author.golden.with_stem("two").read_text() == before


async def test_a_tenants_override_is_replayed(author, tmp_path):
    await author.record(await author.start(ONE_CALL, "ok"))
    (tmp_path / "o.yaml").write_text("budget: {max_tokens: 10}")
    await author.cli("tenant", "set", "acme", author.id, tmp_path / "o.yaml")

    assert "is now budget_exceeded" in await author.problems("--tenant", "acme")


async def test_outside_tools_and_parallel_children_come_from_the_cassette(author, engine, tmp_path):
    notes, first = tmp_path / "notes", threading.Event()
    child = engine.write(
        "levels: [{id: deep}, {id: ok, kind: human_approval, timeout_s: 0.1, on_timeout: approve}]"
    )
    flow = f"""
        levels:
          - id: all
            kind: aggregator
            fan_out:
              - {{id: slow, prompt: "slow {{{{ prompt }}}}"}}
              - {{id: noting, prompt: "note {{{{ prompt }}}}", tools: [note]}}
              - {{id: sub, kind: scenario, scenario: {child}}}
          - {{id: last, prompt: "{{{{ prompt }}}} {{{{ levels.all.output }}}}"}}
    """

    def answer(call):
        if call.tools and not call.results:
            return calls("note", path=str(notes), text="once")
        if call.results:
            first.set()
        return Answer(call.prompt[:4], hold=first if call.prompt.startswith("slow") else None)

    await author.record(await author.start(flow, answer))

    assert (await author.eval())["passed"]
    assert notes.read_text() == "once\n"


async def test_a_project_is_in_its_fixture_and_its_checks_run_again(author, tmp_path):
    flow = """
        levels:
          - id: work
            prompt: "{{ prompt }} on {{ workspace.branch }}"
            tools: [write_file]
            on_fail: abort
            verifiers: [{name: command, params: {command: "cmp given made"}}]
    """
    project = {"repo": repository(tmp_path, {"given": "é\n", 'sub/a "b".bin': "\0"})}
    job = await author.start(flow, writes("made", "é\n"), "done", project=project)
    fixture = await author.record(job, "--skip-scan")
    (tmp_path / ".git").rename(tmp_path / "gone")
    assert (await author.eval())["passed"]

    fixture["cassette"]["workspace"]["files"]["given"]["text"] = "other"
    author.golden.write_text(json.dumps(fixture))
    assert "the status was succeeded, and is now failed" in await author.problems()


@pytest.mark.slow
async def test_a_brain_job_is_not_forked(author, engine):
    job = await (await engine.start_raw("brain", engine.script({"route": "answer"}))).ended()

    forked = await author.cli("fork", job.id, "--from", "reply", status=2)

    assert "no level to fork from" in forked.stderr


@pytest.mark.slow
async def test_a_fork_is_recorded_whole(author, engine):
    flow = """
        levels:
          - {id: a}
          - {id: b, on_fail: abort, verifiers: [{name: contains, params: {word: x}}]}
    """
    failed = await (await author.start(flow, "first", "second")).ended()
    author.edit("word: x", "word: sec")
    fork = json.loads((await author.cli("fork", failed.id, "--from", "b", "--json")).stdout)

    fixture = await author.record(engine.job(fork["job_id"]))
    assert fixture["expected"]["path"] == ["a", "b"]
    assert (await author.eval())["passed"]


@pytest.mark.slow
async def test_a_cancelled_job_replays_to_where_it_was_stopped(author, engine):
    job = await author.start("levels: [{id: a}, {id: b}]", "one", Answer(hold=threading.Event()))
    await until(lambda: len(engine.calls(author.marker)) == 2)
    await job.handle.cancel()

    assert (await author.record(job))["expected"]["status"] == "cancelled"
    assert (await author.eval())["passed"]


@pytest.mark.slow
async def test_a_model_that_was_rate_limited_is_skipped_again(author, engine):
    engine.configure([model("acme:big", strength=50), model("other:small")])
    busy = Answer(status=429, headers={"retry-after": "60"})
    job = await author.start(
        "levels: [{id: a}, {id: b}]", lambda c: busy if c.model == "big" else "ok"
    )
    fixture = await author.record(job)

    assert [len(sends) for sends in fixture["cassette"]["calls"].values()] == [2, 1]
    assert (await author.eval())["passed"]


async def test_no_key_enters_a_fixture_and_none_is_overwritten(author, engine):
    engine.write(ONE_CALL, author.id)
    job = await engine.start_raw(author.id, f"{KEY} {stripe_key(1)} db://me:pa55word@db/x")

    masked = "[redacted] [redacted] db://[redacted]@db/x"
    assert (await author.record(job))["input"]["prompt"] == masked
    assert (await author.eval())["passed"]
    assert KEY not in author.golden.read_text()
    assert engine.provider.url not in author.golden.read_text()
    assert "--force" in (await author.cli("record", job.id, "--name", "one", status=2)).stderr
    await author.cli("record", job.id, "--name", "../up", status=2)
    await author.cli("record", unique(), "--name", "two", status=2)


@pytest.mark.slow
async def test_a_project_with_a_secret_is_not_recorded(author, tmp_path):
    project = {"repo": repository(tmp_path, {"pay.py": f'key = "{stripe_key(3)}"\n'})}
    job = await (await author.start(ONE_CALL, "ok", project=project)).ended()

    assert "pay.py:1" in (await author.cli("record", job.id, "--name", "one", status=2)).stderr
    assert not author.golden.exists()


@pytest.mark.slow
async def test_retrieved_passages_outlive_the_knowledge_base(author, engine):
    tenant = unique()
    await author.cli("knowledge", "add-rule", "Always sign as Bob.", "--tenant", tenant)
    fixture = await author.record(await author.start(ONE_CALL, "ok", tenant=tenant))

    assert "Always sign as Bob." in json.dumps(fixture["cassette"]["calls"])
    assert (await author.eval())["passed"]
