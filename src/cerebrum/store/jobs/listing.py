"""The query that lists jobs. It returns plain rows, so `cerebrum jobs` need not import pydantic."""

from collections.abc import Mapping
from datetime import datetime
from typing import LiteralString, NamedTuple, TypedDict, Unpack

from psycopg.types.json import Jsonb

from cerebrum.store.database import Database, Row

_RETRIABLE: LiteralString = """
    AND ended_at IS NOT NULL AND parent_id IS NULL
    AND (status <> 'succeeded' OR json_array_length(result->'warnings') > 0)
    AND job_id NOT IN (SELECT job_id FROM experiments)
    AND coalesce(result->'error'->>'code', '') <> 'retry_refused'
    AND NOT EXISTS (SELECT FROM jobs later WHERE later.retry_of = jobs.job_id)"""
_IS_NO_QUESTION: LiteralString = """(scenario_id <> 'brain' OR EXISTS (
    SELECT FROM jobs sub WHERE sub.root_id = jobs.job_id AND sub.parent_id IS NOT NULL))"""

_HAS_TEXT: LiteralString = """(
    strpos(lower({job}.job_id), needle) > 0 OR strpos(lower({job}.session), needle) > 0
    OR EXISTS (SELECT FROM jsonb_each_text({job}.labels)
               WHERE strpos(lower(key || '=' || value), needle) > 0)
    OR EXISTS (SELECT FROM job_files j JOIN files f ON (f.tenant, f.id) = (j.tenant, j.file_id)
               WHERE j.job_id = {job}.job_id AND strpos(lower(f.name), needle) > 0)
    OR job_has_text({job}.input, {job}.result, needle))"""
_SEARCH: LiteralString = f"""EXISTS (
    SELECT FROM lower(%s) needle WHERE {_HAS_TEXT.format(job="jobs")} OR EXISTS (
        SELECT FROM jobs sub WHERE sub.root_id = jobs.job_id AND sub.parent_id IS NOT NULL
            AND {_HAS_TEXT.format(job="sub")}))"""


class PagePosition(NamedTuple):
    """A row's sort key. A page starts after one, so new rows do not shift later pages."""

    at: datetime
    job_id: str
    gate_id: str


class JobListFilters(TypedDict, total=False):
    """Which jobs to list. A filter that is None is left out."""

    job_id: str | None
    status: str | None
    statuses: list[str] | None
    scenario: str | None
    tenant: str | None
    parent_id: str | None
    since: datetime | None
    until: datetime | None
    labels: Mapping[str, str] | None
    """A job must have all of them."""
    search: str | None
    """Text in a sub-job finds its root, unless the query names a job or a parent."""
    session: str | None
    top_level: bool
    without_trials: bool
    without_questions: bool
    """A question is a `brain` job that ran no scenario."""
    retriable: bool
    """Only jobs that ended with work left, and have no retry yet."""
    after: PagePosition | None
    limit: int


async def list_jobs(database: Database, **filters: Unpack[JobListFilters]) -> list[Row]:
    """List jobs, newest first. Each row has the fields of a `JobRow`."""
    if unknown := filters.keys() - JobListFilters.__optional_keys__:
        raise TypeError(f"Unknown filters: {sorted(unknown)}")  # Ignoring one would list too much.
    job_id, parent_id = filters.get("job_id"), filters.get("parent_id")
    labels, after = filters.get("labels"), filters.get("after")
    search = (filters.get("search") or "").strip() or None
    top_level = filters.get("top_level") or bool(search and job_id is None and parent_id is None)
    where, values = where_clause(
        ("job_id = %s", job_id),
        ("status = %s", filters.get("status")),
        ("status = ANY(%s)", filters.get("statuses")),
        (_IS_NO_QUESTION, () if filters.get("without_questions") else None),
        ("scenario_id = %s", filters.get("scenario")),
        ("tenant = %s", filters.get("tenant")),
        ("parent_id = %s", parent_id),
        ("started_at >= %s", filters.get("since")),
        ("started_at < %s", filters.get("until")),
        ("labels @> %s", Jsonb(dict(labels)) if labels else None),
        ("session = %s", filters.get("session")),
        ("parent_id IS NULL", () if top_level else None),
        ("trial_id IS NULL", () if filters.get("without_trials") else None),
        (_SEARCH, search),
        ("(started_at, job_id) < (%s, %s)", after and after[:2]),
    )
    return await database.rows(
        f"""SELECT job_id, status, scenario, tenant, parent_id, micro_usd / 1e6 AS cost_usd,
                   tokens, started_at, ended_at, retry_of, session, turn, started_by,
                   coalesce(labels, '{{}}') AS labels,
                   coalesce(result->'warnings', '[]') AS warnings,
                   (SELECT job_id FROM jobs later WHERE later.retry_of = jobs.job_id)
                       AS retried_by
            FROM jobs WHERE {where} {_RETRIABLE if filters.get("retriable") else ""}
            ORDER BY started_at DESC, job_id DESC LIMIT %s""",
        [*values, filters.get("limit", 50)],
    )


def where_clause(*filters: tuple[LiteralString, object]) -> tuple[LiteralString, list[object]]:
    """Join only the filters that are set, so that each combination's plan can use its index."""
    used = [(test, value) for test, value in filters if value is not None]
    values = [part for _, v in used for part in (v if isinstance(v, tuple) else [v])]
    return " AND ".join(test for test, _ in used) or "true", values
