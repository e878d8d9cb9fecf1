"""The `llm_judge` verifier: a model call of its own, if possible not to the work's author."""

from dataclasses import replace
from itertools import count

from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.payloads.plan import PromptSpec
from cerebrum.payloads.scope import ContextView, Scope
from cerebrum.payloads.state.levels import AttemptCounters, LevelRecord, VerifierReport
from cerebrum.payloads.value import INLINE_BYTES, Value
from cerebrum.policy import llm_judge
from cerebrum.policy.selection import ModelRequirements
from cerebrum.spec.scenario import JudgeParams, Level, VerifierUse, walk
from cerebrum.workflows.context import Job, LevelContext
from cerebrum.workflows.model_call.attachments import attached_files
from cerebrum.workflows.model_call.fallback import get_answer
from cerebrum.workflows.model_call.selection import select_models
from cerebrum.workflows.model_call.send import CallInput


async def run_judge(
    job: Job, level: Level, ctx: LevelContext, use: VerifierUse, subject: Value | None
) -> tuple[VerifierReport, str, str]:
    """Return the judge's report, with the names of the rubric and the model."""
    params = JudgeParams.model_validate(use.params)
    rubric = job.planned.rubrics[params.rubric_ref]
    scope = _judge_scope(job, level, ctx, params, subject)
    work = scope.last.output if scope.last else None
    authors = [*ctx.files.authors, *(work.authors if work else ())]
    main_authors = ctx.files.authors or authors
    held_free = bool(main_authors) and all(author.held_free for author in main_authors)
    needs = ModelRequirements(job.state.compute, llm_judge.ROLE, "free" if held_free else None)
    judge_level = llm_judge.as_level(level, use)
    path = f"{ctx.path}:{use.key}"
    part = (*ctx.position, f"verify {use.key}")
    ctx = replace(ctx, counters=AttemptCounters(), inline_bytes=INLINE_BYTES, part=part)
    author_id = scope.last.id if scope.last else level.id
    author = next((each for each in walk(job.scenario.levels) if each.id == author_id), None)
    # The files do not narrow the choice of judge. One that cannot take a file is told so.
    if files := await attached_files(job, llm_judge.attach_path(level, author), ctx):
        system = f"{llm_judge.SYSTEM} {llm_judge.FILES_NOTE}"
        judge_level = judge_level.model_copy(update={"system": system})
    call = CallInput(judge_level, PromptSpec(rubric=rubric.text, reads=[]), scope, files=files)
    tries_left = llm_judge.TRIES if job.plan.format >= 2 else 1
    for number in count(1):
        ctx = replace(ctx, path=path if number == 1 else f"{path}#{number}")
        chain = select_models(job, judge_level, ctx, needs, authors)
        model, result = await get_answer(job, ctx, call, chain)
        report = llm_judge.report(result.output.data if result.output else None, params.min_score)
        # A reply that a retry reuses from the earlier job is free, and uses no try.
        tries_left -= not job.ref.is_retry or any(c.amount.tokens for c in result.charges)
        if report.status != "error" or not tries_left:
            break
        scope.feedback = llm_judge.retry_feedback(result.unusable or report.message)
    if ctx.scored and report.status == "fail" and report.score >= params.min_score:
        report.score = 0.0  # The reply's verdict was FAIL, and experiments read only the score.
    return report, rubric.name, model.id


def _judge_scope(
    job: Job, level: Level, ctx: LevelContext, params: JudgeParams, subject: Value | None
) -> Scope:
    """Return the scope with the work as `output`, and the inputs that its author had."""
    records, workspace = job.records(ctx), ctx.files.workspace
    if params.of:
        subject = records[params.of].output if params.of in records else None
    if subject is None and (params.of or not workspace or workspace.commit == workspace.base):
        raise CerebrumError(ErrorCode.NOTHING_TO_JUDGE, "there is no output to judge.")
    given = [("levels", name, "output") for name in params.given]
    scope = job.scope(ctx).narrowed([*llm_judge.READS, *given])
    author = next((key for key, r in records.items() if subject and r.output is subject), level.id)
    scope.last = LevelRecord(id=author, verdict="", attempts=0, visits=0, output=subject)
    scope.feedback = ""
    wording = job.planned.wordings.get(author)
    if job.state.passages and wording and wording.context:
        passages = job.state.passages
        scope.context = ContextView(passages=passages, use=wording.context, role=llm_judge.ROLE)
    return scope
