"""The bundled `security_review`, on real repositories with the real scanners."""

import json

from tests.support.engine import model, unique
from tests.support.projects import repository
from tests.support.scans import reveals, stripe_key

KEY = stripe_key(7)
APP = f"""
def find(db, name):
    billing = connect("{KEY}")
    return db.execute("SELECT * FROM users WHERE name = '" + name + "'")  # {KEY}
"""
OPUS = "anthropic:claude-opus-5-5"


async def review(engine, folder, files):
    """A job that waits at its gate, and the marker that is in each of its prompts."""
    marker = engine.script("Notes.", "The analysis.", "The report.")
    project = {"name": unique(), "repo": repository(folder, files)}
    job = await engine.start_raw("security_review", {"prompt": marker, "project": project})
    assert await job.gates() == ["approval"]
    return job, marker


async def test_it_finds_an_injection_and_a_secret_and_never_shows_the_secret(engine, tmp_path):
    engine.configure([model("acme:small"), model(OPUS, tier="frontier", strength=90)])
    job, marker = await review(engine, tmp_path, {"shop/app.py": APP})
    assert engine.models_called(marker) == ["small", "claude-opus-5-5"]
    await job.signal("approve", by="ana", comment="Rotate it today.")
    output = (await job.ended()).output

    assert (output["report"], output["analysis_model"]) == ("The report.", OPUS)
    found = output["semgrep"]["findings"] + output["gitleaks"]["findings"]
    assert {("python-sql-injection", 4), ("stripe-access-token", 3)} <= {
        (finding["rule"], finding["line"]) for finding in found
    }
    triage, analysis, report = (call.prompt for call in engine.calls(marker))
    assert "shop/app.py" in triage
    assert "WHERE name = '" in analysis and "shop/app.py:3: stripe-access-token" in analysis
    assert "The analysis." in report and "Rotate it today." in report

    history = await job.handle.fetch_history()
    records = [job.result, job.events(), job.approvals(), [c.body for c in engine.provider.calls]]
    seen = [json.dumps(records, default=str), engine.home.log("worker")]
    seen += [event.SerializeToString().decode("latin-1") for event in history.events]
    assert not reveals("".join(seen), KEY)


async def test_a_free_model_will_do_and_a_scan_that_could_not_run_is_not_clean(engine, tmp_path):
    engine.configure([model("local:tiny", tier="free", price=(0, 0))])
    job, marker = await review(engine, tmp_path, {"main.go": "package main\n"})
    assert "semgrep COULD NOT RUN" in job.approvals()[0]["prompt"]
    await job.signal("approve", by="ana")
    output = (await job.ended()).output

    assert output["analysis_model"] == "local:tiny"
    assert (output["semgrep"]["status"], output["gitleaks"]["status"]) == ("error", "pass")
    assert all("COULD NOT RUN" in call.prompt for call in engine.calls(marker)[1:])
