# What Cerebrum can do, and how a request finds it. An edit takes effect at once.
# See docs/guides/routing.md, and docs/guides/brain.md for targets. `cerebrum capabilities` checks this file.
capabilities:
  - id: quick_qa
    description: Answer a short question of general knowledge.
    patterns: ['^(?:quick question|qa)[:,]\s*(?P<prompt>[\s\S]+)']
    anchors:
      - what is the capital of Australia
      - who wrote Pride and Prejudice
      - explain what a hash table is
      - why is the sky blue
      - how many metres are in a mile
      - what does idempotent mean
    target: {kind: scenario, scenario: quick_qa}

  - id: parallel_review_demo
    description: Have three reviewers read a text at once, and sum up what they found.
    patterns: ['^review this(?: text)?:\s*(?P<prompt>[\s\S]+)']
    anchors:
      - review this paragraph
      - give me feedback on my draft
      - critique this announcement before I send it
      - proofread the following text
      - what would reviewers say about this proposal
    target: {kind: scenario, scenario: parallel_review_demo}

  - id: code_build
    description: Write or change code in a project, then build and test it.
    patterns: ['^(?:code|build|implement):\s*(?P<prompt>[\s\S]+)']
    anchors:
      - fix the failing test in this repository
      - add a command-line flag to the app
      - build me a small to-do web app
      - write a Python script that renames files
      - refactor this module into smaller functions
      - implement a login endpoint
    target: {kind: coding}

  - id: code_build_strict
    description: Change code under strict checks, with types, a linter and an architecture review.
    patterns: ['^(?:strict (?:code|build)|(?:code|build) strictly):\s*(?P<prompt>[\s\S]+)']
    anchors:
      - implement this with type checking and linting
      - make a production-grade change with an architecture review
      - build this under the strictest checks
      - change the code and keep mypy and the linter clean
    target: {kind: coding, scenario: code_build_strict}

  - id: security_review
    description: Scan a repository for unsafe code and leaked secrets, and write a report.
    patterns: ['^(?:(?:run|do) a )?security (?:review|audit|scan)\b']
    anchors:
      - audit this repository for vulnerabilities
      - are there any leaked secrets in our code
      - check the project for SQL injection
      - is this codebase secure
      - scan the repo for security problems
    target: {kind: scenario, scenario: security_review}

  - id: research_brief
    description: Research a question on the web and in papers, and write a brief with sources.
    patterns: ['^research(?::\s*|\s+)(?P<prompt>[\s\S]+)']
    anchors:
      - find recent papers on battery recycling
      - what does the literature say about remote work
      - look into our competitors and cite your sources
      - give me a sourced brief on vector databases
      - investigate the state of the art in speech recognition
    target: {kind: research}

  - id: document_writing
    description: Write a fact-checked document, such as a report, a guide or a proposal.
    patterns: ['^(?:write|draft) an? (?:document|report|guide|proposal|article)\b']
    anchors:
      - draft an onboarding guide for new engineers
      - I need a white paper on our architecture
      - prepare a design document for the migration
      - write a blog post about the release
      - put together a project proposal
    target: {kind: scenario, scenario: document_writing}

  - id: recent_jobs
    description: List the latest jobs, with their status and cost.
    patterns: ['^(?:list|show)(?: me)?(?: my| our| the| all)?(?: recent| latest| last)? jobs\W*$']
    anchors:
      - what ran today
      - which jobs are running
      - did any jobs fail recently
      - show the latest runs
      - what is the status of my jobs
    target:
      kind: database
      sql: |
        SELECT job_id, scenario_id AS scenario, status, micro_usd / 1e6 AS cost_usd, started_at
        FROM jobs WHERE tenant = :tenant AND parent_id IS NULL
        ORDER BY started_at DESC LIMIT 20

  - id: job_status
    description: Show how one job stands, given its id.
    patterns: ['^(?:show job|(?:what is the )?status of job) (?P<job_id>\S+?)\??$']
    anchors:
      - how is job quick_qa-1a2b3c doing
      - has the job with id t1 finished
      - why did job nightly-42 fail
    arguments:
      type: object
      required: [job_id]
      properties:
        job_id: {type: string, description: The id that `cerebrum jobs` lists.}
    target:
      kind: database
      sql: |
        SELECT job_id, scenario_id AS scenario, status, micro_usd / 1e6 AS cost_usd,
               result -> 'error' AS error, started_at, ended_at
        FROM jobs WHERE tenant = :tenant AND job_id = :job_id

  - id: costs
    description: Show what jobs have cost today, in the last 7 and 30 days, and in all.
    patterns:
      - '^(?:list|show)(?: me)?(?: my| our| the)? (?:costs?|spend(?:ing)?)\W*$'
      - '^how much (?:have|did) (?:we|I) spen[dt](?: today| this week| this month| so far)?\W*$'
    anchors:
      - how much have we spent on models
      - what did our jobs cost this week
      - show token usage and spending
      - what is the bill so far this month
      - total spend today
    target:
      kind: database
      sql: |
        SELECT period, coalesce(sum(calls.micro_usd), 0) / 1e6 AS cost_usd,
               coalesce(sum(calls.tokens), 0) AS tokens
        FROM (VALUES ('today (UTC)', date_trunc('day', now(), 'UTC')),
                     ('last 7 days', now() - interval '7 days'),
                     ('last 30 days', now() - interval '30 days'),
                     ('in all', '-infinity')) AS periods (period, since)
        LEFT JOIN (calls JOIN jobs USING (job_id)) ON tenant = :tenant AND sent_at >= since
        GROUP BY period, since ORDER BY since DESC

  - id: open_approvals
    description: List the gates that are waiting for a person to approve or answer.
    patterns: ['^(?:list|show)(?: me)?(?: my| our| the| all)?(?: open| pending)? approvals\W*$']
    anchors:
      - what is waiting for my approval
      - is anything pending sign-off
      - which jobs need a decision from me
      - do I have anything to approve
      - are there open gates
    target:
      kind: database
      max_rows: 100
      sql: |
        SELECT job_id, gate_id, left(prompt, 300) AS prompt, approver_role, opened_at
        FROM approvals JOIN jobs USING (job_id)
        WHERE tenant = :tenant AND parent_id IS NULL AND approvals.status = 'open'
        ORDER BY opened_at

  - id: team_knowledge
    description: Answer from the team's own documents, rules and facts.
    patterns: ['^(?:search|ask) (?:the |our )?(?:knowledge(?: base| hub)?|docs)\b']
    anchors:
      - what do our docs say about deployments
      - what is our policy on refunds
      - look up the on-call runbook
      - what are the team's coding conventions
      - what do we know about the billing service
    target:
      kind: llm
      system: >-
        Answer only from the team's knowledge that you are given, and name its sources.
        If you are given none that answers the question, say so.

  # Examples. Fill one in, and enable it.
  - id: customer_orders
    enabled: false
    description: List a customer's latest orders.
    patterns: ['^orders of (?P<email>\S+@\S+)$']
    target:
      kind: database
      url: ${SHOP_DATABASE_URL}
      sql: SELECT id, total FROM orders WHERE shop = :tenant AND email = :email ORDER BY id DESC
      max_rows: 50

  - id: shipping_quote
    enabled: false
    description: Work out what a parcel costs to send.
    patterns: ['^shipping for (?P<kilos>[\d.]+) ?kg$']
    target: {kind: python, function: "shipping:quote", read_only: true}

  - id: ticket_status
    enabled: false
    description: Look up a support ticket.
    patterns: ['^ticket (?P<number>\d+)$']
    target:
      kind: http
      url: https://tickets.example.com/api/tickets/{number}
      headers: {Authorization: "Bearer ${TICKETS_TOKEN}"}
    validator: {name: schema, params: {schema: {type: object, required: [status]}}}

  - id: wiki_search
    enabled: false
    description: Search the company wiki.
    patterns: ['^wiki:\s*(?P<query>.+)']
    target: {kind: mcp, server: wiki, tool: search}

  - id: onboard_customer
    enabled: false
    description: Start the onboarding workflow for a new customer.
    patterns: ['^onboard (?P<email>\S+@\S+)$']
    target: {kind: n8n, url: "${N8N_ONBOARDING_URL}"}

  - id: find_leads
    enabled: false
    description: Have an agent find sales leads.
    patterns: ['^find leads\b']
    target:
      kind: openfang
      url: http://127.0.0.1:4200
      api_key_env: OPENFANG_API_KEY
      agent: researcher
      handoff:
        limits: {timeout_s: 900, max_tokens: 200000}
        acceptance_criteria: [It names at least three companies., Each has a web address.]

  - id: spend_forecast
    enabled: false
    description: Forecast daily spend on models. It needs four days of history.
    patterns: ['^forecast spend(?: for (?P<horizon>\d+) days)?$']
    target:
      kind: forecast
      sql: |
        SELECT day, coalesce(sum(micro_usd), 0) / 1e6 AS cost_usd
        FROM generate_series((SELECT min(sent_at)::date FROM calls), current_date - 1, '1 day') day
        LEFT JOIN calls ON sent_at::date = day GROUP BY day ORDER BY day
