"""Which statements the policies' role cannot run, so that temporary views must filter them.

Views filter less than policies do. So only the SQL that a team wrote decides this, and no argument.
"""

import re
from itertools import pairwise

import psycopg

from cerebrum.brain.sql.isolation import HAS_POLICY, SqlConnection
from cerebrum.brain.sql.lexer import identifiers

# These need the object's owner, which the policies' role is not.
_OWNER_COMMAND = re.compile(
    "alter|analy[sz]e|cluster|comment|create|drop|grant|re(fresh|index|voke)"
)
_OTHER_USER_COMMANDS = ("copy", "show")
# These hide rows or columns from the role, without an error.
_STATISTICS = {"pg_stat_activity", "pg_stat_replication", "pg_stat_statements"}
_OWNS_DATABASE = """
    SELECT FROM pg_database WHERE datname = current_database()
        AND pg_get_userbyid(datdba) = current_user AND to_regproc('cerebrum_grant_rights') > 0"""
# The named objects that this user can use and the role cannot, or that have a team's own policy.
_CLOSED_TO_ROLE = f"""
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = ANY(%(names)s) AND relkind IN ('r', 'p', 'v', 'm', 'f')
        AND nspname !~ '^(pg_|cerebrum_eval_|information_schema$)'
        AND has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')
        AND (relrowsecurity AND NOT {HAS_POLICY}
            OR NOT has_table_privilege('pg_database_owner', c.oid, 'UPDATE'))
    UNION ALL
    SELECT FROM pg_proc
    WHERE proname = ANY(%(names)s) AND has_function_privilege(oid, 'EXECUTE')
        AND NOT has_function_privilege('pg_database_owner', oid, 'EXECUTE')"""
_SOURCES = """
    SELECT prosrc FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
    WHERE proname = ANY(%s) AND proname !~ '^cerebrum_' AND nspname !~ '^pg_'"""


async def grant_rights(connection: SqlConnection) -> bool:
    """Grant the policies' role any missing rights. Return False if this user cannot use it."""
    if not (await connection.execute(_OWNS_DATABASE)).rowcount:
        return False
    await connection.execute("SELECT cerebrum_grant_rights()")
    return True


async def needs_user(connection: SqlConnection, text: str) -> bool:
    """Whether the statement itself shows that it must run as the connection's user."""
    names = identifiers(text)
    command = names[0] if names else ""
    creates_table = any(b == "into" and a not in ("insert", "merge") for a, b in pairwise(names))
    if _OWNER_COMMAND.fullmatch(command) or command in _OTHER_USER_COMMANDS or creates_table:
        return True
    return not _STATISTICS.isdisjoint(names) or await _is_any_closed(connection, names)


async def routine_needs_user(connection: SqlConnection, text: str, refusal: psycopg.Error) -> bool:
    """Whether the role was refused in a routine or DO block that must run as the user."""
    running = re.findall(r"[\w$]+", refusal.diag.context or "")
    sources = [row["prosrc"] async for row in await connection.execute(_SOURCES, [running])]
    if identifiers(text)[:1] == ["do"]:
        sources.append(text)
    # Strings count too, as a routine often builds its DDL from them.
    words = re.findall(r"[\w$]+", " ".join(sources))
    names = [*words, *map(str.lower, words)]
    return any(map(_OWNER_COMMAND.fullmatch, names)) or await _is_any_closed(connection, names)


async def _is_any_closed(connection: SqlConnection, names: list[str]) -> bool:
    return bool((await connection.execute(_CLOSED_TO_ROLE, {"names": names})).rowcount)
