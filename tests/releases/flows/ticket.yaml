id: ticket
version: 1.0.0
notify: {connection: desk, path: /jobs, on: [waiting, ended]}
levels:
  - {id: find, kind: http, connection: desk, path: "/tickets/{{ inputs.ticket }}"}
  - {id: facts, kind: set, values: {known: "{{ levels.find.output.body.ok }}"}}
  - id: draft
    when: levels.facts.output.known
    history: true
    temperature: 0.2
    verifiers: [{name: assert, params: {that: "output | length > 1"}}]
  - id: review
    kind: human_approval
    form: {type: object, required: [reply], properties: {reply: {type: string}}}
    defaults: {reply: "{{ levels.draft.output }}"}
  - {id: paid, kind: wait, event: paid}
  - id: send
    kind: http
    connection: desk
    method: POST
    path: "/tickets/{{ inputs.ticket }}"
    body: {text: "{{ levels.review.output.values.reply }}"}
output: levels.review.output.values.reply
