"""What a piece of work has cost, over a job and the jobs that it retries."""

from cerebrum.payloads.budget import Amount
from cerebrum.store.database import Database


async def cost_with_retried_jobs(database: Database, root_id: str) -> Amount:
    (row,) = await database.rows(
        """WITH RECURSIVE chain AS (
               SELECT root_run, retry_of FROM jobs WHERE job_id = %s
               UNION SELECT jobs.root_run, jobs.retry_of
                     FROM jobs JOIN chain ON jobs.job_id = chain.retry_of)
           SELECT coalesce(sum(micro_usd), 0) AS micro_usd, coalesce(sum(tokens), 0) AS tokens
           FROM calls JOIN chain USING (root_run)""",
        [root_id],
    )
    return Amount.model_validate(row)
