import asyncio

from cerebrum.api.client import AsyncCerebrumClient
from cerebrum.experiments.datasets import read_dataset
from tests.support.api import served
from tests.support.commands import run_command

FLOW = """
output: levels.draft.output
levels:
  - {id: draft, kind: set, values: {reply: "Re: {{ prompt }}", total: 5}}
  - id: review
    kind: human_approval
    form: {type: object, properties: {text: {type: string}, total: {type: number}}}
    defaults: {text: "{{ levels.draft.output.reply }}", total: "{{ levels.draft.output.total }}"}
    %s
edges:
  - {from: review, to: draft, when: "decision == 'rejected'", max_visits: 1}
  - {from: review, to: end}
"""
LONG = "x" * 40_000  # It is stored by reference.


async def test_a_data_set_has_only_what_people_approved(engine, tmp_path):
    async with served(engine) as api:
        ana, other = await api.user(), await api.user()
        scenario = engine.write(FLOW % "")
        file = await api.backend.files.add(ana.tenant, "a, b.txt", b"scan")

        async def decide(prompt, *decisions, **fields):
            job = engine.job(await ana.start(scenario, prompt, **fields))
            for number, (decision, values) in enumerate(decisions, 1):
                while len(job.approvals()) < number:
                    await job.gates()
                assert (await job.decide(decision, **values))["accepted"]
            return await job.ended()

        correction = ("approve", {"values": {"text": "=Hello", "total": 6}})
        corrected = await decide("a", correction, files=[file.id], labels={"team": "x"})
        await asyncio.gather(
            decide(LONG, ("reject", {}), ("approve", {}), inputs={"zip": "007"}),
            decide("c", ("reject", {}), ("reject", {})),
        )
        engine.write(FLOW % "timeout_s: 0.1\n    on_timeout: approve", scenario)
        await decide("d")

        out = tmp_path / "approved.csv"
        command = ("dataset", scenario, "--tenant", ana.tenant, "--out", out)
        printed = await run_command(engine, *command)
        assert printed["left_out"] == {"a gate timed out": 1, "a gate was rejected": 1}
        first, second = read_dataset(out, needs_expected=True)
        assert (first.prompt, first.expected) == ("a", {"reply": "=Hello", "total": 6})
        (saved,) = tmp_path.glob("approved_files/*/a, b.txt")
        assert (first.files, saved.read_bytes()) == ([str(saved)], b"scan")
        assert (second.prompt, second.inputs) == (LONG, {"zip": "007"})
        assert second.expected == {"reply": f"Re: {LONG}", "total": 5}

        options = ("--data", out, "--tenant", ana.tenant, "--max-cost", 1)
        report = await run_command(
            engine, "experiment", engine.scenarios / f"{scenario}.yaml", *options
        )
        assert (
            report["variants"][0]["score"] == 0.5
        )  # The flow repeats its mistake in the first row.
        again = await run_command(engine, *command, "--force")
        assert (again["rows"], again["left_out"]["an experiment ran it"]) == (2, 2)

        assert "--force" in (await run_command(engine, *command))["error"]["message"]
        late = await run_command(engine, *command, "--force", "--until", "2001-01-01")
        assert late["error"]["code"] == "not_found"
        assert len(read_dataset(out)) == 2

        async with AsyncCerebrumClient(api.url, ana.secret) as client:
            found = await client.dataset(scenario, labels={"team": "x"})
        assert (found.job_ids, found.rows[0].files) == ([corrected.id], [file.id])
        page = await ana.get("/v1/dataset", scenario=scenario, limit=2)
        assert (page["rows"], bool(page["next_cursor"])) == ([], True)
        assert (await other.get("/v1/dataset", scenario=scenario))["rows"] == []
        assert (await api.http.get(f"/v1/dataset?scenario={scenario}")).status_code == 401
