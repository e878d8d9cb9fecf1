"""Undo what a statement did to its session, which a pooler will lend to the next client."""

from psycopg import sql

from cerebrum.store.pooler import AnyConnection, is_behind_pooler

# A pooler may have set these itself, when it opened the session.
_SETTINGS = """SELECT name, current_setting(name) AS value FROM pg_settings WHERE source = 'session'
    UNION ALL SELECT 'role', current_setting('role')"""
# Deferred triggers go first: they may need what follows, and a table with any cannot be dropped.
_RESET = sql.SQL("""SET CONSTRAINTS ALL IMMEDIATE; CLOSE ALL; RESET SESSION AUTHORIZATION;
    RESET ALL; UNLISTEN *; DISCARD TEMP; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all();""")


async def reset_script(connection: AnyConnection) -> sql.Composed | None:
    """Return SQL that restores a shared session to its present state, to run before a commit."""
    if not await is_behind_pooler(connection):
        return None
    restore = sql.SQL("SELECT set_config({name}, {value}, false);")
    settings = await (await connection.execute(_SETTINGS)).fetchall()
    return sql.Composed([_RESET, *(restore.format(**setting) for setting in settings)])
