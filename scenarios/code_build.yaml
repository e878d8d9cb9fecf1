id: code_build
version: 2.0.0
description: Make a change to a project, and hand back a branch that was built, tested and accepted.
budget: {max_cost_usd: 10, max_tokens: 10000000, max_duration_s: 7200}
levels:
  # L1, the team lead.
  - id: brief
    role: team_lead
    compute: free
    prompt_ref: code_brief
    max_output_tokens: 4096
    output_schema:
      type: object
      required: [brief, complexity, lead, gate]
      properties:
        brief: {type: string}
        complexity: {enum: [routine, non_trivial]}
        lead: {enum: [tech_lead, architect, release_manager, qa, security, adversarial]}
        gate: {enum: [none, clarify, scope]}
        question: {type: string}

  - id: clarify
    kind: human_approval
    prompt_ref: code_clarify

  - id: scope
    kind: human_approval
    prompt_ref: code_scope

  # L2. A routine job comes here only if a conflict escalates.
  - id: plan
    role: "{{ levels.brief.output.lead }}"
    prompt_ref: code_plan
    model_constraint: {allow: ["paid:*"], fallback: ["free:*"], fallback_outside_allow: true}
    tools: [list_files, read_file]
    max_turns: 25

  # L4, the only level that writes.
  - id: execute
    role: executor
    compute: "{{ '' if levels.plan is defined else 'free' }}"
    prompt_ref: code_execute
    tools: [write_file, edit_file, read_file, list_files, run_command, ask_user]
    network: true  # to install dependencies
    max_turns: 80
    max_output_tokens: 16000
    escalate_to: plan

  # L3: the project's own tools, and then acceptance.
  - id: build_verify
    kind: verify
    network: true
    verifiers:
      - name: build
      - {name: test, optional: true, params: {protect_tests: true}}
    retry_from: execute
    escalate_to: plan

  - id: accept
    role: acceptance
    compute: free
    prompt_ref: code_accept_v2
    tools: [list_files, read_file]
    max_turns: 25
    max_output_tokens: 4096
    output_schema:
      type: object
      required: [verdict]
      properties:
        deltas: {type: array, items: {type: string}}
        verdict: {enum: [PASS, FAIL]}
    verifiers:
      - name: verdict
    retry_from: execute
    escalate_to: plan

edges:
  - {from: brief, to: clarify, when: "output.gate == 'clarify'"}
  - {from: brief, to: scope, when: "output.gate == 'scope'"}
  - {from: brief, to: plan, when: &hard "levels.brief.output.complexity == 'non_trivial'"}
  - {from: brief, to: execute}
  - {from: clarify, to: plan, when: *hard}
  - {from: clarify, to: execute}
  - {from: scope, to: plan, when: *hard}
  - {from: scope, to: execute}
  - {from: plan, to: execute}

output:
  summary: levels.execute.output
  checks: levels.build_verify.output
  acceptance: levels.accept.output
