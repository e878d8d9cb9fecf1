-- Who erased what, and when. It holds no content.
CREATE TABLE erasures (
    id           text PRIMARY KEY,
    -- jobs, label, session, tenant or retention
    kind         text NOT NULL,
    tenant       text,
    label_keys   text[] NOT NULL,
    -- Hashes of the labels or the session that it selects, until it finishes.
    digests      text[] NOT NULL,
    erased_by    text NOT NULL,
    -- Top-level jobs.
    job_ids      text[] NOT NULL DEFAULT '{}',
    -- The steps that are left, and why some of them are.
    steps        text[] NOT NULL,
    reasons      jsonb NOT NULL DEFAULT '{}',
    requested_at timestamptz NOT NULL DEFAULT now(),
    finished_at  timestamptz,
    -- When a worker takes it over. Whoever works on it keeps postponing this.
    due_at       timestamptz
);
CREATE INDEX erasures_due ON erasures (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX erasures_newest ON erasures (tenant, requested_at DESC);

-- What is left of an erased job or sub-job, besides the amounts in `calls`.
CREATE TABLE erased_jobs (
    job_id      text PRIMARY KEY,
    root_id     text NOT NULL,
    -- This and the tenant are null if the job never had a row.
    root_run    text,
    tenant      text,
    retry_of    text,
    decision_id text,
    -- False while the job is being stopped. Once true, nothing can be stored for it.
    is_deleted  boolean NOT NULL DEFAULT false
);
CREATE INDEX erased_jobs_by_root ON erased_jobs (root_id);
CREATE INDEX erased_jobs_by_run ON erased_jobs (root_run);
CREATE INDEX erased_jobs_by_retried ON erased_jobs (retry_of) WHERE retry_of IS NOT NULL;

-- Workflow runs that Temporal has not yet been seen to delete.
CREATE TABLE erased_runs (
    erasure_id  text NOT NULL REFERENCES erasures,
    workflow_id text NOT NULL,
    run_id      text NOT NULL,
    PRIMARY KEY (erasure_id, workflow_id, run_id)
);

-- `disks` are the workspace folders, as HOST:PATH, that may have a copy of a history.
ALTER TABLE workspace_histories ADD COLUMN disks text[] NOT NULL DEFAULT '{}';
CREATE TABLE erased_workspaces (
    history    text PRIMARY KEY,
    erasure_id text NOT NULL,
    disks      text[] NOT NULL,
    erased_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX erased_workspaces_on_disk ON erased_workspaces (erasure_id) WHERE disks <> '{}';

-- Which workflows use each thing that jobs can share. A `ref` is the hash of a blob or a bundle,
-- `file/ID/TENANT`, `workspace/HISTORY`, `job/ID` for the job that a fork or a retry copies, or
-- `quote/ID` for a job that a `brain` job has read.
-- The ref `failed_start` marks a holder that Temporal may never have been given.
-- The empty holder marks a thing for the next erasure to delete, unless something else holds it.
CREATE TABLE holds (
    holder text NOT NULL,
    ref    text NOT NULL,
    PRIMARY KEY (holder, ref)
);
CREATE INDEX holds_by_ref ON holds (ref);

-- Jobs from before holds were recorded. Nothing shared is deleted until workers have read them all.
-- The empty id stands for the workflows that have no row yet.
CREATE TABLE unscanned_workflows (workflow_id text PRIMARY KEY);
INSERT INTO holds SELECT '', ref FROM blobs UNION SELECT '', ref FROM bundles;
INSERT INTO unscanned_workflows SELECT job_id FROM jobs UNION SELECT '' FROM holds;

SELECT cerebrum_isolate_read_only('erasures'), cerebrum_isolate_read_only('erased_jobs');
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{erased_runs, erased_workspaces, holds, unscanned_workflows}'::text[] LOOP
        EXECUTE format(
            'ALTER TABLE %1$I ENABLE ROW LEVEL SECURITY;
            CREATE POLICY cerebrum_other_roles ON %1$I USING (current_user <> ''pg_database_owner'')',
            name
        );
    END LOOP;
END $$;

-- False from an upload until a job is given the file.
ALTER TABLE files ADD COLUMN is_given boolean NOT NULL DEFAULT true;
ALTER TABLE calls ADD COLUMN is_erased boolean NOT NULL DEFAULT false;
ALTER TABLE routing_decisions
    ADD COLUMN job_id text,
    ADD COLUMN is_erased boolean NOT NULL DEFAULT false;
CREATE INDEX routing_decisions_of_job ON routing_decisions (job_id) WHERE job_id IS NOT NULL;
CREATE INDEX routing_decisions_erased ON routing_decisions (seq) WHERE is_erased;
CREATE INDEX starts_of_job ON starts (job_id);

-- Returns false if the holder is erased. Call it in the statement that stores the things: its lock
-- keeps `release_holds` out until they are committed.
CREATE FUNCTION add_holds(who text, refs text[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(refs) = 0 THEN
        RETURN true;
    END IF;
    PERFORM pg_advisory_xact_lock_shared(hashtext('cerebrum_holds'));
    IF EXISTS (SELECT FROM erased_jobs WHERE job_id = who AND is_deleted) THEN
        RETURN false;
    END IF;
    INSERT INTO holds SELECT who, unnest(refs) WHERE who IS NOT NULL ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

-- Records the holds of old jobs: each hash in their rows, in `refs`, or in a blob so found.
CREATE FUNCTION scan_for_holds(ids text[], holders text[], refs text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH RECURSIVE texts (holder, content) AS (
        SELECT job_id, concat(input, result) FROM jobs WHERE job_id = ANY (ids)
        UNION ALL SELECT job_id, concat(data, stage) FROM events WHERE job_id = ANY (ids)
        UNION ALL SELECT job_id, concat(request, turn) FROM calls WHERE job_id = ANY (ids)
        UNION ALL SELECT j.job_id, concat(request, outcome)
            FROM jobs j JOIN effects USING (root_run) WHERE j.job_id = ANY (ids) AND parent_id IS NULL
        UNION ALL SELECT * FROM unnest(holders, refs)
    ), seen (holder, ref) AS (
        SELECT holder, hash[1] FROM texts, regexp_matches(content, '[0-9a-f]{64}', 'g') hash
        UNION
        SELECT holder, hash[1] FROM seen JOIN blobs USING (ref),
            regexp_matches(encode(content, 'escape'), '[0-9a-f]{64}', 'g') hash
    )
    INSERT INTO holds SELECT * FROM seen
    WHERE (EXISTS (SELECT FROM blobs WHERE ref = seen.ref)
            OR EXISTS (SELECT FROM bundles WHERE ref = seen.ref))
        AND NOT EXISTS (SELECT FROM erased_jobs WHERE job_id = holder AND is_deleted)
    ORDER BY 1, 2 ON CONFLICT DO NOTHING;
    DELETE FROM unscanned_workflows WHERE workflow_id = ANY (ids);
END $$;

-- Drops the holds of `holders`, and deletes a batch of what nothing holds, except what is in `keep`.
-- Returns whether there may be more.
CREATE FUNCTION release_holds(erasure text, holders text[], keep text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    released text[];
    free text[];
    contents text[];
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('cerebrum_holds'));
    WITH dropped AS (DELETE FROM holds WHERE holder = ANY (holders) RETURNING ref)
    INSERT INTO holds SELECT DISTINCT '', ref FROM dropped ON CONFLICT DO NOTHING;

    keep := keep || ARRAY(SELECT definition->>'bundle_ref' FROM hooks);
    WITH dropped AS (
        DELETE FROM holds WHERE holder = '' AND ref = ANY (ARRAY(
            SELECT ref FROM holds WHERE holder = '' AND array_position(keep, ref) IS NULL
                -- A file that has just been uploaded again is for a job that is about to start.
                AND NOT EXISTS (
                    SELECT FROM files
                    WHERE (tenant, id) = (substring(ref FROM '^file/\w+/(.*)'), split_part(ref, '/', 2))
                        AND NOT is_given AND added_at > now() - interval '1 minute')
            LIMIT 500))
        RETURNING ref
    )
    SELECT array_agg(ref) INTO released FROM dropped;
    free := ARRAY(
        SELECT wanted FROM unnest(released) wanted
        WHERE NOT EXISTS (SELECT FROM holds WHERE ref = wanted)
    );

    DELETE FROM blobs WHERE ref = ANY (free);
    DELETE FROM bundles WHERE ref = ANY (free);
    WITH deleted AS (
        DELETE FROM files USING unnest(free) ref
        WHERE (tenant, id) = (substring(ref FROM '^file/\w+/(.*)'), split_part(ref, '/', 2))
            AND NOT EXISTS (SELECT FROM job_files j WHERE (j.tenant, file_id) = (files.tenant, id))
        RETURNING sha256
    )
    SELECT array_agg(sha256) INTO contents FROM deleted;
    DELETE FROM file_contents c WHERE sha256 = ANY (contents)
        AND NOT EXISTS (SELECT FROM files WHERE sha256 = c.sha256);

    WITH unused AS (
        SELECT substr(ref, 11) AS history FROM unnest(free) ref WHERE ref LIKE 'workspace/%'
            AND NOT EXISTS (SELECT FROM workspace_jobs WHERE history = substr(ref, 11))
    ), deleted AS (
        DELETE FROM workspace_histories WHERE history IN (SELECT * FROM unused) RETURNING *
    )
    INSERT INTO erased_workspaces
    SELECT history, erasure, coalesce(disks, '{}') FROM unused LEFT JOIN deleted USING (history)
    ON CONFLICT DO NOTHING;
    RETURN released IS NOT NULL;
END $$;

-- The top-level jobs that hold copies of these, directly or not. `reason` is fork, retry, turn
-- or quote.
CREATE FUNCTION job_copies(ids text[], with_turns boolean) RETURNS TABLE (id text, reason text)
LANGUAGE plpgsql AS $$
DECLARE
    known text[] := ids;
    sources text[];
    reasons text[];
BEGIN
    WHILE cardinality(ids) > 0 LOOP
        sources := ids
            || ARRAY(SELECT job_id FROM jobs WHERE root_id = ANY (ids) AND parent_id IS NOT NULL);
        SELECT array_agg(job_id), array_agg(why) INTO ids, reasons FROM (
            SELECT job_id, min(why) AS why FROM (
                SELECT job_id, 'fork' AS why FROM jobs WHERE input->'fork'->>'job_id' = ANY (sources)
                    AND input->'fork'->>'job_id' IS NOT NULL
                UNION ALL
                SELECT job_id, 'retry' FROM jobs WHERE retry_of = ANY (sources)
                UNION ALL
                -- One that was refused, or that no worker has opened, has the copy in Temporal.
                SELECT holder, 'fork' FROM holds LEFT JOIN jobs ON job_id = holder
                WHERE ref = ANY (ARRAY(SELECT 'job/' || unnest(sources)))
                    AND input IS NULL AND retry_of IS NULL AND holder <> ''
                UNION ALL
                SELECT holder, 'quote' FROM holds
                WHERE ref = ANY (ARRAY(SELECT 'quote/' || unnest(sources)))
                    AND holder <> '' AND with_turns
                UNION ALL
                SELECT later.job_id, 'turn' FROM (
                    SELECT session, tenant, min(turn) AS turn, min(started_at) AS started_at
                    FROM jobs WHERE job_id = ANY (sources) AND turn IS NOT NULL AND with_turns
                    GROUP BY 1, 2
                ) first JOIN jobs later USING (session, tenant)
                WHERE later.turn > first.turn
                    AND coalesce(later.ended_at, 'infinity') > first.started_at
            ) links
            WHERE job_id NOT IN (SELECT unnest(known)) GROUP BY job_id
        ) copies;
        RETURN QUERY SELECT * FROM unnest(ids, reasons);
        known := known || ids;
    END LOOP;
END $$;

-- Adds jobs to an erasure, with the copies of all its jobs, and returns the whole list.
CREATE FUNCTION add_to_erasure(erasure text, ids text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    with_turns boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('cerebrum_erasures'));
    SELECT job_ids || ids, kind <> 'retention' INTO ids, with_turns FROM erasures WHERE id = erasure;
    -- With `begin_turn`'s lock, a turn either is a copy already or will never see these jobs.
    PERFORM pg_advisory_xact_lock(hashtext(tenant), hashtext(session)) FROM (
        SELECT DISTINCT tenant, session FROM jobs
        WHERE arrived_at IS NOT NULL AND ended_at IS NULL AND turn IS NULL
            AND (tenant, session) IN (SELECT tenant, session FROM jobs WHERE job_id = ANY (ids))
    ) queued;
    ids := ARRAY(SELECT unnest(ids) UNION SELECT id FROM job_copies(ids, with_turns) ORDER BY 1);

    INSERT INTO erased_jobs (job_id, root_id, root_run, tenant, retry_of)
    SELECT id, id, root_run, tenant, retry_of FROM unnest(ids) id LEFT JOIN jobs ON job_id = id
    ON CONFLICT DO NOTHING;
    UPDATE jobs SET turn = NULL, notify = NULL
    WHERE job_id = ANY (ids) AND (turn IS NOT NULL OR notify IS NOT NULL);
    DELETE FROM notifications WHERE job_id = ANY (ids);
    UPDATE erasures SET job_ids = ids WHERE id = erasure;
    RETURN ids;
END $$;

CREATE FUNCTION erased_key(key text) RETURNS text LANGUAGE sql STABLE
    AS $$ SELECT 'erased:' || encode(sha256(convert_to(key, 'UTF8')), 'hex') $$;

-- Deletes the rows of stopped jobs. `subs` are the sub-jobs that Temporal knows of, and `parents`
-- their roots.
CREATE FUNCTION delete_jobs(roots text[], subs text[], parents text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ids text[];
    runs text[];
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('cerebrum_erasures'));
    INSERT INTO erased_jobs (job_id, root_id, root_run, tenant, retry_of)
    SELECT job_id, root_id, root_run, tenant, retry_of FROM jobs
    WHERE job_id = ANY (roots) OR (root_id = ANY (roots) AND parent_id IS NOT NULL)
    ON CONFLICT (job_id) DO UPDATE
        SET root_run = excluded.root_run, tenant = excluded.tenant, retry_of = excluded.retry_of;
    INSERT INTO erased_jobs (job_id, root_id)
    SELECT * FROM unnest(subs, parents) AS sub (id, root)
    WHERE NOT EXISTS (SELECT FROM jobs WHERE job_id = id) ON CONFLICT DO NOTHING;
    WITH marked AS (UPDATE erased_jobs SET is_deleted = true WHERE root_id = ANY (roots) RETURNING *)
    SELECT array_agg(job_id), array_agg(DISTINCT root_run) INTO ids, runs FROM marked;

    UPDATE erased_jobs e SET decision_id = outcome->'output'->'data'->>'decision_id'
    FROM effects WHERE effects.root_run = ANY (runs) AND name = 'route' AND level_id = 'route'
        AND e.job_id = effects.job_id;
    UPDATE routing_decisions SET is_erased = true WHERE job_id = ANY (ids)
        OR decision_id = ANY (ARRAY(SELECT decision_id FROM erased_jobs WHERE job_id = ANY (ids)));

    INSERT INTO holds
    SELECT '', 'file/' || file_id || '/' || tenant FROM job_files WHERE job_id = ANY (ids)
    UNION SELECT '', 'workspace/' || history FROM workspace_jobs WHERE job_id = ANY (ids)
    ON CONFLICT DO NOTHING;
    DELETE FROM workspace_jobs WHERE job_id = ANY (ids);

    UPDATE calls SET is_erased = true, request = 'null', reply = NULL, turn = NULL, failure = NULL,
        fingerprint = NULL, ended_at = coalesce(ended_at, now())
    WHERE root_run = ANY (runs) AND NOT is_erased;
    DELETE FROM effects WHERE root_run = ANY (runs);
    DELETE FROM writes WHERE root_run = ANY (runs);
    DELETE FROM chat_requests WHERE job_id = ANY (ids);
    -- The hash stays, so that a repeated request does not start the job again.
    UPDATE starts SET key = erased_key(key), started = true
    WHERE job_id = ANY (ids) AND key NOT LIKE 'erased:%'
        AND NOT EXISTS (
            SELECT FROM starts kept WHERE (kept.tenant, kept.key) = (starts.tenant, erased_key(starts.key)));
    DELETE FROM starts WHERE job_id = ANY (ids) AND key NOT LIKE 'erased:%';
    PERFORM erase_job_labels(roots);
    DELETE FROM jobs WHERE job_id = ANY (ids);
END $$;

-- Deletes what a tenant has besides its jobs, schedules and knowledge.
CREATE FUNCTION delete_tenant(whose text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO holds
    SELECT '', definition->>'bundle_ref' FROM hooks
    WHERE tenant = whose AND definition->>'bundle_ref' IS NOT NULL
    UNION SELECT '', 'file/' || id || '/' || tenant FROM files WHERE tenant = whose
    ON CONFLICT DO NOTHING;
    UPDATE files SET is_given = true WHERE tenant = whose AND NOT is_given;
    DELETE FROM signing_secrets WHERE owner IN (SELECT 'hook:' || name FROM hooks WHERE tenant = whose);
    DELETE FROM hooks WHERE tenant = whose;
    DELETE FROM tokens WHERE tenant = whose;
    DELETE FROM overrides WHERE tenant = whose;
    DELETE FROM override_changes WHERE tenant = whose;
    DELETE FROM starts WHERE tenant = whose;
    DELETE FROM chat_requests WHERE tenant = whose;
    UPDATE routing_decisions SET is_erased = true WHERE tenant = whose;
END $$;

-- The rest keeps work that was in flight from storing anything for a job that has been deleted.
CREATE FUNCTION skip_erased_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM erased_jobs WHERE job_id IN (NEW.job_id, NEW.root_id) AND is_deleted) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER skip_erased BEFORE INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION skip_erased_job();

CREATE FUNCTION refuse_erased_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM erased_jobs WHERE job_id = NEW.job_id AND is_deleted) THEN
        RAISE 'The job has been erased.';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER refuse_erased BEFORE INSERT ON calls FOR EACH ROW EXECUTE FUNCTION refuse_erased_job();
CREATE TRIGGER refuse_erased BEFORE INSERT ON effects
FOR EACH ROW EXECUTE FUNCTION refuse_erased_job();
CREATE TRIGGER refuse_erased BEFORE INSERT ON writes
FOR EACH ROW EXECUTE FUNCTION refuse_erased_job();
CREATE TRIGGER refuse_erased BEFORE INSERT ON workspace_jobs
FOR EACH ROW EXECUTE FUNCTION refuse_erased_job();

-- A late reply is dropped, and its call stays charged at its reservation, as in the totals.
CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE TRIGGER skip_erased BEFORE UPDATE ON calls
FOR EACH ROW WHEN (OLD.is_erased) EXECUTE FUNCTION skip_row();
