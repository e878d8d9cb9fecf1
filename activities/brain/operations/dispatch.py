"""Check the asker's rights, then run either stage of an operation."""

from cerebrum.activities.brain.operations import (
    caps,
    catalogs,
    gates,
    job_actions,
    job_reads,
    knowledge,
    schedules,
    spend,
)
from cerebrum.activities.brain.operations.base import (
    ADMIN,
    Data,
    OperationContext,
    OwnOperation,
    UnclearArgument,
)
from cerebrum.brain.targets.operations import CerebrumSpec
from cerebrum.errors import ErrorCode, InputError

OPERATIONS: dict[str, OwnOperation] = {
    name: operation
    for module in (caps, catalogs, gates, job_actions, job_reads, knowledge, schedules, spend)
    for name, operation in module.OPERATIONS.items()
}


async def resolve(ctx: OperationContext, spec: CerebrumSpec, given: Data) -> Data:
    """Return the exact arguments, or under `unclear` the question to ask a person."""
    operation = _permitted(ctx, spec)
    try:
        arguments = await operation.resolve(ctx, given)
    except UnclearArgument as unclear:
        return {"unclear": {unclear.name: unclear.question}}
    if job_id := arguments.get("job_id"):
        await ctx.record_copied([job_id])
    # Otherwise any token of the tenant could confirm what no token may do.
    return arguments | ({"approver_role": ADMIN} if operation.command else {})


async def run(ctx: OperationContext, spec: CerebrumSpec, arguments: Data) -> Data:
    result = await _permitted(ctx, spec).run(ctx, arguments)
    return {"understood": f"{arguments['understood']}.", **result}


def _permitted(ctx: OperationContext, spec: CerebrumSpec) -> OwnOperation:
    operation = OPERATIONS[spec.operation]
    if ctx.asker.is_operator or not spec.changes:
        return operation
    if operation.command:
        message = f"Only an operator may do that, as with `cerebrum {operation.command}`."
        raise InputError(ErrorCode.FORBIDDEN, message)
    if ctx.token is None:
        message = "This request came with no token, as from a hook or Redis, so it can only read."
        raise InputError(ErrorCode.FORBIDDEN, message)
    return operation
