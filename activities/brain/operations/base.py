"""What the operations share: their context, their two stages, and common filters."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from temporalio import activity

from cerebrum import settings
from cerebrum.activities.services import Services
from cerebrum.brain.periods import read_period
from cerebrum.errors import ErrorCode, InputError
from cerebrum.jobs.client import JobClient
from cerebrum.jobs.loader import known_ids
from cerebrum.jobs.repo_hosts import check_repo
from cerebrum.payloads.asker import Asker
from cerebrum.payloads.job import Project
from cerebrum.payloads.state.job import JobRef
from cerebrum.spec.problems import quoted, suggest
from cerebrum.store.auth.start_limits import counted_start
from cerebrum.store.auth.tokens import Token, TokenStore
from cerebrum.store.holds import HoldStore
from cerebrum.util.pairs import parse_pairs

Data = dict[str, Any]

ADMIN = "admin"
_WAIT_S = 30
_LISTED = 10


class UnclearArgument(Exception):
    """A person must give this argument."""

    def __init__(self, name: str, question: str, choices: Sequence[str] = ()) -> None:
        listed = ", ".join(choices[:_LISTED]) + ", and more" * (len(choices) > _LISTED)
        self.name, self.question = name, f"{question} {listed}.".removesuffix(" .")


@dataclass(frozen=True)
class OperationContext:
    services: Services
    client: JobClient
    job: JobRef
    """The `brain` job that asks."""
    asker: Asker
    token: Token | None
    capabilities: Data

    @classmethod
    async def load(cls, services: Services, job: JobRef, asker: Asker, capabilities: Data) -> Self:
        """Read the token as it is now, since it may have been revoked while the job waited."""
        token = None
        if asker.token_id:
            token = await TokenStore(services.database).get_active(asker.token_id)
            if token is None or token.tenant != job.tenant:
                message = "The token that asked has been revoked, or has expired."
                raise InputError(ErrorCode.UNAUTHENTICATED, message)
        client = JobClient(services.database, services.env, activity.client())
        return cls(services, client, job, asker, token, capabilities)

    @property
    def tenant(self) -> str:
        return self.job.tenant

    @property
    def name(self) -> str:
        """The name under which the action is recorded."""
        return self.token.owner if self.token else self.asker.name or "an operator"

    @property
    def roles(self) -> list[str] | None:
        """None for an operator, who may decide any gate."""
        return None if self.asker.is_operator else list(self.token.roles if self.token else ())

    @property
    def scenarios_dir(self) -> Path | None:
        return settings.scenarios_dir(self.services.env)

    @property
    def is_repeat(self) -> bool:
        """Whether an earlier try may have done the action, and crashed before it was recorded."""
        return activity.info().attempt > 1 or self.job.is_retry

    async def record_copied(self, job_ids: Iterable[str]) -> None:
        """Record that this job copies from those, so that it is erased with any of them."""
        await HoldStore(self.services.database).hold_quoted(self.job.job_id, self.tenant, job_ids)

    def check_project(self, project: Project | None) -> None:
        if project and project.repo is not None and not self.asker.is_operator:
            check_repo(project.repo, self.services.config.controls.repo_hosts)

    def counted_start(self, job_id: str) -> AbstractAsyncContextManager[None]:
        database = self.services.database
        return counted_start(database, self.token, job_id) if self.token else nullcontext()


Stage = Callable[[OperationContext, Data], Awaitable[Data]]


@dataclass(frozen=True)
class OwnOperation:
    resolve: Stage
    """Returns exact arguments, with the sentence `understood`. It changes nothing."""
    run: Stage
    """Takes those arguments. After an action it reads the state again, for the validator."""
    command: str | None = None
    """Set if only an operator may do it: the command that does it."""
    repeatable: bool = True
    """Whether a second run with the same arguments changes nothing more."""


def listing(rows: Sequence[Data], count: int) -> Data:
    return {"rows": list(rows[:count]), "truncated": len(rows) > count}


async def eventually(check: Callable[[], Awaitable[object]]) -> bool:
    """Wait for a job to record a change, which it does a moment after it accepts it."""
    for _ in range(_WAIT_S * 20):
        if await check():
            return True
        await asyncio.sleep(0.05)
    return False


def period_filter(given: Data) -> tuple[Data, str]:
    """Return `since` and `until` for the argument `period`, and those in words."""
    if "period" not in given:
        return {}, ""
    period = read_period(given["period"], datetime.now(UTC))
    if period is None:
        question = f"Which period is {quoted(given['period'])}? Write it like"
        raise UnclearArgument("period", question, ["last 3 days", "2026-03-01 to 2026-03-15"])
    bounds = {name: time.isoformat() for name, time in period._asdict().items() if time}
    return bounds, f" {period.describe()}"


def bounds(arguments: Data) -> Data:
    return {k: datetime.fromisoformat(arguments[k]) for k in ("since", "until") if k in arguments}


async def job_filters(ctx: OperationContext, given: Data) -> tuple[Data, str]:
    """Return the filters on a job's scenario, label and text, and those in words."""
    filters: Data = {}
    words = ""
    if name := given.get("scenario"):
        if not await ctx.client.queries.jobs(tenant=ctx.tenant, scenario=name, limit=1):
            await check_scenario(ctx, name)
        filters["scenario"], words = name, f" of the scenario {quoted(name)}"
    if label := given.get("label"):
        filters["labels"] = parse_pairs("A label", [label])
        words += f" with the label {quoted(label)}"
    if text := given.get("search"):
        filters["search"] = text
        words += f" with the text {quoted(text)}"
    return filters, words


async def check_scenario(ctx: OperationContext, name: str) -> None:
    if name not in (known := await asyncio.to_thread(known_ids, ctx.scenarios_dir)):
        message = f"There is no scenario {quoted(name)}. {suggest(name, known)}"
        raise InputError(ErrorCode.UNKNOWN_SCENARIO, message)


def no_arguments(understood: str) -> Stage:
    """Return the first stage of an operation that takes no arguments."""

    async def resolve(ctx: OperationContext, given: Data) -> Data:
        return {"understood": understood}

    return resolve


def unsupported(reason: str) -> InputError:
    return InputError(ErrorCode.UNSUPPORTED_REQUEST, reason)
