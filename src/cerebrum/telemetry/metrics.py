"""Prometheus metrics. No label holds a job's id or anything else that grows without bound."""

from __future__ import annotations

from prometheus_client import Counter, Gauge, Histogram

from cerebrum.store.database import Database

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1_000)

STEPS = Histogram(
    "cerebrum_step_seconds", "Steps run, by how they ended.", ("step", "outcome"), buckets=_SECONDS
)
STEPS_RUNNING = Gauge("cerebrum_steps_running", "Steps in flight on this worker.")
JOBS_ENDED = Counter("cerebrum_jobs_ended", "Jobs and sub-jobs that ended here.", ("status",))
CALLS = Histogram(
    "cerebrum_model_call_seconds", "Calls to models.", ("model", "outcome"), buckets=_SECONDS
)
TOKENS = Counter("cerebrum_model_tokens", "Tokens that providers reported.", ("model", "kind"))
SPEND = Counter("cerebrum_model_cost_usd", "What those tokens cost.", ("model",))
SLACK_SENDS = Counter("cerebrum_slack_sends", "Gates' messages sent to Slack.", ("outcome",))
UNFINISHED = Gauge("cerebrum_jobs", "Unfinished jobs and sub-jobs, on all workers.", ("status",))
GATES = Gauge("cerebrum_open_gates", "Open gates, by kind.", ("kind",))
GATE_AGE = Gauge("cerebrum_oldest_gate_seconds", "The longest wait at an open gate.", ("kind",))


async def take_stock(database: Database) -> None:
    """Set the gauges that describe the whole deployment. They are left out if Postgres is away."""
    for gauge in (UNFINISHED, GATES, GATE_AGE):
        gauge.clear()
    jobs = await database.rows(
        "SELECT status, count(*) FROM jobs WHERE ended_at IS NULL GROUP BY 1"
    )
    gates = await database.rows(
        """SELECT kind, count(*), extract(epoch FROM now() - min(opened_at)) AS age
           FROM approvals WHERE status = 'open' GROUP BY 1"""
    )
    counts = {"running": 0, "waiting": 0} | {row["status"]: row["count"] for row in jobs}
    for status, count in counts.items():
        UNFINISHED.labels(status).set(count)
    for row in gates:
        GATES.labels(row["kind"]).set(row["count"])
        GATE_AGE.labels(row["kind"]).set(row["age"])
