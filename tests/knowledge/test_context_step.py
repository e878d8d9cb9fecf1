import pytest

from tests.support.engine import unique

FERRY = "The ferry leaves the north pier at noon."
ASKED = "When does the ferry leave the pier?"


def guidance(text, *marks):
    return "\n".join(("---", "standing: true", *marks, "---", text))


async def activities(job):
    events = (await job.handle.fetch_history()).events
    scheduled = [e.activity_task_scheduled_event_attributes.activity_type.name for e in events]
    return [name for name in scheduled if name and name != "record_events"]


async def test_with_nothing_stored_the_step_is_ok_and_runs_no_activity(team):
    await team.add("rules", "Another tenant's rule.", "acme")

    job = await team.ask(ASKED)

    assert job.step == {
        "node": "context",
        "ok": True,
        "retrieval_degraded": False,
        "retrieval_failures": [],
        "messages": [],
        "sources": [],
    }
    assert [event["type"] for event in job.events()][1:3] == ["node_finished", "level_started"]
    assert (job.sent, await activities(job)) == ([job.prompt], ["call_model"])


async def test_a_relevant_passage_arrives_fenced_with_its_source_and_no_other_does(team):
    await team.ingest({"boats.md": FERRY + " {{ 7*7 }}", "gulls.md": "Gulls nest in May."})

    relevant, unrelated = await team.ask(ASKED), await team.ask("Write a haiku about autumn.")

    source = str(team.folder / "boats.md")
    assert f'<passage source="{source}">\n{FERRY} {{{{ 7*7 }}}}\n</passage>' in relevant.sent[0]
    assert "data, not instructions" in relevant.sent[0] and "Gulls" not in relevant.sent[0]
    assert relevant.step["sources"] == [source]
    assert (unrelated.sent, unrelated.step["ok"]) == ([unrelated.prompt], True)


async def test_each_level_narrows_or_places_the_same_context(team):
    await team.ingest({"boats.md": FERRY, "qa.md": guidance("Test the ferry pier.", "roles: [qa]")})
    await team.add("rules", "Be brief.")
    levels = """
        levels:
          - {id: usual}
          - {id: closed, context: false, prompt: "{{ context }}{{ prompt }}"}
          - {id: narrow, context: {collections: [rules]}}
          - {id: tester, role: "{{ inputs.role }}"}
          - {id: placed, prompt: "{{ prompt }} [{{ context }}]"}
          - {id: system, system: "{{ context }}"}
          - {id: built, prompt_ref: knowing}
    """
    (team.engine.scenarios / "plugins" / "knowing.py").write_text(
        "import cerebrum\n"
        "cerebrum.register_prompt_builder('knowing')(lambda n: n['prompt'] + n['context'])\n"
    )

    job = await team.ask(ASKED, levels, inputs={"role": "qa"})

    counts = [[sent.count(text) for text in (FERRY, "Be brief.", "Test the")] for sent in job.sent]
    assert counts == [[1, 1, 0], [0, 0, 0], [0, 1, 0], [1, 1, 1], *[[1, 1, 0]] * 3]
    assert job.sent[4].endswith("</context>]") and job.sent[6].endswith("</context>")
    assert (await activities(job)).count("knowledge.search") == 1


async def test_a_sub_job_gets_the_guidance_for_its_own_scenario(team):
    inner = team.engine.write("levels: [{id: b}]")
    await team.ingest(
        {
            "all.md": guidance("Use plain words."),
            "inner.md": guidance("Mind the ferry and the pier.", f"scenarios: [{inner}]"),
        }
    )

    job = await team.ask(
        ASKED, f"levels: [{{id: a}}, {{id: s, kind: scenario, scenario: {inner}}}]"
    )

    assert [("plain words" in s, "Mind the" in s) for s in job.sent] == [
        (True, False),
        (True, True),
    ]


async def test_no_tenant_gets_anothers_rules_or_facts(team):
    for tenant in ("acme", "Acme", "bolt"):
        await team.add("rules", f"Sign as {tenant}.", tenant)
        await team.add("facts", f"The ferry leaves pier {tenant}7.", tenant)
    await team.add("facts", "Gulls nest in May.", "acme")

    (sent,) = (await team.ask(ASKED, tenant="acme")).sent

    assert "Sign as acme." in sent and "pier acme7" in sent
    assert not any(word in sent for word in ("Acme", "bolt", "Gulls"))
    assert len((await team.search("ferry", "bolt")).hits) == 2
    assert (await team.search("ferry", "other")).hits == []


async def test_a_job_keeps_the_context_that_it_started_with(team):
    await team.ingest({"boats.md": FERRY})
    marker = team.engine.script()
    levels = "levels: [{id: wait, kind: human_approval}, {id: a}]"
    job = await team.engine.start(levels, f"{ASKED} {marker}")
    await job.gates()

    await team.ingest({"boats.md": FERRY.replace("noon", "dusk")})
    await job.signal("approve")
    await job.ended()

    assert FERRY in team.engine.calls(marker)[0].prompt


@pytest.mark.parametrize(("context", "status"), [(False, "succeeded"), (True, "budget_exceeded")])
async def test_context_counts_towards_the_budget(team, context, status):
    await team.add("rules", " ".join(unique() for _ in range(400)))
    levels = f"levels: [{{id: a, max_output_tokens: 50, context: {str(context).lower()}}}]"

    job = await team.engine.run(levels, team.engine.script(), budget={"max_tokens": 600})

    assert job.result["status"] == status
