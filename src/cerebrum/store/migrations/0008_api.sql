CREATE TABLE tokens (
    token_id   text PRIMARY KEY,
    -- SHA-256 of 256 random bits, which no slower hash would make harder to guess.
    digest     bytea NOT NULL UNIQUE,
    tenant     text NOT NULL,
    roles      text[] NOT NULL,
    owner      text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz
);

-- A request that may be repeated, and the one job that it stands for.
CREATE TABLE starts (
    tenant      text NOT NULL,
    key         text NOT NULL,
    fingerprint text NOT NULL,
    job_id      text NOT NULL,
    started     boolean NOT NULL DEFAULT false,
    claimed_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, key)
);

CREATE INDEX jobs_of_tenant ON jobs (tenant, started_at DESC, job_id DESC);
CREATE INDEX jobs_by_status ON jobs (tenant, status, started_at DESC, job_id DESC);
CREATE INDEX jobs_by_scenario ON jobs (tenant, scenario_id, started_at DESC, job_id DESC);
CREATE INDEX jobs_by_parent ON jobs (parent_id) WHERE parent_id IS NOT NULL;
