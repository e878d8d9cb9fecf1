-- An experiment is a job, and each of its trials is a sub-job. These rows are deleted with that job.
CREATE TABLE experiments (
    job_id       text PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    spec_ref     text NOT NULL,
    spec         json NOT NULL,
    max_cost_usd double precision NOT NULL
);

CREATE TABLE experiment_rows (
    job_id text NOT NULL REFERENCES experiments ON DELETE CASCADE,
    row    integer NOT NULL,
    data   json NOT NULL,
    PRIMARY KEY (job_id, row)
);

-- A trial is stored once it has ended and been scored. `round` is repeat * rows + row.
CREATE TABLE trials (
    job_id      text NOT NULL REFERENCES experiments ON DELETE CASCADE,
    round       integer NOT NULL,
    variant     integer NOT NULL,
    data        json NOT NULL,
    output      json,
    -- A scorer could not run, or the job failed in an outage. Resuming runs it again.
    is_unsettled boolean NOT NULL,
    PRIMARY KEY (job_id, round, variant)
);

SELECT cerebrum_isolate_read_only(name)
FROM unnest(ARRAY['experiments', 'experiment_rows', 'trials']::regclass[]) name;

-- Set on a trial's job and on its sub-jobs: the id of the job whose files and plugins they use.
ALTER TABLE jobs ADD COLUMN trial_id text;
CREATE INDEX jobs_by_trial ON jobs (trial_id) WHERE trial_id IS NOT NULL;

-- Experiments count under a name that no scenario can have.
CREATE OR REPLACE FUNCTION spend_of(call calls, sign integer) RETURNS SETOF spend_changes
LANGUAGE sql STABLE AS $$
    SELECT root.tenant, (call.sent_at AT TIME ZONE 'UTC')::date,
        CASE WHEN root.scenario_id <> 'experiment' THEN root.scenario_id
             WHEN EXISTS (SELECT FROM experiments WHERE job_id = root.job_id) THEN '(experiments)'
             ELSE root.scenario_id END,
        call.model,
        sign * call.micro_usd, CASE WHEN call.usage IS NULL THEN sign * call.micro_usd ELSE 0 END,
        sign * call.tokens, sign::bigint, root.labels
    FROM jobs JOIN jobs root ON root.job_id = jobs.root_id
    WHERE jobs.job_id = call.job_id AND call.tokens > 0
$$;
