-- Row-level security for `database` targets, which run as the built-in role pg_database_owner.
-- A database's owner can use that role without CREATEROLE, and every server has it, so a dump
-- restores anywhere. The policies are not FORCEd, so Cerebrum's own queries and pg_dump skip them.

-- The tenant is in a temporary table, because any statement can change a setting.
CREATE FUNCTION cerebrum_tenant() RETURNS text
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_temp.cerebrum_session') IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT tenant FROM pg_temp.cerebrum_session);
END $$;

-- Call this for each new table that has a `tenant` or a `job_id` column.
CREATE FUNCTION cerebrum_isolate(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    condition text := 'tenant::text = (SELECT cerebrum_tenant())';
BEGIN
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = target AND attname = 'tenant') THEN
        condition := format(
            'EXISTS (SELECT FROM jobs j WHERE j.job_id = %s.job_id::text AND %s)', target, condition
        );
    END IF;
    EXECUTE format(
        'ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY;
        CREATE POLICY cerebrum_tenant ON %1$s TO pg_database_owner USING (%2$s);
        CREATE POLICY cerebrum_other_roles ON %1$s USING (current_user <> ''pg_database_owner'')',
        target, condition
    );
END $$;

SELECT cerebrum_isolate(name) FROM unnest(ARRAY[
    'jobs', 'events', 'approvals', 'calls', 'effects', 'workspace_jobs', 'slack_messages', 'starts',
    'tokens', 'overrides', 'override_changes', 'knowledge_entries', 'routing_decisions'
]::regclass[]) name;

-- Lets the role use what the database's owner owns, including a team's own objects. The owner is
-- the role's only member, so nobody gains a right. TRUNCATE ignores policies, so it is withheld.
CREATE FUNCTION cerebrum_grant_rights() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    role CONSTANT name := 'pg_database_owner';
    missing text;
BEGIN
    FOR missing IN
        WITH schemas AS (
            SELECT * FROM pg_namespace WHERE nspname = current_schema()
                OR nspname !~ '^(pg_|cerebrum_eval_|information_schema$)'
        )
        SELECT format('TEMP ON DATABASE %I', current_database())
        WHERE NOT has_database_privilege(role, current_database(), 'TEMP')
        UNION ALL
        SELECT format('USAGE ON SCHEMA %I', nspname) FROM schemas
        WHERE pg_has_role(nspowner, 'USAGE') AND NOT has_schema_privilege(role, oid, 'USAGE')
        UNION ALL
        SELECT CASE
            WHEN relkind = 'S' THEN 'ALL ON SEQUENCE '
            WHEN relrowsecurity THEN 'SELECT, INSERT, UPDATE, DELETE ON '
            ELSE 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON ' END || oid::regclass
        FROM pg_class
        WHERE relnamespace IN (SELECT oid FROM schemas WHERE has_schema_privilege(oid, 'USAGE'))
            AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND pg_has_role(relowner, 'USAGE')
            AND NOT has_table_privilege(role, oid, 'UPDATE')
        UNION ALL
        SELECT 'EXECUTE ON ROUTINE ' || oid::regprocedure FROM pg_proc
        WHERE pronamespace IN (SELECT oid FROM schemas WHERE has_schema_privilege(oid, 'USAGE'))
            AND pg_has_role(proowner, 'USAGE') AND NOT has_function_privilege(role, oid, 'EXECUTE')
    LOOP
        -- Two GRANTs on one object at the same time would fail.
        PERFORM pg_advisory_xact_lock(hashtext('cerebrum_grant_rights'));
        EXECUTE format('GRANT %s TO %I', missing, role);
    END LOOP;
END $$;
