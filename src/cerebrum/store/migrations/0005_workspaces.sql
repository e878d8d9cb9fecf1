-- Every state of one job's workspace. It is kept or deleted whole.
CREATE TABLE workspace_histories (
    history text PRIMARY KEY,
    -- Git's list of the commits at which a shallow clone stops.
    shallow text NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE workspace_states (
    history text NOT NULL REFERENCES workspace_histories ON DELETE CASCADE,
    state   text NOT NULL,
    -- The states whose objects the pack leaves out.
    needs   text[] NOT NULL,
    pack    text NOT NULL,
    parts   integer NOT NULL,
    PRIMARY KEY (history, state)
);

CREATE TABLE workspace_packs (
    history text NOT NULL REFERENCES workspace_histories ON DELETE CASCADE,
    pack    text NOT NULL,
    part    integer NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (history, pack, part)
);
-- Packs are compressed already.
ALTER TABLE workspace_packs ALTER content SET STORAGE EXTERNAL;

-- The state that each job began with.
CREATE TABLE workspace_jobs (
    job_id    text NOT NULL,
    root_run  text NOT NULL,
    history   text NOT NULL REFERENCES workspace_histories ON DELETE CASCADE,
    workspace json NOT NULL,
    PRIMARY KEY (job_id, root_run)
);
CREATE INDEX workspace_jobs_history ON workspace_jobs (history);

-- The json operators refuse a document with a NUL anywhere in it.
CREATE FUNCTION result_workspace(result json) RETURNS json IMMUTABLE LANGUAGE sql
    AS $$ SELECT replace(result::text, '\u0000', '\ufffd')::json -> 'workspace' $$;

CREATE INDEX jobs_projects ON jobs (tenant, (result_workspace(result) ->> 'name'), ended_at DESC)
    WHERE status = 'succeeded' AND parent_id IS NULL
      AND result_workspace(result) ->> 'name' IS NOT NULL;
