"""What a judge sees of the job's knowledge."""

FACT = "The night ferry to Tallinn leaves the harbour at nine."
JUDGE = "verifiers: [{name: llm_judge, params: {rubric_ref: fact_check}}]"


async def test_a_judge_gets_the_context_that_the_author_had(team):
    await team.ingest({"boats.md": FACT})
    marker = team.engine.script({"score": 1})
    body = f"""
        levels:
          - {{id: informed, {JUDGE}}}
          - {{id: check, kind: verify, {JUDGE}}}
          - {{id: alone, context: false, {JUDGE}}}
    """

    await team.engine.run(body, f"When does the night ferry to Tallinn leave the harbour? {marker}")

    judged = [call.prompt for call in team.engine.calls(marker) if "<rubric>" in call.prompt]
    assert [FACT in prompt for prompt in judged] == [True, True, False]
