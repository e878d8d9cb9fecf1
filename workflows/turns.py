"""An `llm` level: one answer, after as many turns with tools as the model asks for."""

from __future__ import annotations

from dataclasses import replace

from cerebrum.errors import CerebrumError
from cerebrum.payloads import steps
from cerebrum.payloads.job import Fault
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.value import Author, Value
from cerebrum.policy.fallback import walk_for
from cerebrum.spec.names import ASK_USER
from cerebrum.spec.scenario import LlmLevel
from cerebrum.workflows import prompts, tools
from cerebrum.workflows.approval import approve_tool, ask_user
from cerebrum.workflows.casting import cast, choose
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.llm import answer
from cerebrum.workflows.paying import Question
from cerebrum.workflows.produced import Produced


async def ask_model(job: Job, level: LlmLevel, place: Place) -> Produced:
    casting = await cast(job, level, place)
    graded = place.files.authors if casting.role == "acceptance" else ()
    walk = choose(job, level, place, casting, graded)
    question, turn = Question(level, *prompts.wording(job, place, casting.role)), place
    for number in range(1, level.max_turns + 1):
        model, result = await answer(job, turn, question, walk)
        author = Author(model=model.id, held_free=casting.lowered == "free")
        if result.conversation is None:
            why = result.unusable
            error = Fault(code="unusable_reply", message=why) if why else None
            return Produced(result.output and result.output.by([author]), model.id, error)
        if number == level.max_turns:
            break
        outputs = [
            await _use(job, level, replace(turn, path=f"{turn.path}>{index}"), use, author)
            for index, use in enumerate(result.uses, 1)
        ]
        conversation = steps.Conversation(ref=result.conversation, outputs=outputs)
        question = Question(level, Wording(reads=[]), Scope(), conversation)
        # A history belongs to the model that made it, so there is no fallback from here on.
        walk = walk_for(job.plan.format, [model], lambda _: [])
        turn = replace(place, path=f"{place.path}#{number + 1}")
    message = f"the model was still calling tools after {level.max_turns} turns, its max_turns."
    raise CerebrumError("max_turns", message)


async def _use(
    job: Job, level: LlmLevel, place: Place, use: steps.ToolUse, author: Author
) -> steps.ToolOutput:
    if use.problem:
        return _error(use.problem)
    if use.name == ASK_USER:
        asked = await ask_user(job, level, place, use.arguments)
        if asked.decision == "rejected":
            return _error(f"The person declined to answer. {_words(asked)}")
        return steps.ToolOutput(value=Value.of(_words(asked) or "Yes, go ahead.", parsed=True))
    if use.name in level.approve_tools:
        asked = await approve_tool(job, level, place, use)
        if asked.decision != "approved":
            return _error(f"A person rejected this call, so it was not made. {_words(asked)}")
    outcome = await tools.call(job, level, place, use.name, use.arguments, [author])
    if outcome.error:
        return _error(outcome.error.message)
    return steps.ToolOutput(value=outcome.output or Value())


def _words(decided: Produced) -> str:
    said = decided.output.data if decided.output else {}
    return "\n".join(filter(None, (said.get("text"), said.get("comment"))))


def _error(message: str) -> steps.ToolOutput:
    return steps.ToolOutput(value=Value.of(f"Error: {message}".strip(), parsed=True), is_error=True)
