-- Postgres is the record of all knowledge, vectors included. Qdrant is an index of it.

-- One row for each folder that has been ingested.
CREATE TABLE knowledge_folders (
    folder      text COLLATE "C" PRIMARY KEY,
    -- False for one that only CEREBRUM_KNOWLEDGE_DIR brought in.
    by_command  boolean NOT NULL,
    ingested_at timestamptz,
    -- When the refresher last compared it with the disk, and why that failed if it did.
    checked_at  timestamptz,
    failure     json
);

CREATE TABLE knowledge_files (
    path     text COLLATE "C" PRIMARY KEY,
    digest   text NOT NULL,
    -- Set for standing guidance.
    audience json
);
CREATE INDEX knowledge_standing ON knowledge_files (path) WHERE audience IS NOT NULL;

-- A chunk of a hub file, or a tenant's rule or fact.
CREATE TABLE knowledge_entries (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    collection text NOT NULL,
    path       text COLLATE "C" REFERENCES knowledge_files ON DELETE CASCADE,
    tenant     text,
    text       text NOT NULL,
    -- Its id in Qdrant, which changes whenever its vector does.
    point      uuid NOT NULL DEFAULT gen_random_uuid(),
    embedder   text,
    vector     bytea,
    added_at   timestamptz NOT NULL DEFAULT now(),
    CHECK ((collection = 'hub') = (path IS NOT NULL) AND (path IS NULL) = (tenant IS NOT NULL))
);
CREATE INDEX knowledge_of_tenant ON knowledge_entries (collection, tenant);
CREATE INDEX knowledge_of_file ON knowledge_entries (path);
CREATE INDEX knowledge_by_text ON knowledge_entries USING hash (text);
CREATE UNIQUE INDEX knowledge_note_once ON knowledge_entries (collection, tenant, md5(text))
    WHERE tenant IS NOT NULL;

-- Rises with every write, so that one cheap read tells a searcher whether its index is current.
CREATE TABLE knowledge_revision (revision bigint NOT NULL);
INSERT INTO knowledge_revision VALUES (0);

CREATE FUNCTION revise_knowledge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE knowledge_revision SET revision = revision + 1;
    RETURN NULL;
END $$;

-- BEFORE, so that this row's lock also puts writers in single file.
CREATE TRIGGER revise BEFORE INSERT OR UPDATE OR DELETE ON knowledge_entries
    FOR EACH STATEMENT EXECUTE FUNCTION revise_knowledge();
CREATE TRIGGER revise BEFORE INSERT OR UPDATE OR DELETE ON knowledge_files
    FOR EACH STATEMENT EXECUTE FUNCTION revise_knowledge();

-- A file and its chunks change together, so an interrupted ingest leaves only whole files.
CREATE FUNCTION replace_files(files json, paths text[], texts text[], vectors bytea[], stamp text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM knowledge_files
    WHERE path = ANY (ARRAY(SELECT file->>'path' FROM json_array_elements(files) file));
    INSERT INTO knowledge_files
    SELECT * FROM json_to_recordset(files) AS f (path text, digest text, audience json);
    INSERT INTO knowledge_entries (collection, path, text, vector, embedder)
    SELECT 'hub', *, stamp FROM unnest(paths, texts, vectors);
END $$;

-- The collections that hold something for a tenant's jobs, and how the followed folder fares.
CREATE FUNCTION knowledge_stock(owner text, followed text) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    known knowledge_folders;
BEGIN
    SELECT * INTO known FROM knowledge_folders WHERE folder = followed;
    RETURN json_build_object(
        'collections', ARRAY(
            SELECT 'hub' WHERE EXISTS (SELECT FROM knowledge_entries WHERE collection = 'hub')
            UNION ALL
            SELECT name FROM unnest(ARRAY['rules', 'facts']) name
            WHERE EXISTS (SELECT FROM knowledge_entries WHERE collection = name AND tenant = owner)
        ),
        'followed', followed,
        'checked_s_ago', extract(epoch FROM now() - known.checked_at),
        'failure', known.failure
    );
END $$;
