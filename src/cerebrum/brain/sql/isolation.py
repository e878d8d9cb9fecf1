"""Tenant isolation for SQL on Cerebrum's own database: row policies, and views where none apply."""

from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import abc, generators, pq, sql
from psycopg.adapt import PyFormat, Transformer

from cerebrum.brain.sql.lexer import identifiers, redirect_to_views
from cerebrum.store.database import Row

SqlConnection = psycopg.AsyncConnection[Row]

HAS_POLICY = """(relrowsecurity AND EXISTS (
    SELECT FROM pg_policy WHERE polrelid = c.oid AND polname = 'cerebrum_tenant'))"""
_UNCOVERED = f"""
    SELECT nspname, relname, relkind IN ('r', 'p') AS is_table,
        EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'tenant') AS by_tenant
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE n.oid = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('cerebrum_migrations'))
        AND relkind IN ('r', 'p', 'v', 'm') AND NOT (%s AND {HAS_POLICY})
        AND c.oid IN (SELECT attrelid FROM pg_attribute WHERE attname IN ('tenant', 'job_id'))"""
_SESSION_TABLE = """
    CREATE TEMP TABLE cerebrum_session ON COMMIT DROP AS SELECT {tenant}::text AS tenant;
    GRANT SELECT ON pg_temp.cerebrum_session TO pg_database_owner;"""
# Without the barrier a statement's conditions can run on others' rows, and errors quote them.
# The views and the runner name the session's table, so that any commit drops them along with it.
_VIEW = """CREATE TEMP VIEW {name} WITH (security_barrier) AS SELECT * FROM {schema}.{name}
    WHERE {condition} AND 'pg_temp.cerebrum_session'::regclass IS NOT NULL {check};
    GRANT SELECT, INSERT, UPDATE, DELETE ON pg_temp.{name} TO PUBLIC;"""
# After a plain SET ROLE a statement could switch back. Postgres forbids that in such a function.
# The search path is fixed first, as its "$user" would otherwise come to mean the role.
# The planner overestimates a policy's cost, and would spend a second on JIT compilation.
_DEFINE_RUNNER = """
    SELECT set_config('search_path', string_agg(quote_ident(name), ','), true)
    FROM unnest(current_schemas(false)) name;
    CREATE FUNCTION pg_temp.cerebrum_run(
        {types}pg_temp.cerebrum_session, OUT records text[], OUT total bigint)
    SECURITY DEFINER SET jit = off LANGUAGE plpgsql AS {body};
    ALTER FUNCTION pg_temp.cerebrum_run OWNER TO pg_database_owner"""
_FETCH = """DECLARE item record; BEGIN
    total := 0;
    FOR item IN EXECUTE {statement} LOOP
        total := total + 1;
        IF total <= {limit} THEN records[total] := item::text; END IF;
        EXIT WHEN total = {limit} AND {read_only};
    END LOOP;
    SET CONSTRAINTS ALL IMMEDIATE; END"""
_EXECUTE = """BEGIN
    EXECUTE {statement}; GET DIAGNOSTICS total = ROW_COUNT; SET CONSTRAINTS ALL IMMEDIATE; END"""
_QUERIES = ("select", "table", "with")
_COUNTED_COMMANDS = (*_QUERIES, "insert", "update", "delete", "merge")


@dataclass
class SqlStatement:
    text: str
    """With numbered placeholders."""
    values: list[Any]
    tenant: str
    read_only: bool
    max_rows: int
    timeout_s: float
    schema: str | None = None
    """Replaces the search path."""


async def create_views(connection: SqlConnection, statement: SqlStatement, policies: bool) -> str:
    """Shadow each relation that no policy covers with a temporary view of the tenant's rows.

    Return the SQL to run. A database that is not Cerebrum's gets no views.
    """
    relations = await (await connection.execute(_UNCOVERED, [policies])).fetchall()
    by_tenant = sql.SQL("tenant = {}").format(statement.tenant)
    if not (relations or policies):
        return statement.text
    views: list[sql.Composable] = [sql.SQL(_SESSION_TABLE).format(tenant=statement.tenant)]
    for relation in relations:
        schema, name = sql.Identifier(relation["nspname"]), sql.Identifier(relation["relname"])
        by_job = sql.SQL("job_id::text IN (SELECT job_id FROM {}.jobs WHERE {})")
        condition = by_tenant if relation["by_tenant"] else by_job.format(schema, by_tenant)
        check = sql.SQL("WITH CHECK OPTION" if relation["is_table"] else "")
        views += sql.SQL(_VIEW).format(schema=schema, name=name, condition=condition, check=check)
    await connection.execute(sql.Composed(views))
    return redirect_to_views(statement.text, {(r["nspname"], r["relname"]) for r in relations})


async def run_under_policies(
    connection: SqlConnection, statement: SqlStatement
) -> tuple[list[Row], int]:
    """Run the statement as the policies' role. Return up to `max_rows` + 1 rows, and the count."""
    transformer = Transformer(connection)
    shape = await describe(connection, transformer, statement)
    command = next(iter(identifiers(statement.text)), "")
    # A query may have no columns, and its description is then that of a statement without rows.
    has_rows = bool(shape.nfields) or (statement.read_only and command in _QUERIES)
    oids = [shape.param_type(n) for n in range(shape.nparams)]
    types = await connection.execute("SELECT unnest(%s::oid[])::regtype::text AS name", [oids])
    slots = ", ".join(f"${n + 1}" for n in range(shape.nparams))
    body = sql.SQL(_FETCH if has_rows else _EXECUTE).format(
        statement=sql.Literal(statement.text) + sql.SQL(slots and f" USING {slots}"),
        limit=statement.max_rows + 1,
        read_only=statement.read_only,
    )
    signature = sql.SQL("".join([f"{row['name']}, " async for row in types]))
    await connection.execute(
        sql.SQL(_DEFINE_RUNNER).format(types=signature, body=body.as_string(connection))
    )
    if statement.read_only:
        await connection.execute("SET TRANSACTION READ ONLY")
    # Reading the tenant's table here keeps it in use, so that DISCARD TEMP cannot drop it.
    arguments = f"{slots}, own" if slots else "own"
    call = f"SELECT run.* FROM pg_temp.cerebrum_session own, pg_temp.cerebrum_run({arguments}) run"
    cursor = await psycopg.AsyncRawCursor(connection).execute(call, statement.values)
    (result,) = await cursor.fetchall()
    await connection.execute("CLOSE ALL")  # A held cursor would run at commit, outside the role.
    count = result["total"] if has_rows or command in _COUNTED_COMMANDS else -1  # As psycopg does.
    return _load_rows(transformer, shape, result["records"] or []), count


async def describe(
    connection: SqlConnection, transformer: abc.Transformer, statement: SqlStatement
) -> pq.abc.PGresult:
    """Return the statement's parameter and column types. Postgres refuses a second statement."""
    transformer.dump_sequence(statement.values, [PyFormat.AUTO] * len(statement.values))
    pgconn = connection.pgconn
    pgconn.send_prepare(b"", statement.text.encode(), transformer.types)
    (result,) = await connection.wait(generators.execute(pgconn))
    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)
    pgconn.send_describe_prepared(b"")
    results: list[pq.abc.PGresult] = await connection.wait(generators.execute(pgconn))
    return results[0]


def _load_rows(
    transformer: abc.Transformer, shape: pq.abc.PGresult, records: list[str]
) -> list[Row]:
    """Parse Postgres's text form of each record into the values that a plain query would give."""
    if not shape.nfields:
        return [{} for _ in records]
    names = [(shape.fname(n) or b"").decode() for n in range(shape.nfields)]
    transformer.set_loader_types([shape.ftype(n) for n in range(shape.nfields)], pq.Format.TEXT)
    split = transformer.get_loader(psycopg.postgres.types["record"].oid, pq.Format.TEXT).load
    # A record of one null is written "()", which reads as no fields.
    fields = (split(record.encode()) or [None] for record in records)
    encoded = ([None if text is None else text.encode() for text in row] for row in fields)
    return [dict(zip(names, transformer.load_sequence(row), strict=True)) for row in encoded]
