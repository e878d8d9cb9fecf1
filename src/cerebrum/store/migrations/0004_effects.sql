-- Set when a reply calls tools. In a later turn's row, `request` holds only the latest exchange.
ALTER TABLE calls ADD COLUMN turn json;

-- What steps did or read outside their job, such as a tool's call. A row is written beforehand,
-- so one with no outcome and no live lease may or may not have happened.
CREATE TABLE effects (
    root_run    text NOT NULL,
    path        text COLLATE "C" NOT NULL,
    job_id      text NOT NULL,
    level_id    text,
    name        text NOT NULL,
    request     json NOT NULL,
    holder      uuid NOT NULL,
    lease_until timestamptz NOT NULL,
    outcome     json,
    started_at  timestamptz NOT NULL DEFAULT now(),
    ended_at    timestamptz,
    PRIMARY KEY (root_run, path)
);
