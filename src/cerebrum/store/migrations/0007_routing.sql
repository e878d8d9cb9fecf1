-- The learner writes all of these but routing_trainings, which is a queue.

CREATE TABLE routing_decisions (
    decision_id text PRIMARY KEY,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    tenant text NOT NULL,
    text text NOT NULL,
    capability text,
    step integer NOT NULL,
    score double precision NOT NULL,
    at timestamptz NOT NULL,
    embedder text,
    vector text  -- only until Qdrant has it
);
CREATE INDEX routing_decisions_unindexed ON routing_decisions (seq) WHERE vector IS NOT NULL;

CREATE TABLE routing_rewards (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    decision_id text NOT NULL,
    capability text,
    score double precision NOT NULL,
    at timestamptz NOT NULL,
    UNIQUE (decision_id, at)
);

CREATE TABLE routing_vectors (
    key text PRIMARY KEY,  -- a hash of the embedder and the text
    vector bytea NOT NULL
);

CREATE TABLE routing_registries (
    path text PRIMARY KEY,
    content bytea NOT NULL  -- the last that was good
);

CREATE TABLE routing_trainings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    examples text NOT NULL,
    skip_rewards boolean NOT NULL,
    progress text,
    seen_at timestamptz NOT NULL DEFAULT now(),
    result jsonb,
    error jsonb
);

CREATE TABLE routing_checkpoints (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    replaced integer REFERENCES routing_checkpoints,
    embedder text NOT NULL,
    capabilities jsonb NOT NULL,
    fingerprints jsonb NOT NULL,
    matrix bytea NOT NULL,
    threshold double precision NOT NULL,
    examples text NOT NULL,
    last_reward bigint NOT NULL,
    report jsonb NOT NULL
);

CREATE TABLE routing_live (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    checkpoint integer REFERENCES routing_checkpoints
);
INSERT INTO routing_live DEFAULT VALUES;
