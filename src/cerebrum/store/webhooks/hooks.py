"""The hooks table. A hook's secret is kept apart from it, and is read only to authenticate."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.job import BudgetLimits, Project
from cerebrum.spec.problems import quoted
from cerebrum.spec.scenario import Compute
from cerebrum.store.database import Repository, Row

HOOKS_PATH = "/v1/hooks/"

_COLUMNS = {"name", "tenant", "created_at"}


class Hook(BaseModel):
    """An address at which another system starts jobs of one scenario, for one tenant."""

    name: str
    tenant: str
    scenario: str
    bundle_ref: str | None = None
    """The stored copy of a scenario that was given as a file."""
    prompt: str | None = None
    session: str | None = None
    key: str | None = None
    labels: dict[str, str] = {}
    when: str | None = None
    project: Project | None = None
    """Its `repo` and `ref` are templates."""
    compute: Compute = "cheap"
    budget: BudgetLimits = BudgetLimits()
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class HookStore(Repository):
    async def create(self, hook: Hook, secret: str) -> None:
        # `created_at` distinguishes a repeat of this statement from another hook with the name.
        created = await self._database.rows(
            """WITH added AS (
                   INSERT INTO hooks VALUES (%(name)s, %(tenant)s, %(definition)s, %(created_at)s)
                   ON CONFLICT (name) DO UPDATE SET name = excluded.name
                       WHERE hooks.created_at = excluded.created_at
                   RETURNING name)
               INSERT INTO signing_secrets SELECT 'hook:' || name, %(secret)s FROM added
               ON CONFLICT (owner) DO UPDATE SET secret = excluded.secret RETURNING owner""",
            hook.model_dump(include=_COLUMNS)
            | {"definition": hook.model_dump_json(exclude=_COLUMNS), "secret": secret},
        )
        if not created:
            message = f"There is a hook '{hook.name}' already. Delete it, or choose another name."
            raise InputError(ErrorCode.HOOK_NAME_TAKEN, message)

    async def find_with_secret(self, name: str) -> tuple[Hook, str] | None:
        row = await self._database.row(
            """SELECT hooks.*, secret FROM hooks JOIN signing_secrets ON owner = 'hook:' || name
               WHERE name = %s""",
            [name],
        )
        return (_to_hook(row), row["secret"]) if row else None

    async def list_all(self, tenant: str | None = None) -> list[Hook]:
        sql = "SELECT * FROM hooks WHERE tenant = coalesce(%s, tenant) ORDER BY name"
        return [_to_hook(row) for row in await self._database.rows(sql, [tenant])]

    async def delete(self, name: str) -> None:
        deleted = await self._database.rows(
            """WITH secret AS (DELETE FROM signing_secrets WHERE owner = 'hook:' || %(name)s)
               DELETE FROM hooks WHERE name = %(name)s RETURNING name""",
            {"name": name},
        )
        if not deleted:
            message = f"There is no hook {quoted(name)}. See `cerebrum hook list`."
            raise InputError(ErrorCode.UNKNOWN_HOOK, message)


def _to_hook(row: Row) -> Hook:
    return Hook(**row["definition"], **{column: row[column] for column in _COLUMNS})
