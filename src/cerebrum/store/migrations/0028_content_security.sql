-- Row-level security for the tables that hold tenants' data, and have no `tenant` column.
-- A `database` target changes none of them. It reads only the blobs and the workspaces that a row
-- of its tenant refers to.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY
        '{blobs, bundles, workspace_histories, workspace_states, workspace_packs, sessions,
          routing_vectors}'::text[]
    LOOP
        EXECUTE format(
            'ALTER TABLE %1$I ENABLE ROW LEVEL SECURITY;
            CREATE POLICY cerebrum_other_roles ON %1$I USING (current_user <> ''pg_database_owner'')',
            name
        );
        IF starts_with(name, 'workspace_') THEN
            EXECUTE format(
                'CREATE POLICY cerebrum_tenant ON %I FOR SELECT TO pg_database_owner
                USING (history IN (SELECT history FROM workspace_jobs))',
                name
            );
        END IF;
    END LOOP;
END $$;

-- A ref is the hash of its content, and can be anywhere in these rows.
CREATE POLICY cerebrum_tenant ON blobs FOR SELECT TO pg_database_owner USING (ref IN (
    SELECT hash[1] FROM (
        SELECT concat(input, result) FROM jobs
        UNION ALL SELECT concat(data, stage) FROM events
        UNION ALL SELECT a::text FROM approvals a
        UNION ALL SELECT e::text FROM effects e
    ) own (content), regexp_matches(content, '[0-9a-f]{64}', 'g') hash
));
