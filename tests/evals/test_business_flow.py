"""One job with files, connections, waits, a form and a session: recorded, replayed and changed."""

import json
import shutil

import pytest
import yaml

from cerebrum.evals import cases
from tests.evals.test_document_tools import add_files
from tests.support.engine import KEY
from tests.support.office_files import pdf, xlsx
from tests.support.service import Reply, Service, echo
from tests.support.stack import until

FLOW = """
    levels:
      - {id: login, kind: http, connection: crm, method: POST, path: /login}
      - id: customer
        kind: http
        connection: crm
        path: /customers/7
        query: {since: "{{ inputs.sent | add_time(days=30) }}"}
        headers: {X-Session: "{{ levels.login.output.body.access_token }}"}
      - {id: orders, kind: tool, tool: read_table, args: {file: po.csv, types: {sum: number}}}
      - {id: draft, attach: "files[1]", history: true, prompt: "{{ prompt }} in {{ session }}"}
      - id: each
        kind: aggregator
        for_each: levels.orders.output
        fan_in: {params: {of: row}}
        fan_out:
          - {id: paid, kind: wait, event: "paid-{{ item.id }}", timeout_s: 0.2}
          - {id: chase, kind: scenario, scenario: CHASE, depends_on: [paid],
             when: levels.paid.output.timed_out}
          - id: row
            kind: set
            depends_on: [paid, chase]
            values: {owed: "{{ item.sum * 2 }}", paid: "{{ levels.paid.output.data }}"}
            verifiers: [{name: assert, params: {that: output.owed > 0}}]
      - {id: large, kind: set, when: "levels.orders.output[0].sum > 100", values: {a: 1}}
      - id: review
        kind: human_approval
        prompt: Send it?
        form: {type: object, properties: {reply: {type: string}, tone: {type: string}}}
        defaults: {reply: "{{ levels.draft.output }}", tone: warm}
      - {id: send, kind: http, connection: crm, method: POST, path: /replies,
         body: {draft: "{{ levels.draft.output }}", sent: "{{ levels.review.output.values }}"}}
    output: {rows: levels.each.output, sent: levels.send.output.body.body}
    notify: {connection: crm, path: /jobs}
"""
CHASE = """
    levels:
      - {id: pause, kind: wait, seconds: 0.1}
      - {id: due, kind: wait, until: "2020-01-31"}
"""
CHANGES = [
    ("days=30", "days=31", '+      "since": "2020-02-01"'),
    ("method: POST, path: /login", "method: PUT, path: /login", '+    "method": "PUT"'),
    (", types: {sum: number}", "", '-      "sum": "number"'),
    ('attach: "files[1]", ', "", "-files:"),
    ("history: true, ", "", "-history_turns:"),
    ("paid-{{", "settled-{{", "+  settled-"),
    (", timeout_s: 0.2", "", "timed out, and has no timeout_s now"),
    ("seconds: 0.1", "seconds: 86400", "+  86400"),
    (
        '{id: due, kind: wait, until: "2020-01-31"',
        "{id: other, kind: wait, event: x",
        "not_recorded",
    ),
    ("item.sum * 2", "item.sum * 3", "the job's output no longer matches"),
    ("sum > 100", "sum > 1", "the verdict of large was SKIPPED, and is now PASS"),
    ("tone: warm", "tone: cold", '+    "tone": "cold"'),
    ("reply: {type: string}", "reply: {type: string, maxLength: 2}", "refuses its decision: reply"),
]
LETTER = ("A line of the letter.\r\n" * 4_000).encode()
ISSUED = "issued-by-the-crm-0123456789"


async def evaluate(author, folder, *options, status=0):
    done = await author.cli("eval", f"{folder}/", "--json", *options, status=status)
    return json.loads(done.stdout)["fixtures"]


@pytest.fixture
def crm(engine):
    file = engine.config / "tools.yaml"
    with Service() as service, engine.exporting(CRM_TOKEN="the-crm-token"):
        connection = {"url": service.url, "headers": {"Authorization": "Bearer ${CRM_TOKEN}"}}
        file.write_text(json.dumps({"connections": {"crm": connection}}))
        service.on("*", echo)
        yield service
        file.unlink(missing_ok=True)


@pytest.mark.slow
async def test_it_replays_elsewhere_and_each_change_is_noticed(author, engine, crm, tmp_path):
    crm.on("POST /login", {"access_token": ISSUED})
    crm.on("GET /customers/7", Reply(503, headers={"retry-after": "0"}), echo)
    table = b"id;sum\na;10,50\nb;20,25\n"
    files = await add_files(engine, ("po.csv", table), ("letter.txt", LETTER), ("a.pdf", pdf("x")))
    chase, session = engine.write(CHASE), engine.script("Dear Ada", "Dear Bo")
    await engine.run("levels: [{id: a, kind: set, values: {a: b}}]", session, session=session)
    given = {"files": files, "session": session, "labels": {"a": "b"}}
    body = FLOW.replace("CHASE", chase)
    job = await author.start(body, inputs={"sent": "2020-01-01"}, **given)
    await job.handle.signal("event", {"name": "paid-a", "data": {"amount": 21}})
    await job.gates()
    await job.decide("approve", values={"reply": "Dear Ms Lovelace"})
    fixture = await author.record(job, "--skip-scan")
    await until(lambda: crm.received("POST /jobs"))

    assert job.output["rows"] == [
        {"owed": 21, "paid": {"amount": 21}},
        {"owed": 40.5, "paid": None},
    ]
    assert fixture["cassette"]["decisions"]["review"]["values"] == {"reply": "Dear Ms Lovelace"}
    assert fixture["input"]["history"] == [{"prompt": session, "output": {"a": "b"}}]
    assert not [text for text in (ISSUED, "the-crm-token", "A line") if text in json.dumps(fixture)]

    # A live run words the reply anew, and that write is answered without being sent.
    sent = len(crm.requests)
    live = await author.eval("--live")
    assert [(c["kind"], c["level"]) for c in live["changes"]] == [
        ("output", "draft"),
        ("request", "send"),
    ]

    (engine.config / "tools.yaml").unlink()
    # All in one run: a copy of the scenario for each change, and one with none.
    for number, (old, new, _) in enumerate([*CHANGES, ("", "", "")]):
        names = {author.id: f"flow{number:02}", chase: f"chase{number:02}"}
        texts = [(engine.scenarios / f"{name}.yaml").read_text() for name in names]
        assert old in "".join(texts)
        for text in texts:
            for was, now in (*names.items(), (old, new)):
                text = text.replace(was, now)
            (tmp_path / f"{yaml.safe_load(text)['id']}.yaml").write_text(text)
        shutil.copytree(author.golden.parent, tmp_path / names[author.id] / "golden")
    *changed, same = await evaluate(author, tmp_path, status=1)

    assert (same["problems"], same["notes"]) == ([], [])
    for (_, _, noticed), result in zip(CHANGES, changed, strict=True):
        assert noticed in "\n".join(result["problems"])
    assert len(crm.requests) == sent
    assert len(engine.sql("SELECT 1 FROM jobs WHERE session = %s", session)) == 2

    author.edit("item.sum * 2", "item.sum * 3")
    author.edit("seconds: 0.1", "seconds: 86400", engine.scenarios / f"{chase}.yaml")
    assert (await author.eval("--update"))["carried_over"] == 1
    assert (await author.eval())["passed"]

    (beside,) = (author.golden.parent / "files").glob("[!.]*")
    for damage, cause in ((lambda: beside.write_text("x"), "altered"), (beside.unlink, "be read")):
        damage()
        refusal = (await author.cli("eval", author.id, status=2)).stderr
        assert "letter.txt" in refusal and cause in refusal


async def test_a_job_that_was_cancelled_at_its_waits_replays(author):
    flow = """
        levels:
          - {id: each, kind: aggregator, for_each: inputs.ids, max_parallel: 1, fan_out: [
              {id: ask}, {id: paid, kind: wait, event: paid, depends_on: [ask]}]}
    """
    job = await author.start(flow, inputs={"ids": [1, 2, 3]})
    await until(lambda: len(job.events("wait_started")) == 3)
    await job.handle.cancel()

    assert (await author.record(job))["expected"]["status"] == "cancelled"
    assert (await author.eval())["passed"]


async def test_a_secret_keeps_a_file_out_and_a_replaced_file_is_removed(author, engine):
    async def record(*file, options=("--skip-scan",), status=0):
        flow = "levels: [{id: a, kind: set, values: {a: 1}}]"
        job = await (await author.start(flow, files=await add_files(engine, file))).ended()
        return await author.cli("record", job.id, "--name=one", "--force", *options, status=status)

    refused = await record("keys.xlsx", xlsx([["a"]], other=[[KEY]]), status=2)
    assert "keys.xlsx has a secret" in refused.stderr and not author.golden.parent.exists()

    await record("a.txt", LETTER)
    await record("b.txt", LETTER + b"PS")
    (beside,) = (author.golden.parent / "files").glob("[!.]*")
    assert beside.read_bytes() == LETTER + b"PS"
    assert cases.find([str(author.file)], None).cases


@pytest.mark.slow
async def test_the_scanner_reads_the_text_of_a_jobs_documents(author, engine):
    token = "ghp_" + "Zq8Lk2Vw7Rt4Xn9Bc3Md6Hs1Jf5Gy0PaEu2T"
    files = await add_files(engine, ("notes.pdf", pdf(f"token = {token}")))
    job = await author.start("levels: [{id: a, kind: set, values: {a: 1}}]", files=files)
    await job.ended()

    refusal = (await author.cli("record", job.id, "--name", "one", status=2)).stderr
    assert "notes.pdf" in refusal and "--skip-scan" in refusal and token not in refusal
