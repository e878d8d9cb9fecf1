-- Running totals of the call journal. A call counts on the UTC day on which it was sent, under its
-- top-level job. Deleting a call or a job leaves the totals as they are.

-- A call only appends here, so that no two calls wait for one row. Workers fold it into the totals.
CREATE TABLE spend_changes (
    tenant              text NOT NULL,
    day                 date NOT NULL,
    scenario_id         text NOT NULL,
    model               text NOT NULL,
    micro_usd           bigint NOT NULL,
    estimated_micro_usd bigint NOT NULL,
    tokens              bigint NOT NULL,
    calls               bigint NOT NULL,
    labels              jsonb
);

CREATE TABLE spend_totals (LIKE spend_changes, PRIMARY KEY (tenant, day, scenario_id, model));
ALTER TABLE spend_totals DROP COLUMN labels;
CREATE INDEX spend_totals_by_day ON spend_totals (day);

-- Apart from the others, because a label may have a value for each job.
CREATE TABLE label_spend_totals (
    key                 text NOT NULL,
    tenant              text NOT NULL,
    value               text NOT NULL,
    day                 date NOT NULL,
    micro_usd           bigint NOT NULL,
    estimated_micro_usd bigint NOT NULL,
    tokens              bigint NOT NULL,
    calls               bigint NOT NULL,
    PRIMARY KEY (key, tenant, value, day)
);

-- The exact totals at any moment. These are functions because a view would bypass row security.
CREATE FUNCTION current_spend() RETURNS SETOF spend_totals LANGUAGE sql STABLE AS $$
    SELECT * FROM spend_totals
    UNION ALL
    SELECT tenant, day, scenario_id, model, micro_usd, estimated_micro_usd, tokens, calls
    FROM spend_changes
$$;

CREATE FUNCTION current_label_spend() RETURNS SETOF label_spend_totals LANGUAGE sql STABLE AS $$
    SELECT * FROM label_spend_totals
    UNION ALL
    SELECT key, tenant, value, day, micro_usd, estimated_micro_usd, tokens, calls
    FROM spend_changes, jsonb_each_text(labels)
$$;

-- What a row of the journal adds to the totals, or with a sign of -1 what it had added.
CREATE FUNCTION spend_of(call calls, sign integer) RETURNS SETOF spend_changes
LANGUAGE sql STABLE AS $$
    SELECT root.tenant, (call.sent_at AT TIME ZONE 'UTC')::date, root.scenario_id, call.model,
        sign * call.micro_usd, CASE WHEN call.usage IS NULL THEN sign * call.micro_usd ELSE 0 END,
        sign * call.tokens, sign::bigint, root.labels
    FROM jobs JOIN jobs root ON root.job_id = jobs.root_id
    WHERE jobs.job_id = call.job_id AND call.tokens > 0
$$;

CREATE FUNCTION count_spend() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO spend_changes SELECT * FROM spend_of(NEW, 1);
    ELSE
        INSERT INTO spend_changes
        SELECT * FROM spend_of(OLD, -1) UNION ALL SELECT * FROM spend_of(NEW, 1);
    END IF;
    RETURN NULL;
END $$;

-- These lock the journal until the migration commits, so no call is missed or counted twice.
CREATE TRIGGER count_new_spend AFTER INSERT ON calls
FOR EACH ROW WHEN (NEW.tokens > 0) EXECUTE FUNCTION count_spend();
CREATE TRIGGER count_changed_spend AFTER UPDATE OF micro_usd, tokens, usage, sent_at ON calls
FOR EACH ROW EXECUTE FUNCTION count_spend();

CREATE FUNCTION fold_spend() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('cerebrum_fold_spend'));
    WITH changes AS (DELETE FROM spend_changes RETURNING *),
    by_label AS (
        INSERT INTO label_spend_totals AS total
        SELECT key, tenant, value, day,
            sum(micro_usd), sum(estimated_micro_usd), sum(tokens), sum(calls)
        FROM changes, jsonb_each_text(labels) GROUP BY 1, 2, 3, 4
        ON CONFLICT (key, tenant, value, day) DO UPDATE SET
            micro_usd = total.micro_usd + excluded.micro_usd,
            estimated_micro_usd = total.estimated_micro_usd + excluded.estimated_micro_usd,
            tokens = total.tokens + excluded.tokens,
            calls = total.calls + excluded.calls
    )
    INSERT INTO spend_totals AS total
    SELECT tenant, day, scenario_id, model,
        sum(micro_usd), sum(estimated_micro_usd), sum(tokens), sum(calls)
    FROM changes GROUP BY 1, 2, 3, 4
    ON CONFLICT (tenant, day, scenario_id, model) DO UPDATE SET
        micro_usd = total.micro_usd + excluded.micro_usd,
        estimated_micro_usd = total.estimated_micro_usd + excluded.estimated_micro_usd,
        tokens = total.tokens + excluded.tokens,
        calls = total.calls + excluded.calls;
END $$;

-- Removes these jobs' labels. A label that no other job of the tenant has also leaves the totals,
-- and its amounts then count as unlabelled. Call this only after the jobs' calls have ended.
CREATE FUNCTION erase_job_labels(job_ids text[]) RETURNS void LANGUAGE plpgsql
-- The planner would expect an early match, and read every job for each label that has none.
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    held record;
BEGIN
    -- Its lock also makes two erasures take turns, so that the second sees the first's work.
    PERFORM fold_spend();
    FOR held IN
        WITH cleared AS (
            UPDATE jobs SET labels = NULL WHERE job_id = ANY (job_ids) AND labels IS NOT NULL
        )
        SELECT DISTINCT tenant, key, value FROM jobs, jsonb_each_text(labels)
        WHERE job_id = ANY (job_ids)
    LOOP
        DELETE FROM label_spend_totals
        WHERE (key, tenant, value) = (held.key, held.tenant, held.value) AND NOT EXISTS (
            SELECT FROM (
                SELECT tenant FROM jobs
                WHERE labels @> jsonb_build_object(held.key, held.value) OFFSET 0
            ) others WHERE others.tenant = held.tenant
        );
    END LOOP;
END $$;

INSERT INTO spend_changes
SELECT tenant, day, scenario_id, spend.model, sum(spend.micro_usd), sum(estimated_micro_usd),
    sum(spend.tokens), sum(spend.calls), labels
FROM calls call, spend_of(call, 1) spend GROUP BY tenant, day, scenario_id, spend.model, labels;
SELECT fold_spend();

-- Like `cerebrum_isolate`, for a table that a `database` target may read but never change.
CREATE FUNCTION cerebrum_isolate_read_only(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cerebrum_isolate(target);
    EXECUTE format(
        'CREATE POLICY cerebrum_no_insert ON %1$s AS RESTRICTIVE FOR INSERT WITH CHECK (%2$s);
        CREATE POLICY cerebrum_no_update ON %1$s AS RESTRICTIVE FOR UPDATE USING (%2$s);
        CREATE POLICY cerebrum_no_delete ON %1$s AS RESTRICTIVE FOR DELETE USING (%2$s)',
        target, 'current_user <> ''pg_database_owner'''
    );
END $$;

SELECT cerebrum_isolate_read_only(name)
FROM unnest(ARRAY['spend_changes', 'spend_totals', 'label_spend_totals']::regclass[]) name;
