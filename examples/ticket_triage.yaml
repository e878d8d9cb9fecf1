id: ticket_triage
version: 1.0.0
description: Classify a support ticket and draft a reply. A support lead signs off the risky ones.
inputs:
  type: object
  additionalProperties: false
  properties:
    customer: {type: string, default: a customer, description: Who wrote the ticket}
budget: {max_cost_usd: 0.25}

levels:
  - id: classify
    prompt: |
      Classify this support ticket. It is urgent if the customer cannot work or is losing money.

      <ticket>{{ prompt }}</ticket>
    max_output_tokens: 1000
    output_schema:
      type: object
      additionalProperties: false
      required: [queue, urgent, wants_refund]
      properties:
        queue: {type: string, enum: [billing, bug, how_to, spam]}
        urgent: {type: boolean}
        wants_refund: {type: boolean}

  - id: draft
    prompt: |
      Write a reply of under 120 words to this ticket from {{ inputs.customer }}.
      It is in the {{ levels.classify.output.queue }} queue. Say what happens next. Commit to no outcome.

      <ticket>{{ prompt }}</ticket>
      {% if levels.sign_off is defined %}
      The support lead turned down this draft: {{ levels.draft.output }}
      Their reason: {{ levels.sign_off.output.comment or "none given" }}
      {% endif %}
    max_output_tokens: 1000
    verifiers:
      # A match sends the draft back to the model.
      - {name: regex, params: {pattern: "guarantee|promise", flags: i, must_match: false}}

  - id: sign_off
    kind: human_approval
    metadata: {approver_role: support_lead}
    timeout_s: 86400    # a day of silence counts as a rejection
    prompt: |
      The ticket, from {{ inputs.customer }}:
      {{ prompt }}

      Send this reply?
      {{ levels.draft.output }}

edges:    # after each level, the first true one is taken
  - {from: classify, to: end, when: "output.queue == 'spam'"}
  - {from: classify, to: draft}
  - {from: draft, to: sign_off, when: levels.classify.output.urgent}
  - {from: draft, to: sign_off, when: levels.classify.output.wants_refund}
  - {from: draft, to: end}
  - {from: sign_off, to: draft, when: "decision == 'rejected'", max_visits: 2}
  - {from: sign_off, to: end}    # not taken by a third rejection, which ends the job as rejected

output:    # a level that did not run gives null
  queue: levels.classify.output.queue
  urgent: levels.classify.output.urgent
  reply: levels.draft.output
  signed_off_by: levels.sign_off.output.by
