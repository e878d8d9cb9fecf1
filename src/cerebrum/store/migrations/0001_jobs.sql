-- Columns that hold users' data are json, not jsonb, which would reorder their keys.

CREATE TABLE jobs (
    job_id         text PRIMARY KEY,
    root_id        text NOT NULL,
    root_run       text NOT NULL,
    path           text NOT NULL,
    parent_id      text,
    tenant         text NOT NULL,
    scenario_id    text NOT NULL,
    scenario       json NOT NULL,
    input          json,
    plugin_folders text[] NOT NULL DEFAULT '{}',
    status         text NOT NULL DEFAULT 'running',
    micro_usd      bigint NOT NULL DEFAULT 0,
    tokens         bigint NOT NULL DEFAULT 0,
    result         json,
    -- The Temporal run that ended the job. A reset starts another run, which reopens it.
    ended_run      text,
    event_seq      integer NOT NULL DEFAULT 0,
    relayed_seq    integer NOT NULL DEFAULT 0,
    started_at     timestamptz NOT NULL DEFAULT now(),
    ended_at       timestamptz
);
CREATE INDEX jobs_newest ON jobs (started_at DESC);
CREATE INDEX jobs_unfinished ON jobs (started_at DESC) WHERE ended_at IS NULL;
CREATE INDEX jobs_unrelayed ON jobs (job_id) WHERE relayed_seq < event_seq;

CREATE TABLE events (
    job_id   text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    seq      integer NOT NULL,
    run_id   text NOT NULL,
    key      text NOT NULL,
    type     text NOT NULL,
    ts       timestamptz NOT NULL,
    level_id text,
    data     json NOT NULL,
    -- On a top-level level's last event: what a fork needs in order to reuse it.
    stage    json,
    PRIMARY KEY (job_id, seq),
    UNIQUE (job_id, run_id, key)
);

CREATE TABLE approvals (
    job_id        text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    gate_id       text NOT NULL,
    kind          text NOT NULL,
    level_id      text,
    prompt        text NOT NULL,
    prompt_ref    text,
    approver_role text,
    options       json,
    -- open, approved, rejected, answered, timed_out or withdrawn
    status        text NOT NULL DEFAULT 'open',
    decided_by    text,
    comment       text,
    answer        text,
    opened_at     timestamptz NOT NULL,
    closed_at     timestamptz,
    PRIMARY KEY (job_id, gate_id)
);
CREATE INDEX approvals_open ON approvals (opened_at) WHERE status = 'open';

-- The call journal: one row for each send, written before it goes out.
CREATE TABLE calls (
    root_run      text NOT NULL,
    path          text COLLATE "C" NOT NULL,
    send          integer NOT NULL,
    job_id        text NOT NULL,
    level_id      text NOT NULL,
    model         text NOT NULL,
    request       json NOT NULL,
    -- The activity that made the send, and the try of that activity which holds the lease.
    activity      text NOT NULL,
    holder        uuid NOT NULL,
    lease_until   timestamptz NOT NULL,
    -- The reservation, until usage is known.
    micro_usd     bigint NOT NULL,
    tokens        bigint NOT NULL,
    usage         json,
    reply         text,
    failure       json,
    sent_at       timestamptz NOT NULL DEFAULT now(),
    ended_at      timestamptz,
    PRIMARY KEY (root_run, path, send)
);
CREATE INDEX calls_of_job ON calls (job_id);

-- Steps that Temporal had to run again, and on which workers.
CREATE TABLE repeated_steps (
    step   text,
    worker uuid,
    PRIMARY KEY (step, worker)
);

-- Values too large for Temporal's history, by SHA-256.
CREATE TABLE blobs (
    ref       text PRIMARY KEY,
    content   bytea NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now()
);

-- Scenario files handed over by a client. Not in blobs: a job's input can put anything there,
-- and a bundle names folders whose plugins the worker runs.
CREATE TABLE bundles (LIKE blobs INCLUDING ALL);

-- One round trip and one transaction for a batch: events, approvals and status move together.
CREATE FUNCTION record_events(run text, batch json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
    event record;
    next_seq integer;
BEGIN
    SELECT j.job_id, j.parent_id, j.event_seq, j.ended_run
    INTO job.job_id, job.parent_id, job.event_seq, job.ended_run
    FROM jobs j WHERE j.job_id = batch->>'job_id' FOR NO KEY UPDATE;
    -- Nothing follows a run's last event.
    IF NOT FOUND OR job.ended_run = run THEN
        RETURN;
    END IF;
    next_seq := job.event_seq + 1;

    FOR event IN
        SELECT * FROM json_to_recordset(batch->'events')
        AS e (key text, type text, ts timestamptz, level_id text, data json, stage json)
    LOOP
        INSERT INTO events
        VALUES (
            job.job_id, next_seq, run, event.key, event.type, event.ts, event.level_id, event.data,
            event.stage
        )
        ON CONFLICT (job_id, run_id, key) DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        next_seq := next_seq + 1;

        -- A sub-job's gates are listed under its root, which decides them.
        CONTINUE WHEN job.parent_id IS NOT NULL;
        IF event.type = 'approval_requested' THEN
            DELETE FROM approvals WHERE job_id = job.job_id AND gate_id = event.data->>'gate_id';
            INSERT INTO approvals (
                job_id, gate_id, kind, level_id, prompt, prompt_ref, approver_role, options, opened_at
            )
            VALUES (
                job.job_id, event.data->>'gate_id', event.data->>'kind', event.level_id,
                event.data->>'prompt', event.data->>'prompt_ref', event.data->>'approver_role',
                event.data->'options', event.ts
            );
        ELSIF event.type = 'approval_decided' THEN
            UPDATE approvals SET
                status = CASE WHEN (event.data->>'timed_out')::boolean
                    THEN 'timed_out' ELSE event.data->>'decision' END,
                decided_by = event.data->>'by',
                comment = event.data->>'comment',
                answer = event.data->>'text',
                closed_at = event.ts
            WHERE job_id = job.job_id AND gate_id = event.data->>'gate_id';
        END IF;
    END LOOP;

    IF next_seq > job.event_seq + 1 THEN
        UPDATE jobs SET
            event_seq = next_seq - 1,
            status = batch->>'status',
            micro_usd = (batch->'spent'->>'micro_usd')::bigint,
            tokens = (batch->'spent'->>'tokens')::bigint,
            result = NULL, ended_run = NULL, ended_at = NULL
        WHERE job_id = job.job_id;
    END IF;
END $$;

-- A run's first ending stands, and is returned to any later one.
CREATE FUNCTION end_job(run text, batch json, outcome json) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    id text := batch->>'job_id';
BEGIN
    PERFORM record_events(run, batch);
    UPDATE jobs SET
        status = outcome->>'status',
        micro_usd = (batch->'spent'->>'micro_usd')::bigint,
        tokens = (batch->'spent'->>'tokens')::bigint,
        result = outcome, ended_run = run, ended_at = now()
    WHERE job_id = id AND ended_run IS DISTINCT FROM run;
    UPDATE approvals SET status = 'withdrawn', closed_at = now()
    WHERE job_id = id AND status = 'open';
    RETURN coalesce((SELECT result FROM jobs WHERE job_id = id), outcome);
END $$;
