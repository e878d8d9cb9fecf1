"""The `llm_judge` verifier: a call of its own, to another model than the author if there is one."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from cerebrum.errors import CerebrumError
from cerebrum.payloads.plan import Wording
from cerebrum.payloads.report import Report
from cerebrum.payloads.scope import ContextView, LevelRecord, Scope
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.policy import judging
from cerebrum.policy.conflicts import Tally
from cerebrum.policy.selection import Casting
from cerebrum.spec.judges import JudgeParams
from cerebrum.spec.scenario import Level, VerifierUse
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
    scope = _material(job, level, place, params, subject)
    work = scope.last.output if scope.last else None
    authors = [*place.files.authors, *(work.authors if work else ())]
    makers = place.files.authors or authors
    held_free = bool(makers) and all(author.held_free for author in makers)
    casting = Casting(job.state.compute, judging.ROLE, "free" if held_free else None)
    asked = judging.as_level(level, use)
    own = replace(place, path=f"{place.path}:{use.key}", tally=Tally(), inline_bytes=INLINE_BYTES)
    question = Question(asked, Wording(rubric=rubric.text, reads=[]), scope)
    path, tries_left = own.path, judging.TRIES if job.plan.format >= 2 else 1
    for number in count(1):
        own = replace(own, path=path if number == 1 else f"{path}#{number}")
        model, result = await answer(job, own, question, choose(job, asked, own, casting, authors))
        report = judging.report(result.output.data if result.output else None, params.min_score)
        # A reply that a retry has from the earlier job is free, and uses up no try.
        tries_left -= not job.ref.is_retry or any(c.amount.tokens for c in result.charges)
        if report.status != "error" or not tries_left:
            break
        scope.feedback = judging.ask_again(result.unusable or report.message)
    return report, rubric.name, model.id


def _material(
    job: Job, level: Level, place: Place, params: JudgeParams, subject: Value | None
) -> Scope:
    """The work, as `output`, and what its author had to go on."""
    records, workspace = job.state.progress.records, place.files.workspace
    if params.of:
        subject = records[params.of].output if params.of in records else None
    if subject is None and (params.of or not workspace or workspace.commit == workspace.base):
        raise CerebrumError("nothing_to_judge", "there is no output to judge.")
    given = [("levels", name, "output") for name in params.given]
    scope = job.scope(place).narrowed([*judging.READS, *given])
    author = next((key for key, r in records.items() if subject and r.output is subject), level.id)
    scope.last = LevelRecord(id=author, verdict="", attempts=0, visits=0, output=subject)
    scope.feedback = ""
    wording = job.planned.wordings.get(author)
    if job.state.passages and wording and wording.context:
        passages = job.state.passages
        scope.context = ContextView(passages=passages, use=wording.context, role=judging.ROLE)
    return scope
