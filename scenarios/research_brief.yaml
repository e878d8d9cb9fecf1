id: research_brief
version: 1.0.0
description: Research a question on the web, in the team's knowledge and in papers, and write a sourced brief.
levels:
  - id: decompose
    role: team_lead
    prompt_ref: research_decompose
    max_output_tokens: 2048
    output_schema:
      type: object
      required: [queries]
      properties:
        queries: {type: array, minItems: 1, maxItems: 4, items: {type: string, minLength: 1}}

  # A source that is down or not set up is named in the result, and the others carry on.
  - id: search
    kind: aggregator
    for_each: levels.decompose.output.queries
    fan_out:
      - {id: web, kind: tool, tool: web_search, patience_s: 5, args: &query {query: "{{ item }}"}}
      - {id: knowledge_base, kind: tool, tool: kb_search, patience_s: 5, args: *query}
      - {id: academic, kind: tool, tool: academic_search, patience_s: 5, args: *query}
    fan_in: {aggregator: sources, all_may_fail: true}

  - id: synthesis
    prompt_ref: research_synthesis
    verifiers:
      - {name: citations, kind: intra, params: {min: 0, from_prompt: true}}
      - name: llm_judge
        params: {rubric_ref: rigor, min_score: 0.7, given: [search]}
        on_fail: continue

output:
  brief: levels.synthesis.output
  model: levels.synthesis.model
  rigor: levels.synthesis.scores.llm_judge
  sources_used: levels.search.output.used
  sources_unavailable: levels.search.output.unavailable
