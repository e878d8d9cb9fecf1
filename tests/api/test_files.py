"""A job's files and diff over HTTP."""

from cerebrum.payloads.state.job import JobRef
from tests.support.api import ANSWER, GATED, error_of


async def test_a_jobs_files_are_read_from_its_commit_and_nowhere_else(api, engine, ana, tmp_path):
    (tmp_path / "outside").write_text("the server's")
    job_id = await ana.start(engine.write(ANSWER))
    await ana.reaches(job_id, "succeeded")
    job = JobRef(job_id=job_id, scenario_id="s", tenant=ana.tenant, root_id=job_id, root_run="r")
    workspaces = api.backend.workspaces
    async with workspaces.checkout(await workspaces.open(job, None)) as checkout:
        (checkout.path / "site").mkdir()
        (checkout.path / "site" / "100%.html").write_text("<script>hello</script>\n")
        (checkout.path / "link").symlink_to(tmp_path / "outside")
        workspace, _ = await checkout.save("Write")
    engine.sql(
        """UPDATE jobs SET result = result::jsonb || jsonb_build_object('workspace', %s::jsonb)
           WHERE job_id = %s RETURNING job_id""",
        workspace.model_dump_json(),
        job_id,
    )
    path = f"/v1/jobs/{job_id}"

    assert (await ana.get(f"{path}/files"))["files"] == ["link", "site/100%.html"]
    assert "+<script>hello" in (await ana.get(f"{path}/diff"))["diff"]
    page = await ana.request("GET", f"{path}/files/site/100%25.html")
    assert page.text == "<script>hello</script>\n"
    assert page.headers["Content-Type"] == "application/octet-stream"
    assert (await ana.request("GET", f"{path}/files/link")).text == str(tmp_path / "outside")
    for name in ("site", "..%2Findex", str(tmp_path / "outside")):
        assert error_of(await ana.request("GET", f"{path}/files/{name}")) == (404, "not_found")


async def test_a_waiting_job_shows_its_workspace_if_it_has_one(engine, ana):
    scenario = engine.write(GATED)
    plain, built = await ana.start(scenario), await ana.start(scenario, project={"name": "app"})
    await ana.reaches(plain, "waiting")
    await ana.reaches(built, "waiting")

    assert error_of(await ana.request("GET", f"/v1/jobs/{plain}/diff")) == (404, "not_found")
    assert await ana.get(f"/v1/jobs/{built}/files") == {"branch": f"cerebrum/{built}", "files": []}
