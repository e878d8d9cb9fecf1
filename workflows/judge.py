"""The `llm_judge` verifier: a call of its own, to another model than the author if there is one."""

from __future__ import annotations

from dataclasses import replace

from cerebrum.errors import CerebrumError
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.scope import Scope
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.policy import judging
from cerebrum.policy.conflicts import Tally
from cerebrum.policy.selection import Casting
from cerebrum.policy.verdicts import Report
from cerebrum.spec.judges import JudgeParams
from cerebrum.spec.scenario import Level, LlmLevel, VerifierUse
from cerebrum.workflows.casting import choose
from cerebrum.workflows.context import Job, Place
from cerebrum.workflows.llm import answer
from cerebrum.workflows.paying import Question


async def judge(
    job: Job, level: Level, place: Place, use: VerifierUse, subject: Value | None
) -> tuple[Report, str, str]:
    """The report, with the names of the rubric and of the model."""
    params = JudgeParams.model_validate(use.params)
    rubric = job.planned.rubrics[params.rubric_ref]
    scope = _material(job, place, params, subject)
    authors = [*place.files.authors, *(scope.item.authors if scope.item else ())]
    makers = place.files.authors or authors
    held_free = bool(makers) and all(author.held_free for author in makers)
    casting = Casting(job.state.compute, "qa", "free" if held_free else None)
    asked = LlmLevel(
        id=level.id,
        system=judging.SYSTEM,
        # As a verifier's, the schema is asked for but not enforced: `report` reads the reply.
        verifiers=[VerifierUse(name="schema", params={"schema": judging.REPLY_SCHEMA})],
        model_constraint=params.model_constraint,
        effort=params.effort,
        timeout_s=level.timeout_s if level.kind in ("llm", "verify") else None,
    )
    own = replace(place, path=f"{place.path}:{use.key}", tally=Tally(), inline_bytes=INLINE_BYTES)
    question = Question(asked, Wording(rubric=rubric.text, reads=[]), scope)
    model, result = await answer(job, own, question, choose(job, asked, own, casting, authors))
    reply = result.output.data if result.output else None
    return judging.report(reply, params.min_score), rubric.name, model.id


def _material(job: Job, place: Place, params: JudgeParams, subject: Value | None) -> Scope:
    given = [("levels", name, "output") for name in params.given]
    scope = job.scope(place).narrowed([("prompt",), ("workspace", "diff"), *given])
    if params.of:
        record = job.state.progress.records.get(params.of)
        subject = record.output if record else None
    workspace = place.files.workspace
    if subject is None and (params.of or not workspace or workspace.commit == workspace.base):
        raise CerebrumError("nothing_to_judge", "there is no output to judge.")
    scope.item, scope.feedback = subject, ""
    return scope
