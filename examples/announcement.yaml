id: announcement
version: 1.0.0
description: Draft an announcement, and revise it until a reviewer has no notes.
inputs:
  type: object
  additionalProperties: false
  properties:
    audience: {type: string, default: customers}
budget: {max_cost_usd: 0.5}

levels:
  - id: draft
    prompt: |
      Write an announcement of under 150 words for {{ inputs.audience }}, from these facts alone.

      <facts>{{ prompt }}</facts>
      {% if levels.review is defined %}
      Your last draft: {{ levels.draft.output }}

      Revise it to meet the reviewer's notes:
      {% for note in levels.review.output.notes -%}
      - {{ note }}
      {% endfor %}
      {% endif %}
    max_output_tokens: 1000
    verifiers:
      # Scored against rubrics/plain_style_v1.md. A low score is reported, and fails nothing.
      - {name: llm_judge, params: {rubric_ref: plain_style, min_score: 0.7}, on_fail: continue}

  - id: review
    role: qa
    prompt: |
      Review this announcement. Write a note for each claim that the facts do not support, and for
      each fact that is missing. The verdict is PASS only if you have no notes.

      <facts>{{ prompt }}</facts>
      <announcement>{{ levels.draft.output }}</announcement>
    max_output_tokens: 1000
    output_schema:
      type: object
      additionalProperties: false
      required: [notes, verdict]
      properties:
        notes: {type: array, items: {type: string}}
        verdict: {type: string, enum: [PASS, FAIL]}

  - id: editor
    kind: human_approval
    metadata: {approver_role: editor}
    prompt: |
      The reviewer still objects: {{ levels.review.output.notes | join(" ") }}

      Publish it anyway?
      {{ levels.draft.output }}

edges:    # three drafts at most, and then a person decides
  - {from: review, to: end, when: "verdict == 'PASS'"}
  - {from: review, to: draft, max_visits: 2}
  - {from: review, to: editor}

output:
  text: levels.draft.output
  drafts: levels.draft.visits
  style: levels.draft.scores.llm_judge
