from cerebrum.store.database import Database
from cerebrum.store.redis.connection import connect_redis
from cerebrum.store.redis.relay import EventRelay
from cerebrum.store.scratch_schema import scratch_database


async def test_a_pass_does_not_read_the_jobs_that_are_already_relayed(engine):
    url = engine.stack.database_url
    async with (
        Database(url, retry_forever=False) as real,
        scratch_database(real) as scratch,
        Database(url, retry_forever=False, schema=scratch.schema) as database,
        connect_redis(engine.stack.redis_url) as redis,
    ):
        await scratch.rows(
            """INSERT INTO jobs (job_id, root_id, root_run, path, tenant, scenario_id, scenario)
               SELECT n, n, n, '', repeat('t', 1000), 's', '{}' FROM generate_series(1, 3000) n"""
        )
        await scratch.rows("ANALYZE jobs")

        await EventRelay(database, redis).catch_up()

        await database.rows("SELECT pg_stat_force_next_flush()")
        scans = await database.row(
            "SELECT seq_tup_read, idx_scan FROM pg_stat_user_tables WHERE relid = 'jobs'::regclass"
        )
    assert scans["seq_tup_read"] == 0
    assert scans["idx_scan"] > 0
