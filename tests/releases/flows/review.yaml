id: review
version: 1.0.0
inputs:
  type: object
  properties: {tone: {type: string, default: plain}}
budget: {max_cost_usd: 1}
levels:
  - id: draft
    prompt_ref: draft
    output_schema: {type: object, required: [points]}
    verifiers:
      - {name: has_points, params: {min: 2}}
      - {name: llm_judge, params: {rubric_ref: clarity, min_score: 0.5}}
  - id: each
    kind: aggregator
    for_each: levels.draft.output.points
    fan_out: [{id: expand, prompt: "Expand on {{ item }}."}]
  - {id: sign_off, kind: scenario, scenario: sign_off}
  - {id: send, prompt: "Send {{ levels.each.output }}."}
edges:
  - {from: draft, to: each, when: "verdict == 'PASS' && len(output.points) > 1"}
output: {points: levels.each.output, sent: levels.send.output}
