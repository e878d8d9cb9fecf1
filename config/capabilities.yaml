# What Cerebrum can do, and how a request finds it. An edit takes effect at once.
# See the repository's docs/guides/routing.md, and docs/guides/brain.md for targets. `cerebrum capabilities` checks this file.
synonyms:
  job: [run, task, execution, workflow]
  scenario: [flow, workflow]
  model: [llm, ai]
  level: [step, stage]
  by: [per]
  latest: [last, newest, most recent, previous]
  running: [in progress, active, ongoing, underway, executing]
  waiting: [blocked, pending, stuck, held up]
  succeeded: [successful, successfully, passed, completed, success, successes, without errors]
  failed: [failure, failures, failing, crashed, errored, errors, broke, broken]
  cancelled: [canceled, aborted, killed, stopped]
  budget exceeded: [over budget, out of budget]
  day: [daily]
  month: [monthly]
  paused: [suspended, disabled]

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
      - when was the printing press invented
      - what is the difference between a virus and a bacterium
      - how does a jet engine work
      - what is 12 times 17
      - which country has the most people
      - define inflation
      - who composed the Four Seasons
      - in which year did the Roman empire fall
      - what is the longest river in Africa
      - what language is spoken in Brazil
      - at what temperature does iron melt
    target: {kind: scenario, scenario: quick_qa}
    # A scenario's validator reads a field only if it is there, as a team may override the scenario.
    validator:
      name: cerebrum.assert
      params:
        that: "output.answer | default(output) | string | trim != ''"
        message: The answer is empty.

  - id: parallel_review_demo
    description: Have three reviewers read a text at once, and sum up what they found.
    patterns: ['^review this(?: text)?:\s*(?P<prompt>[\s\S]+)']
    anchors:
      - review this paragraph
      - give me feedback on my draft
      - critique this announcement before I send it
      - proofread the following text
      - what would reviewers say about this proposal
      - read my letter and point out its weaknesses
      - is this email clear and polite
      - get a second opinion on this essay
    target: {kind: scenario, scenario: parallel_review_demo}
    validator: &not_empty
      name: cerebrum.assert
      params:
        that: "output | string | trim != ''"
        message: The reply is empty.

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
      - there is a bug in the checkout page, fix it
      - add tests for the parser
      - write a function that sorts a list
      - write a function to validate and convert a string
      - create a small web service in Go
      - upgrade the dependencies and fix what breaks
      - rename this class across the codebase
      - remove the unused imports
      - move the helpers into a package
    target: {kind: coding}
    validator: &accepted
      name: cerebrum.assert
      params:
        that: "output.acceptance.verdict | default('PASS') != 'FAIL'"
        message: The change was not accepted.

  - id: code_build_strict
    description: Change code under strict checks, with types, a linter and an architecture review.
    patterns: ['^(?:strict (?:code|build)|(?:code|build) strictly):\s*(?P<prompt>[\s\S]+)']
    anchors:
      - implement this with type checking and linting
      - make a production-grade change with an architecture review
      - build this under the strictest checks
      - change the code and keep mypy and the linter clean
    target: {kind: coding, scenario: code_build_strict}
    validator: *accepted

  - id: security_review
    description: Scan a repository for unsafe code and leaked secrets, and write a report.
    patterns: ['^(?:(?:run|do) a )?security (?:review|audit|scan)\b']
    anchors:
      - audit this repository for vulnerabilities
      - are there any leaked secrets in our code
      - check the project for SQL injection
      - is this codebase secure
      - scan the repo for security problems
      - find hard-coded passwords and keys in the code
      - do a security check of the project
    target: {kind: scenario, scenario: security_review}
    validator:
      name: cerebrum.assert
      params:
        that: "output.report | default(output) | string | trim != ''"
        message: The report is empty.

  - id: research_brief
    description: Research a question on the web and in papers, and write a brief with sources.
    patterns: ['^research(?::\s*|\s+(?!(?:is|was|jobs?)\b|.*\b(?:job [\w-]*\d|(?:our|my|failed) (?:jobs|spend|costs))))(?P<prompt>[\s\S]+)']
    anchors:
      - find recent papers on battery recycling
      - what does the literature say about remote work
      - look into our competitors and cite your sources
      - give me a sourced brief on vector databases
      - investigate the state of the art in speech recognition
      - research how firms adopt electric vans
      - what do studies show about four-day weeks
      - survey the market for payroll software, with references
    target: {kind: research}
    validator:
      name: cerebrum.assert
      params:
        that: "output.brief | default(output) | string | trim != '' and (output.sources_used | default(none) != [] or '://' not in output.brief | default('') | string or '://' in prompt)"
        message: The brief is empty, or cites an address though no search found anything.

  - id: document_writing
    description: Write a fact-checked document, such as a report, a guide or a proposal.
    patterns: ['^(?:write|draft) an? (?:document|report|guide|proposal|article)\b(?!.*\b(?:job [\w-]*\d|(?:our|my|failed) (?:jobs|spend|costs)))']
    anchors:
      - draft an onboarding guide for new engineers
      - I need a white paper on our architecture
      - prepare a design document for the migration
      - write a blog post about the release
      - put together a project proposal
      - write a report on last year's migration
      - draft a manual for the product
      - write an article about our new feature
    target: {kind: scenario, scenario: document_writing}
    validator: *not_empty

  - id: recent_jobs
    description: List the latest jobs, with their status and cost.
    patterns:
      - '^(?:list|show)(?: me)?(?: my| our| the| all)?(?: recent| latest| last)? jobs\W*$'
    anchors:
      - what ran today
      - which jobs are running
      - did any jobs fail recently
      - show the latest runs
      - what is the status of my jobs
      - list the failed jobs from yesterday
      - show my last 10 jobs
      - what has been run this week
      - is anything in progress
      - which jobs were cancelled last month
      - give me the history of runs
      - which jobs finished without errors
      - what has failed since Friday
      - when did the last jobs run
      - list the quick_qa jobs
      - show recent activity
      - what are you working on
      - how many jobs ran today
    arguments:
      type: object
      properties:
        status: &status {enum: [running, waiting, succeeded, failed, rejected, cancelled, budget_exceeded, unfinished, unsuccessful]}
        scenario: &scenario {type: string, description: A scenario's id.}
        period: &period {type: string, format: period, description: "Such as yesterday, last week, last 3 days, March, since Monday, 2026-03-01 or 2026-03-01 to 2026-03-15."}
        label: &label {type: string, pattern: "^[^=]+=.+$", description: "A label, as KEY=VALUE."}
        count: &count {type: integer, minimum: 1, maximum: 1000, description: How many to list.}
        search: {type: string, description: "Text in a job's id, request or output."}
    target: {kind: cerebrum, operation: recent_jobs}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | length <= item.count and (not item.statuses or output.rows | rejectattr('status', 'in', item.statuses) | list == [])"
        message: A job in the list does not match the request.

  - id: job_status
    description: Show how one job stands, given its id.
    patterns:
      - '^(?:show job|(?:what is the )?status of job) (?!(?:history|list|status|queue|costs?|logs?|results?|files|failures|errors)\b(?!-))(?P<job_id>\S+?)\??$'
    anchors:
      - how is job quick_qa-1a2b3c doing
      - has the job with id t1 finished
      - is my last job still running
      - what is the status of t1
      - what state is job nightly-42 in
      - is job t1 done
      - did job t1 succeed
      - has job t1 failed
      - check the progress of nightly-42
      - how far along is job t1
      - tell me about job t1
      - what is happening with job t1
      - give me an update on the latest job
      - where does nightly-42 stand
      - how is my latest job getting on
    arguments:
      type: object
      properties:
        job_id: &job_id {type: string, description: The id that `cerebrum jobs` lists.}
        latest: &latest {type: boolean, description: "True for the last, latest or most recent one."}
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: job_status}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | rejectattr('status', 'in', ['running', 'waiting', 'succeeded']) | rejectattr('error') | list == []"
        message: The job did not succeed, and its stored result has no error.

  - id: explain_failure
    description: Explain why a job failed, and what to do about it.
    patterns:
      - '^why did(?: job)? (?P<job_id>\S*[\d_-]\S*) fail\W*$'
    anchors:
      - why did job nightly-42 fail
      - what went wrong with my last job
      - what was the error in t1
      - what caused job t1 to crash
      - explain why the latest run failed
      - what is the reason that nightly-42 broke
      - why didn't job t1 work
      - diagnose the failure of job t1
      - what is the problem with job t1
      - what happened to the failed job
      - troubleshoot nightly-42
      - show the error message of job t1
      - why was job t1 unsuccessful
      - find the root cause of the failure in t1
      - why did t1 die
      - why did job t1 stop early
      - find out what killed job t1
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: explain_failure}
    validator:
      name: cerebrum.assert
      params:
        that: "output.job_id == item.job_id and (output.error is not none or output.status in ['running', 'waiting', 'succeeded'])"
        message: No cause was found.

  # A read that only copies what is stored has nothing to check, and no validator. One that always
  # passed would reward the router for every request that it sent here, right or wrong.
  - id: job_result
    description: Show a job's output.
    anchors:
      - what did job t1 answer
      - show the result of nightly-42
      - give me the output of the last job
      - what did job t1 return
      - what was the outcome of nightly-42
      - what did the latest job come up with
      - get the final answer of job t1
      - what did t1 say
      - show the answer from job t1
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: job_result}

  - id: job_cost
    description: Show what one job cost.
    anchors:
      - how much did job t1 cost
      - how many tokens did nightly-42 use
      - what did my last job cost
      - what was the price of job t1
      - how much did we spend on job nightly-42
      - was t1 expensive
      - how much did I pay for t1
      - show the cost of job t1
      - what were we charged for the latest run
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: job_cost}

  - id: job_calls
    description: List a job's model calls, with their replies.
    anchors:
      - show the model calls of job t1
      - what did nightly-42 send to the model
      - which models did the last job call
      - show the prompts and replies of job t1
      - which LLM requests did nightly-42 make
      - show the transcript of job t1
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
        level: {type: string, description: A level's id.}
    target: {kind: cerebrum, operation: job_calls}

  - id: job_events
    description: List a job's events, in order.
    anchors:
      - show the events of job t1
      - what is the timeline of nightly-42
      - show the log of the last job
      - show the audit trail of job t1
      - what steps did nightly-42 go through
      - show the history of job t1
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: job_events}
    validator:
      name: cerebrum.assert
      params:
        that: "output.job_id == item.job_id and output.rows | length > 0"
        message: The job has no events.

  - id: job_files
    description: List the files that a job was given or wrote, or show one of them.
    anchors:
      - which files did job t1 produce
      - list the files of nightly-42
      - show report.md from job t1
      - what documents did job t1 write
      - download the artifacts of nightly-42
      - which attachments was job t1 given
      - what files did the last job create or generate
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
        path: {type: string, description: "A file to show, in the job's workspace."}
    target: {kind: cerebrum, operation: job_files}

  - id: job_changes
    description: Show what a job changed in its project, as a diff.
    anchors:
      - what did job t1 change
      - show the diff of code_build-1a2b3c
      - what code did the last job modify
      - show the patch that job t1 made
      - which lines did nightly-42 edit in the repository
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: job_changes}

  - id: costs
    description: Show what jobs have cost, in a period or in all, by model, scenario, day or label.
    patterns:
      - '^(?:list|show)(?: me)?(?: my| our| the)? (?:costs?|spend(?:ing)?)\W*$'
      - '^how much (?:have|did) (?:we|I) spen[dt](?: (?P<period>today|this week|this month)| so far)?\W*$'
    anchors:
      - how much have we spent on models
      - what did our jobs cost this week
      - show token usage and spending
      - what is the bill so far this month
      - total spend today
      - what is our spend this year
      - how much did we spend last month
      - what were our costs in January
      - split the spending by scenario
      - which model costs us the most
      - how much money have we used
      - what are our expenses since Friday
      - give me a breakdown of costs by day
      - how many tokens have we used
      - how much are we paying for AI
      - what have we been charged
      - give me the cost report
      - how much has quick_qa cost in total
      - what have we spent on gpt-4o
    arguments:
      type: object
      properties:
        period: *period
        by: {type: string, pattern: "^(model|scenario|day|label:.+)$", description: "What to split by: model, scenario, day or label:KEY."}
        scenario: *scenario
        model: {type: string, description: A model's id., examples: [gpt-4o, claude-sonnet-4, gemini-2.5-pro, deepseek-chat, llama-3.3-70b]}
        label: *label
    target: {kind: cerebrum, operation: costs}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | selectattr('cost_usd', 'lt', 0) | list == [] and (not item.by or (output.rows | sum(attribute='cost_usd') - output.total_usd) | abs < 0.001)"
        message: The rows do not add up to the total.

  - id: open_approvals
    description: List the gates that are waiting for a person to approve or answer.
    patterns:
      - '^(?:list|show)(?: me)?(?: my| our| the| all)?(?: open| pending)? approvals\W*$'
    anchors:
      - what is waiting for my approval
      - is anything pending sign-off
      - which jobs need a decision from me
      - do I have anything to approve
      - are there open gates
      - what needs approving
      - what do I have to sign off on
      - which jobs are blocked on a person
      - list the pending approval requests
      - is anyone waiting for me
      - what is awaiting review
      - show outstanding approvals
      - what is in my approval inbox
      - is job t1 waiting for a decision
      - what requires my attention
      - what is in the queue for me to okay
      - does anything need my ok or go-ahead
    arguments:
      type: object
      properties:
        job_id: *job_id
        scenario: *scenario
        period: *period
        label: *label
        count: *count
        role: {type: string, description: The role that must decide.}
    target: {kind: cerebrum, operation: open_approvals}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | length <= item.count and (not item.role or output.rows | rejectattr('approver_role', 'eq', item.role) | list == [])"
        message: A gate in the list does not match the request.

  - id: approve_gate
    description: Approve a job's open gate.
    patterns:
      - '^approve (?:job |(?=[a-z]\S*\d))(?P<job_id>(?=\S*[\d_-])[\w./-]*\w)[.!]?$'
    anchors:
      - approve job t1
      - sign off on nightly-42
      - let the waiting job go ahead
      - approve the gate of job t1
      - accept job t1
      - give nightly-42 the go-ahead
      - allow job t1 to proceed
      - approve the pending request
      - confirm the step that t1 is waiting on
      - okay the latest job
      - give my approval to job t1
      - green-light nightly-42
      - say yes to job t1
      - approve the deployment of job t1
      - unblock job t1
    arguments:
      type: object
      properties:
        job_id: *job_id
        gate_id: &gate_id {type: string, description: The id that `cerebrum approvals` lists.}
        latest: *latest
        scenario: *scenario
        comment: &comment {type: string, description: The reason or remark to record.}
        values: {type: object, description: Values for the fields of the gate's form.}
    target: {kind: cerebrum, operation: approve_gate}
    validator:
      name: cerebrum.assert
      params:
        that: "output.gate_status == 'approved'"
        message: The gate does not show that decision.

  - id: reject_gate
    description: Reject a job's open gate.
    patterns:
      - '^reject (?:job |(?=[a-z]\S*\d))(?P<job_id>(?=\S*[\d_-])[\w./-]*\w)[.!]?$'
    anchors:
      - reject job t1
      - turn down the approval for nightly-42
      - deny the pending request because it is too costly
      - reject the gate of job t1
      - decline nightly-42
      - refuse the request from job t1
      - deny job t1
      - say no to the waiting job
      - reject the pending approval
      - veto the step that t1 is waiting on
      - reject the draft of job t1
    arguments:
      type: object
      properties:
        job_id: *job_id
        gate_id: *gate_id
        latest: *latest
        scenario: *scenario
        comment: *comment
    target: {kind: cerebrum, operation: reject_gate}
    validator:
      name: cerebrum.assert
      params:
        that: "output.gate_status == 'rejected'"
        message: The gate does not show that decision.

  - id: answer_gate
    description: Answer the question at a job's open gate.
    anchors:
      - answer job t1 with Paris
      - reply to the question of nightly-42 that the budget is 40
      - tell the waiting job to use the blue one
      - respond to job t1 with "the second one"
      - answer the question that job t1 asked
    arguments:
      type: object
      required: [text]
      properties:
        job_id: *job_id
        gate_id: *gate_id
        latest: *latest
        scenario: *scenario
        text: {type: string, minLength: 1, description: The answer.}
    target: {kind: cerebrum, operation: answer_gate}
    validator:
      name: cerebrum.assert
      params:
        that: "output.gate_status == 'answered'"
        message: The gate does not show that decision.

  - id: cancel_job
    description: Cancel a job that has not ended.
    patterns:
      - '^cancel (?:job |(?=[a-z]\S*\d))(?P<job_id>(?=\S*[\d_-])[\w./-]*\w)[.!]?$'
    anchors:
      - cancel job t1
      - stop nightly-42
      - abort the running job
      - kill the job t1
      - terminate run nightly-42
      - halt my latest job
      - call off job t1
      - end job t1 now
      - shut down nightly-42
      - stop job t1 from running
      - abandon job t1
      - stop the job that I started
      - cancel the job that is in progress
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
    target: {kind: cerebrum, operation: cancel_job}
    validator:
      name: cerebrum.assert
      params:
        that: "output.status == 'cancelled'"
        message: The job is {{ output.status }}, and not cancelled.

  - id: retry_job
    description: Retry a job from where it stopped.
    patterns:
      - '^retry (?:job |(?=[a-z]\S*\d))(?P<job_id>(?=\S*[\d_-])[\w./-]*\w)[.!]?$'
    anchors:
      - retry job t1
      - run nightly-42 again
      - resume my failed job
      - rerun nightly-42
      - try job t1 again
      - restart job t1
      - give job t1 another try
      - retry the last failed job
      - continue job t1 from where it stopped
      - redo the failed run
      - pick up nightly-42 where it broke
      - have another attempt at job t1
      - run job t1 one more time
      - retry job t1 with a budget of $2
    arguments:
      type: object
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
        max_cost_usd: &max_cost_usd {type: number, minimum: 0, description: "The most to spend, in dollars."}
    target: {kind: cerebrum, operation: retry_job}
    validator:
      name: cerebrum.assert
      params:
        that: "output.retry_of is not none and output.job_id != item.job_id"
        message: No retry was recorded.

  - id: fork_job
    description: Run a job again from one of its levels.
    anchors:
      - fork job t1 from the level draft
      - redo nightly-42 starting at review
      - rerun job t1 from the step plan
      - branch off job t1 at the stage review
    arguments:
      type: object
      required: [level]
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
        level: {type: string, description: The level to start from.}
    target: {kind: cerebrum, operation: fork_job}
    validator:
      name: cerebrum.assert
      params:
        that: "output.started"
        message: No job was recorded.

  - id: run_scenario
    description: Start a job of a scenario, given its id.
    anchors:
      - run the scenario invoice_check
      - start a triage job with the prompt printer is down
      - launch the flow invoice_check
      - run a job of invoice_check
      - kick off a new job of the scenario quick_qa
      - execute the workflow lead_scoring
    arguments:
      type: object
      required: [scenario]
      properties:
        scenario: *scenario
        prompt: {type: string, description: The new job's request.}
        inputs: {type: object, description: The new job's inputs.}
        max_cost_usd: *max_cost_usd
    target: {kind: cerebrum, operation: run_scenario}
    validator:
      name: cerebrum.assert
      params:
        that: "output.started"
        message: No job was recorded.

  - id: send_event
    description: Send an event to a job that waits for one.
    anchors:
      - send the event payment to job t1
      - signal nightly-42 that shipped happened
      - notify job t1 of the event paid
      - deliver the signal approved_by_bank to nightly-42
    arguments:
      type: object
      required: [name]
      properties:
        job_id: *job_id
        latest: *latest
        status: *status
        scenario: *scenario
        name: {type: string, description: The event's name.}
        data: {description: The event's data.}
    target: {kind: cerebrum, operation: send_event}
    validator:
      name: cerebrum.assert
      params:
        that: "output.received"
        message: The job has not recorded the event.

  - id: list_scenarios
    description: List the scenarios that can be run.
    anchors:
      - which scenarios are there
      - what flows can I run
      - list our workflows
      - show the available scenarios
      - which flows are installed
    target: {kind: cerebrum, operation: list_scenarios}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | length > 0"
        message: No scenario could be loaded.

  - id: list_models
    description: List the models that can be used, with their prices.
    anchors:
      - which models can we use
      - list the available models
      - what models are configured
      - which LLMs do we have
      - show the catalog of models and their prices
      - which providers and models are supported
    target: {kind: cerebrum, operation: list_models}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | map(attribute='model') | unique | list | length == output.rows | length"
        message: A model is listed twice.

  - id: list_capabilities
    description: List what can be asked for.
    anchors:
      - what can you do
      - which capabilities do you have
      - what can I ask you
      - help
      - what can you help me with
      - show your commands and features
      - what are you capable of
    target: {kind: cerebrum, operation: list_capabilities}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | length > 0"
        message: The list is empty.

  - id: list_schedules
    description: List the schedules, with their next runs.
    anchors:
      - what is scheduled
      - show our schedules
      - when does the schedule nightly run next
      - list the scheduled jobs
      - which recurring runs are set up
      - what is due to run next
      - what will run next
      - which schedules are active
      - show the cron jobs
      - what runs automatically
    arguments:
      type: object
      properties:
        schedule_id: &schedule_id {type: string, description: The id that `cerebrum schedule list` shows.}
        scenario: *scenario
        paused: {type: boolean, description: "True for only the paused ones, false for only the active."}
    target: {kind: cerebrum, operation: list_schedules}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | selectattr('paused') | selectattr('next_run') | list == []"
        message: A paused schedule has a next run.

  - id: create_schedule
    description: Run a scenario on a schedule.
    anchors:
      - run quick_qa every morning at 9
      - schedule security_review for each Monday
      - set up a nightly run of the report scenario
      - create a schedule that runs triage hourly
      - make the scenario digest run every weekday at 8am
      - add a daily schedule for quick_qa
    arguments:
      type: object
      required: [scenario, cron]
      properties:
        scenario: *scenario
        cron: {type: string, description: "When, as a cron of five fields, such as 0 9 * * MON-FRI."}
        prompt: {type: string, description: Each job's request.}
        inputs: {type: object, description: Each job's inputs.}
        time_zone: {type: string, description: "An IANA name, such as Europe/Paris."}
        schedule_id: *schedule_id
    target: {kind: cerebrum, operation: create_schedule}
    validator:
      name: cerebrum.assert
      params:
        that: "output.next_run is not none"
        message: The schedule has no next run.

  - id: pause_schedule
    description: Pause a schedule.
    anchors:
      - pause the schedule nightly
      - put the weekly-report schedule on hold
      - suspend the schedule t1
      - stop the schedule t1 for a while
      - turn off the weekly-report schedule for now
      - disable the schedule nightly temporarily
    arguments:
      type: object
      properties:
        schedule_id: *schedule_id
    target: {kind: cerebrum, operation: pause_schedule}
    validator:
      name: cerebrum.assert
      params:
        that: "output.paused"
        message: The schedule is not paused.

  - id: resume_schedule
    description: Resume a paused schedule.
    anchors:
      - resume the schedule nightly
      - turn the weekly-report schedule back on
      - unpause the schedule t1
      - enable the weekly-report schedule again
      - restart the paused schedule nightly
    arguments:
      type: object
      properties:
        schedule_id: *schedule_id
    target: {kind: cerebrum, operation: resume_schedule}
    validator:
      name: cerebrum.assert
      params:
        that: "not output.paused"
        message: The schedule is still paused.

  - id: run_schedule
    description: Start a schedule's job now.
    anchors:
      - run the schedule nightly now
      - trigger the weekly-report schedule
      - fire the schedule t1 immediately
      - start the schedule nightly early
    arguments:
      type: object
      properties:
        schedule_id: *schedule_id
    target: {kind: cerebrum, operation: run_schedule}
    validator:
      name: cerebrum.assert
      params:
        that: "output.started"
        message: No job was recorded.

  - id: delete_schedule
    description: Delete a schedule.
    anchors:
      - delete the schedule nightly
      - get rid of the weekly-report schedule
      - remove the schedule t1
      - cancel the schedule t1 for good
      - delete the weekly-report schedule permanently
    arguments:
      type: object
      properties:
        schedule_id: *schedule_id
    target: {kind: cerebrum, operation: delete_schedule}
    validator:
      name: cerebrum.assert
      params:
        that: "output.deleted"
        message: The schedule is still there.

  - id: show_caps
    description: Show the caps on spend, and what is left of them.
    anchors:
      - what is our spending cap
      - how much of the monthly limit is left
      - are we near our budget limit
      - how much budget remains
      - show our spending limits
      - what is the daily quota
      - do we have a cap
      - what is our budget
      - how close are we to the limit
      - what is the most that we may spend in a month
      - how much can we still spend
      - have we hit the cap of our account
    arguments:
      type: object
      properties:
        tenant: &tenant {type: string, description: "A tenant, if the request names one."}
    target: {kind: cerebrum, operation: show_caps}

  - id: set_cap
    description: Cap the spend in a day or a month.
    anchors:
      - cap our spend at 20 dollars a day
      - raise the monthly limit to $500
      - set a daily budget of $10
      - limit our spending to 300 dollars per month
      - change the monthly cap to $100
      - lower the spend limit to $5 a day
    arguments:
      type: object
      required: [usd, per]
      properties:
        usd: {type: number, minimum: 0, maximum: 1000000000, description: "The most to spend, in dollars."}
        per: &per {enum: [day, month], description: "Is the cap for a day or a month?"}
        tenant: *tenant
    target: {kind: cerebrum, operation: set_cap}
    validator:
      name: cerebrum.assert
      params:
        that: "output.caps | selectattr('per', 'eq', item.per) | map(attribute='limit_usd') | list == [item.usd]"
        message: The cap was not stored.

  - id: remove_cap
    description: Remove the cap on spend.
    anchors:
      - remove the daily cap
      - lift our monthly spending limit
      - delete our spending cap
      - clear the monthly budget
      - turn off the daily limit
    arguments:
      type: object
      properties:
        per: *per
        tenant: *tenant
    target: {kind: cerebrum, operation: remove_cap}
    validator:
      name: cerebrum.assert
      params:
        that: "output.caps | selectattr('per', 'in', item.periods) | list == []"
        message: The cap is still there.

  - id: team_knowledge
    description: Answer from the team's own documents, rules and facts.
    patterns: ['^(?:search|ask) (?:the |our )?(?:knowledge(?: base| hub)?|docs)\b']
    anchors:
      - what do our docs say about deployments
      - what is our policy on refunds
      - look up the on-call runbook
      - what are the team's coding conventions
      - what do we know about the billing service
      - what does the handbook say about travel
      - how does our team handle incidents
      - how do we do releases in this company
      - what is the company's process for expenses
      - what is our rule on working from home
    target:
      kind: llm
      system: >-
        Answer only from the team's knowledge that you are given, and name its sources.
        If you are given none that answers the question, say so.
    validator: *not_empty

  - id: search_knowledge
    description: List the passages of the team's knowledge that match a text, with their sources.
    anchors:
      - which documents mention refunds
      - find passages about on-call
      - search our documents for the word invoice
      - which pages of the knowledge base talk about security
    arguments:
      type: object
      required: [query]
      properties:
        query: {type: string, minLength: 1, description: What to search for.}
    target: {kind: cerebrum, operation: search_knowledge}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | rejectattr('source') | list == []"
        message: A passage has no source.

  - id: list_knowledge
    description: List the team's stored facts, rules or folders of documents.
    anchors:
      - list our facts
      - what rules have we added
      - which folders are in the knowledge hub
      - show the saved facts
      - which rules do you follow
      - what have you remembered
    arguments:
      type: object
      properties:
        kind: {enum: [facts, rules, folders]}
    target: {kind: cerebrum, operation: list_knowledge}
    validator:
      name: cerebrum.assert
      params:
        that: "output.rows | rejectattr('kind', 'in', item.kinds) | list == []"
        message: An entry is of another kind.

  - id: add_fact
    description: Add a fact, which jobs get when it is relevant.
    patterns: ['^(?:please )?(?:remember|note|keep in mind) that (?P<text>[^?]+)$']
    anchors:
      - remember that our office is in Lyon
      - add the fact that invoices are due in 30 days
      - note that the support line closes at six
      - 'save this fact: the warehouse is in Leeds'
      - keep in mind that Dana leads the sales team
    arguments:
      type: object
      required: [text]
      properties:
        text: {type: string, minLength: 1, description: "The fact, in the words of the request."}
    target: {kind: cerebrum, operation: add_fact}
    validator:
      name: cerebrum.assert
      params:
        that: "output.stored"
        message: The fact was not stored.

  - id: forget_fact
    description: Remove a stored fact.
    anchors:
      - forget fact 3
      - delete the fact about the office
      - remove fact 7
      - forget what I told you about the warehouse
    arguments:
      type: object
      properties:
        id: {type: integer, minimum: 1, description: The fact's number.}
        text: {type: string, description: Words that the fact holds.}
    target: {kind: cerebrum, operation: forget_fact}
    validator:
      name: cerebrum.assert
      params:
        that: "not output.stored"
        message: The fact is still stored.

  - id: add_rule
    description: Add a rule, which every job gets.
    patterns: ['^(?:add (?:a |the )?|new )rule: ?(?P<text>.+)$']
    anchors:
      - add a rule to always reply in British English
      - from now on never promise a refund
      - in future all jobs should always use metric units
      - create a rule that answers must cite a source
      - 'new rule: keep replies short'
      - make it a rule to sign emails as the support team
    arguments:
      type: object
      required: [text]
      properties:
        text: {type: string, minLength: 1, description: "The rule, in the words of the request."}
    target: {kind: cerebrum, operation: add_rule}
    validator:
      name: cerebrum.assert
      params:
        that: "output.stored"
        message: The rule was not stored.

  - id: forget_rule
    description: Remove a stored rule.
    anchors:
      - remove rule 2
      - drop the rule about British English
      - delete rule 5
      - forget the rule about refunds
    arguments:
      type: object
      properties:
        id: {type: integer, minimum: 1, description: The rule's number.}
        text: {type: string, description: Words that the rule holds.}
    target: {kind: cerebrum, operation: forget_rule}
    validator:
      name: cerebrum.assert
      params:
        that: "not output.stored"
        message: The rule is still stored.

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
