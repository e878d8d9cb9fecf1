"""Jobs in Postgres: their records, queries, lineage, costs and idempotency keys."""
