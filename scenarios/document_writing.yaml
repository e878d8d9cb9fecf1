id: document_writing
version: 1.0.0
description: Write a document from researched notes, and check its facts before it is polished.
budget: {max_cost_usd: 5, max_tokens: 2000000}
levels:
  - id: outline
    role: architect
    prompt_ref: document_outline

  - id: research
    prompt_ref: document_research
    tools: [kb_search, web_search, academic_search]
    verifiers:
      - &real_sources {name: citations, kind: intra, params: {min: 0, from_prompt: true}}

  - id: draft
    prompt_ref: document_draft
    max_output_tokens: 16000
    verifiers: [*real_sources]

  - id: fact_check
    role: acceptance
    prompt_ref: document_fact_check
    output_schema:
      type: object
      required: [verdict]
      properties:
        problems: {type: array, items: {type: string}}
        verdict: {enum: [PASS, FAIL]}
    verifiers:
      - name: verdict
      - name: llm_judge
        params: {rubric_ref: fact_check, min_score: 0.7, of: draft, given: [research]}
    retry_from: draft

  - id: polish
    prompt_ref: document_polish
    context: false
    max_output_tokens: 16000
    verifiers: [*real_sources]
