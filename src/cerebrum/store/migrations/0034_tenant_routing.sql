-- A checkpoint is a shared model and a model for each tenant. It stores only what it changed.
ALTER TABLE routing_checkpoints
    -- The checkpoint that holds the shared model: null for this one, and 0 if there is none.
    ADD COLUMN shared_from integer,
    -- Raised when an erasure changes the row, so that inference reads it again.
    ADD COLUMN revision integer NOT NULL DEFAULT 0,
    -- The last of the operator's rewards that its shared model has.
    ADD COLUMN last_shared_reward bigint NOT NULL DEFAULT 0;

CREATE TABLE routing_tenant_models (
    tenant       text NOT NULL,
    checkpoint   integer NOT NULL REFERENCES routing_checkpoints,
    revision     integer NOT NULL DEFAULT 0,
    embedder     text NOT NULL,
    capabilities jsonb NOT NULL,
    fingerprints jsonb NOT NULL,
    -- Empty from an erasure until it is fitted again.
    matrix       bytea NOT NULL,
    threshold    double precision NOT NULL,
    -- Only the tenant's own. The matrix was also fitted to the shared ones.
    examples     text NOT NULL,
    last_reward  bigint NOT NULL,
    PRIMARY KEY (tenant, checkpoint)
);

CREATE TABLE routing_tenants (
    tenant          text PRIMARY KEY,
    -- The checkpoint that holds its live model.
    checkpoint      integer,
    rewards         bigint NOT NULL DEFAULT 0,
    -- How many rewards it had when it was last trained, whatever came of that.
    trained_rewards bigint NOT NULL DEFAULT 0,
    -- When an automatic training begins. Each further reward postpones it, up to `due_by`.
    due_at          timestamptz,
    due_by          timestamptz
);
CREATE INDEX routing_tenants_due ON routing_tenants (due_at) WHERE due_at IS NOT NULL;

-- The tenant of an automatic training, until it ends.
ALTER TABLE routing_trainings ADD COLUMN tenant text;
CREATE INDEX routing_trainings_open ON routing_trainings (id) WHERE result IS NULL AND error IS NULL;

ALTER TABLE routing_rewards
    ADD COLUMN is_automatic boolean NOT NULL DEFAULT false,
    -- Whether a shared model may hold it: the operator's, and what version 0.1.0 learned.
    ADD COLUMN is_shared boolean NOT NULL DEFAULT false;
UPDATE routing_rewards SET is_shared = true
WHERE seq <= (SELECT max(last_reward) FROM routing_checkpoints)
    OR decision_id IN (SELECT decision_id FROM routing_decisions WHERE tenant = 'default');
CREATE UNIQUE INDEX routing_rewards_one_outcome ON routing_rewards (decision_id) WHERE is_automatic;

SELECT cerebrum_isolate_read_only(name) FROM unnest(
    ARRAY['routing_tenant_models', 'routing_tenants', 'routing_trainings']::regclass[]
) name;
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{routing_checkpoints, routing_live, routing_rewards}'::text[] LOOP
        EXECUTE format(
            'ALTER TABLE %1$I ENABLE ROW LEVEL SECURITY;
            CREATE POLICY cerebrum_other_roles ON %1$I USING (current_user <> ''pg_database_owner'')',
            name
        );
    END LOOP;
END $$;

-- Stores a reward once, and schedules a training when the tenant has enough new ones: three, and a
-- tenth more than last time, so that the work of training stays in proportion to the rewards.
-- A shared one waits for `cerebrum learn`.
CREATE FUNCTION add_routing_reward(
    owner text, decision text, choice text, given double precision, given_at timestamptz,
    automatic boolean, shared boolean DEFAULT false
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The lock makes a tenant's rewards commit in the order of `seq`, so a training misses none.
    INSERT INTO routing_tenants (tenant) VALUES (owner)
    ON CONFLICT (tenant) DO UPDATE SET tenant = excluded.tenant;
    INSERT INTO routing_rewards (decision_id, capability, score, at, is_automatic, is_shared)
    VALUES (decision, choice, given, given_at, automatic, shared) ON CONFLICT DO NOTHING;
    IF NOT FOUND OR shared THEN
        RETURN;
    END IF;
    UPDATE routing_tenants SET rewards = rewards + 1 WHERE tenant = owner;
    UPDATE routing_tenants SET
        due_at = least(now() + interval '20 seconds', due_by),
        due_by = coalesce(due_by, now() + interval '10 minutes')
    WHERE tenant = owner AND rewards - trained_rewards >= greatest(3, trained_rewards / 10);
END $$;

-- The routing decision that a `brain` job followed, as {decision_id, capability}.
CREATE FUNCTION job_routing_decision(job text) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT outcome->'output'->'data' FROM effects
    WHERE root_run = (SELECT root_run FROM jobs WHERE job_id = job AND scenario_id = 'brain'
            AND parent_id IS NULL)
        AND job_id = job AND name = 'route' AND level_id = 'route'
        AND outcome->'output'->'data'->>'decision_id' IS NOT NULL
    LIMIT 1
$$;

-- Rewards a `brain` job's decision, in the transaction that ends the job. A person's decision at
-- the step's own gate outranks its validator. An error or a timeout says nothing about routing.
CREATE FUNCTION reward_routing_outcome() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    decision json := job_routing_decision(NEW.job_id);
    levels text[] := ARRAY[decision->>'capability', decision->>'capability' || '(step)'];
    score double precision;
BEGIN
    IF decision->>'capability' IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT min(CASE status WHEN 'approved' THEN 0.9 ELSE 0.1 END) INTO score FROM approvals
    WHERE job_id = NEW.job_id AND level_id = ANY (levels)
        -- A sub-job's gates are listed here too, with its path in their ids.
        AND starts_with(gate_id, level_id) AND strpos(substr(gate_id, length(level_id) + 1), '/') = 0
        AND (kind, status) IN (('tool', 'approved'), ('tool', 'rejected'), ('question', 'rejected'));
    IF score IS NULL THEN
        SELECT min(CASE data->>'status' WHEN 'pass' THEN 0.7 ELSE 0.3 END) INTO score FROM events
        WHERE job_id = NEW.job_id AND type = 'verifier_finished' AND level_id = ANY (levels)
            AND data->>'status' IN ('pass', 'fail');
    END IF;
    IF score IS NOT NULL THEN
        PERFORM add_routing_reward(
            NEW.tenant, decision->>'decision_id', decision->>'capability', score, now(), true
        );
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER reward_routing_outcome AFTER UPDATE OF ended_run ON jobs FOR EACH ROW
WHEN (NEW.scenario_id = 'brain' AND NEW.parent_id IS NULL AND NEW.ended_run IS NOT NULL)
EXECUTE FUNCTION reward_routing_outcome();
