-- The models that a root job could choose from, so that a recording of it needs no catalog.
ALTER TABLE jobs ADD COLUMN lineup json;
