-- A job has at most one retry, so that two retries can never repeat each other's effects.
ALTER TABLE jobs ADD COLUMN retry_of text;
CREATE UNIQUE INDEX jobs_retry_of ON jobs (retry_of) WHERE retry_of IS NOT NULL;

-- The Temporal run that is being cancelled. No new call is sent for it.
ALTER TABLE jobs ADD COLUMN cancelled_run text;

-- `fingerprint` is a hash of the whole request, and null in rows that version 0.1.0 wrote.
-- A `reused` row is a copy of another job's. It cost this job nothing.
ALTER TABLE calls ADD COLUMN fingerprint text, ADD COLUMN reused boolean NOT NULL DEFAULT false;
ALTER TABLE effects ADD COLUMN fingerprint text, ADD COLUMN reused boolean NOT NULL DEFAULT false,
    -- Whether doing it twice is harmless.
    ADD COLUMN repeatable boolean,
    -- The path of the step that a reused row has answered. It answers no other.
    ADD COLUMN taken_by text;
CREATE INDEX effects_reused ON effects (root_run, fingerprint) WHERE reused;
