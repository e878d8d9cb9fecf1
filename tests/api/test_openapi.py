"""The OpenAPI document matches the server's behaviour."""

import asyncio
import subprocess
import sys

import jsonschema
import pytest

from cerebrum.payloads import events
from tests.support.api import ANSWER


async def test_every_event_has_its_payload_and_real_events_fit(engine, ana):
    scenario = engine.write("levels: [{id: a}]\nedges: [{from: a, to: end}]")
    job_id = await ana.start(scenario)
    await ana.reaches(job_id, "succeeded")
    components = (await ana.get("/openapi.json"))["components"]
    event = jsonschema.Draft202012Validator(
        {"$ref": "#/components/schemas/Event", "components": components}
    )

    types = {m.type for m in vars(events).values() if isinstance(getattr(m, "type", None), str)}
    assert set(components["schemas"]["Event"]["discriminator"]["mapping"]) == types
    for found in (await ana.get(f"/v1/jobs/{job_id}/events"))["items"]:
        event.validate(found)
        assert not event.is_valid(found | {"data": {"total_tokens": "x"}})


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_schemathesis_finds_no_server_error(api, engine, ana, tmp_path):
    job_id = await ana.start(engine.write(ANSWER))
    await ana.reaches(job_id, "succeeded")
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.job_id" = "{job_id}"\n')
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {ana.secret}", "--seed", "1", "--max-examples", "40"),
        *("--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"),
        # These would wait for the inference role, which the shared stack does not run.
        *("--exclude-path-regex", "^/v1/route"),
    ]

    done = await asyncio.to_thread(
        subprocess.run, command, cwd=tmp_path, capture_output=True, text=True
    )

    print(done.stdout[-3_000:])
    assert done.returncode == 0, done.stdout + done.stderr
