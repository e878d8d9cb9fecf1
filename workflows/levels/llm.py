"""The `llm` level: one answer, after as many tool-calling turns as the model asks for."""

from dataclasses import replace

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.activities import core
from cerebrum.payloads.events import ApprovalDecided
from cerebrum.payloads.job import Fault
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.value import Author, Value
from cerebrum.policy.fallback import new_chain
from cerebrum.spec.names import ASK_USER
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.gates.approval import approve_tool, ask_user
from cerebrum.workflows.levels import prompts
from cerebrum.workflows.levels.results import AttemptOutput
from cerebrum.workflows.levels.tool import call_tool
from cerebrum.workflows.model_call.fallback import get_answer
from cerebrum.workflows.model_call.selection import resolve_requirements, select_models
from cerebrum.workflows.model_call.send import CallInput


async def run_llm_level(job: Job, level: LlmLevel, ctx: LevelContext) -> AttemptOutput:
    needs = await resolve_requirements(job, level, ctx)
    graded = ctx.files.authors if needs.role == "acceptance" else ()
    chain = select_models(job, level, ctx, needs, graded)
    call, turn = CallInput(level, *prompts.prompt_for(job, ctx, needs.role)), ctx
    for number in range(1, level.max_turns + 1):
        model, result = await get_answer(job, turn, call, chain)
        author = Author(model=model.id, held_free=needs.effective_compute == "free")
        if result.conversation is None:
            why = result.unusable
            error = Fault(code=ErrorCode.UNUSABLE_REPLY, message=why) if why else None
            output = result.output and result.output.with_authors([author])
            return AttemptOutput(output, model.id, error)
        if number == level.max_turns:
            break
        outputs = [
            await _run_tool_use(job, level, replace(turn, path=f"{turn.path}>{index}"), use, author)
            for index, use in enumerate(result.uses, 1)
        ]
        conversation = core.Conversation(ref=result.conversation, outputs=outputs)
        call = CallInput(level, PromptSpec(reads=[]), Scope(), conversation)
        # A conversation is specific to the model that began it, so there is no more fallback.
        chain = new_chain(job.plan.format, [model], lambda _: [])
        turn = replace(ctx, path=f"{ctx.path}#{number + 1}")
    message = f"the model was still calling tools after {level.max_turns} turns, its max_turns."
    raise CerebrumError(ErrorCode.MAX_TURNS, message)


async def _run_tool_use(
    job: Job, level: LlmLevel, ctx: LevelContext, use: core.ToolUse, author: Author
) -> core.ToolOutput:
    if use.problem:
        return _error(use.problem)
    if use.name == ASK_USER:
        decided = await ask_user(job, ctx, use.arguments)
        if decided.decision == "rejected":
            return _error(f"The person declined to answer. {_comments(decided)}")
        return core.ToolOutput(value=Value.of(_comments(decided) or "Yes, go ahead.", parsed=True))
    if use.name in level.approve_tools:
        decided = await approve_tool(job, level, ctx, use)
        if decided.decision != "approved":
            return _error(f"A person rejected this call, so it was not made. {_comments(decided)}")
    result = await call_tool(job, level, ctx, use, author)
    if result.error:
        return _error(result.error.message)
    return core.ToolOutput(value=result.output or Value())


def _comments(decided: ApprovalDecided) -> str:
    return "\n".join(filter(None, (decided.text, decided.comment)))


def _error(message: str) -> core.ToolOutput:
    return core.ToolOutput(value=Value.of(f"Error: {message}".strip(), parsed=True), is_error=True)
