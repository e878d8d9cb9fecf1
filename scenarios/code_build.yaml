id: code_build
version: 3.0.0
description: Make a change to a project, and hand back a branch that was built, tested and accepted.
inputs:
  type: object
  properties:
    build_command:
      type: string
      pattern: '\S'
      description: The shell command that builds the project, such as `make`. Python and Node need none.
    test_command:
      type: string
      pattern: '\S'
      description: The shell command that runs its tests once it is built, such as `make test`.
budget: {max_cost_usd: 10, max_tokens: 10000000, max_duration_s: 7200}
levels:
  # L1, the team lead.
  - id: brief
    role: team_lead
    compute: free
    prompt_ref: code_brief_v2
    max_output_tokens: 4096
    output_schema:
      type: object
      required: [brief, complexity, lead, gate]
      properties:
        brief: {type: string}
        complexity: {enum: [routine, non_trivial]}
        lead: &lead {enum: [tech_lead, architect, release_manager, qa, security, adversarial]}
        leads: {type: array, items: *lead}
        gate: {enum: [none, clarify, scope]}
        question: {type: string}

  - id: clarify
    kind: human_approval
    prompt_ref: code_clarify

  - id: scope
    kind: human_approval
    prompt_ref: code_scope

  # L2, the first lead. A routine job comes here only if a conflict escalates.
  - &planner
    id: plan
    role: "{{ levels.brief.output.lead }}"
    prompt_ref: code_plan_v2
    model_constraint: {allow: ["paid:*"], fallback: ["free:*"], fallback_outside_allow: true}
    tools: [list_files, read_file]
    max_turns: 25

  # L2, any further leads, each adding to the first one's plan.
  - id: more_plans
    kind: aggregator
    fan_out:
      - &further_lead
        <<: *planner
        metadata: {overridden_with: plan}
        id: tech_lead
        role: tech_lead
        when: "'tech_lead' in levels.brief.output.leads && levels.brief.output.lead != 'tech_lead'"
      - <<: *further_lead
        id: architect
        role: architect
        when: "'architect' in levels.brief.output.leads && levels.brief.output.lead != 'architect'"
      - <<: *further_lead
        id: release_manager
        role: release_manager
        when: "'release_manager' in levels.brief.output.leads && levels.brief.output.lead != 'release_manager'"
      - <<: *further_lead
        id: qa
        role: qa
        when: "'qa' in levels.brief.output.leads && levels.brief.output.lead != 'qa'"
      - <<: *further_lead
        id: security
        role: security
        when: "'security' in levels.brief.output.leads && levels.brief.output.lead != 'security'"
      - <<: *further_lead
        id: adversarial
        role: adversarial
        when: "'adversarial' in levels.brief.output.leads && levels.brief.output.lead != 'adversarial'"
    fan_in: {aggregator: merge, require: all}

  - id: plans
    kind: set
    values:
      by_lead: >-
        {{ {levels.brief.output.lead: levels.plan.output}
           | merge(levels.more_plans.output | default({})) }}
      requirements: >-
        {{ ([levels.plan.output] + (levels.more_plans.output | default({})).values())
           | map('tagged', 'requirement') | sum(start=[]) | unique | list }}

  # L4, the only level that writes.
  - id: execute
    role: executor
    compute: "{{ '' if levels.plan is defined or compute == 'frontier' else 'free' }}"
    prompt_ref: code_execute_v2
    tools: [write_file, edit_file, read_file, list_files, run_command, ask_user]
    network: true  # to install dependencies
    max_turns: 80
    max_output_tokens: 16000
    escalate_to: plan
    escalation_lifts: &lifted [plan, more_plans, execute]

  # L3: the project's own tools, and then acceptance.
  - id: build_verify
    kind: verify
    network: true
    verifiers:
      - {name: build, optional: true, params: {from_inputs: true}}
      - {name: test, optional: true, params: {from_inputs: true, protect_tests: true}}
    retry_from: execute
    escalate_to: plan
    escalation_lifts: *lifted

  # A level of its own, so that a careless answer is asked for again without redoing the work.
  - id: check_requirements
    role: acceptance
    compute: free
    metadata: {overridden_with: accept}
    prompt_ref: code_check_requirements
    tools: [list_files, read_file]
    max_turns: 25
    output_schema:
      type: object
      required: [requirements]
      properties:
        requirements:
          type: array
          items:
            type: object
            required: [number, evidence, met]
            properties:
              number: {type: integer, minimum: 1}
              evidence: {type: string, minLength: 1}
              met: {type: boolean}
    verifiers:
      - name: assert
        id: all_checked
        params:
          that: >-
            output.requirements | map(attribute='number') | sort
            == range(1, levels.plans.output.requirements | length + 1) | list
          message: >-
            Give exactly one entry for each requirement,
            numbered 1 to {{ levels.plans.output.requirements | length }}.
    escalation_lifts: [check_requirements]

  - id: accept
    role: acceptance
    compute: free
    prompt_ref: code_accept_v3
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
      - name: assert
        id: requirements_met
        weight: 0
        params:
          that: >-
            not levels.plans.output.requirements | default([])
            or levels.check_requirements.output.requirements | rejectattr('met') | list == []
          message: |
            The leads' requirements are not all met.
            {% for each in levels.check_requirements.output.requirements if not each.met -%}
            - {{ levels.plans.output.requirements[(each.number | int) - 1] }} ({{ each.evidence }})
            {% endfor %}
    retry_from: execute
    escalate_to: plan
    escalation_lifts: *lifted

edges:
  - {from: brief, to: clarify, when: "output.gate == 'clarify'"}
  - {from: brief, to: scope, when: "output.gate == 'scope'"}
  - {from: brief, to: plan, when: &hard "levels.brief.output.complexity == 'non_trivial'"}
  - {from: brief, to: execute}
  - {from: clarify, to: plan, when: *hard}
  - {from: clarify, to: execute}
  - {from: scope, to: plan, when: *hard}
  - {from: scope, to: execute}
  - {from: plan, to: more_plans, when: "len(levels.brief.output.leads) > 0"}
  - {from: plan, to: plans}
  - {from: more_plans, to: plans}
  - {from: plans, to: execute}
  - {from: build_verify, to: check_requirements, when: "len(levels.plans.output.requirements) > 0"}
  - {from: build_verify, to: accept}
  - {from: check_requirements, to: accept}

output:
  summary: levels.execute.output
  checks: levels.build_verify.output
  acceptance: levels.accept.output
