-- An override is kept as its author wrote it, so that a message can name a line.
CREATE TABLE overrides (
    tenant      text NOT NULL,
    scenario_id text NOT NULL,
    source      text NOT NULL,
    set_by      text NOT NULL,
    set_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant, scenario_id)
);

CREATE TABLE override_changes (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant      text NOT NULL,
    scenario_id text NOT NULL,
    changed_by  text NOT NULL,
    changed_at  timestamptz NOT NULL,
    before      text,
    after       text
);
CREATE INDEX override_changes_of ON override_changes (tenant, scenario_id);

-- Sets an override, or with NULL removes it, and audits that. Returns whether anything changed.
CREATE FUNCTION change_override(whose text, scenario text, wanted text, author text)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    previous text;
    moment timestamptz;
BEGIN
    -- Writers take turns, so that each change's `before` is the last one's `after`. Readers go on.
    LOCK TABLE overrides IN SHARE ROW EXCLUSIVE MODE;
    SELECT source INTO previous FROM overrides WHERE tenant = whose AND scenario_id = scenario;
    IF previous IS NOT DISTINCT FROM wanted THEN
        RETURN false;
    END IF;
    moment := clock_timestamp();
    DELETE FROM overrides WHERE tenant = whose AND scenario_id = scenario;
    INSERT INTO overrides SELECT whose, scenario, wanted, author, moment WHERE wanted IS NOT NULL;
    INSERT INTO override_changes (tenant, scenario_id, changed_by, changed_at, before, after)
    VALUES (whose, scenario, author, moment, previous, wanted);
    RETURN true;
END $$;
