-- The files that jobs are given. Content is stored once, by SHA-256.
CREATE TABLE file_contents (
    sha256  text PRIMARY KEY,
    content bytea NOT NULL
);
-- Uncompressed, so that a piece can be read without all that comes before it.
ALTER TABLE file_contents ALTER content SET STORAGE EXTERNAL;

CREATE TABLE files (
    tenant     text NOT NULL,
    id         text NOT NULL,
    name       text NOT NULL,
    media_type text NOT NULL,
    bytes      bigint NOT NULL,
    sha256     text NOT NULL REFERENCES file_contents,
    added_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id)
);
CREATE INDEX files_by_content ON files (sha256);
CREATE INDEX files_by_name ON files (name);

-- The files of each top-level job, which its sub-jobs share.
CREATE TABLE job_files (
    job_id   text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    position integer NOT NULL,
    tenant   text NOT NULL,
    file_id  text NOT NULL,
    PRIMARY KEY (job_id, position),
    FOREIGN KEY (tenant, file_id) REFERENCES files
);
CREATE INDEX job_files_by_file ON job_files (file_id, job_id);

SELECT cerebrum_isolate('files'), cerebrum_isolate('job_files');

-- Tenants share content, so a `database` target only reads it, through a file that it can see.
ALTER TABLE file_contents ENABLE ROW LEVEL SECURITY;
CREATE POLICY cerebrum_tenant ON file_contents FOR SELECT TO pg_database_owner
    USING (EXISTS (SELECT FROM files f WHERE f.sha256 = file_contents.sha256));
CREATE POLICY cerebrum_other_roles ON file_contents USING (current_user <> 'pg_database_owner');
