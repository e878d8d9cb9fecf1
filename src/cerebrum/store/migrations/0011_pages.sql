-- The levels and edges of each scenario in a root job's plan, by scenario id.
ALTER TABLE jobs ADD COLUMN outlines json;

-- Browsers that are signed in, and the one-time links that sign one in. Each stands for a token.
CREATE TABLE sessions (
    digest     bytea PRIMARY KEY,
    token_id   text NOT NULL REFERENCES tokens ON DELETE CASCADE,
    is_link    boolean NOT NULL,
    expires_at timestamptz NOT NULL
);
