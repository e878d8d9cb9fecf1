"""The activity that runs a verifier."""

from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from cerebrum import limits
from cerebrum.activities.render import load_scope
from cerebrum.activities.services import Services
from cerebrum.activities.workspaces import check_sandbox
from cerebrum.errors import CerebrumError, NothingToCheck
from cerebrum.payloads.activities import core
from cerebrum.payloads.state.levels import SuiteChanges, VerifierReport
from cerebrum.payloads.value import Value, encode
from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.runner import UnconfirmedChanges, run_verifier
from cerebrum.spec.names import PROTECT_TESTS
from cerebrum.spec.replies.verdict_text import is_failing
from cerebrum.util.secrets import redact, redact_data

# Reports stay in workflow state and in a `verify` level's output.
_FINDINGS_BYTES = 8 * limits.KIB


async def verify(services: Services, request: core.VerifyRequest) -> VerifierReport:
    plugins = await services.plugins(request.job)
    verifier = plugins.verifiers.get(request.use.name, Verifier())
    subject = await _load_subject(services, request, verifier)
    timeout_s = request.timeout_s or limits.PLUGIN_SECONDS
    if isinstance(verifier, Verifier):
        timeout_s = verifier._time_limit(subject.params, timeout_s)
    async with AsyncExitStack() as stack:
        if request.workspace and (verifier.reads_workspace or verifier.runs_code):
            in_sandbox = verifier.runs_code and await check_sandbox(request)
            opened = services.workspaces.checkout(request.workspace)
            checkout = await stack.enter_async_context(opened)
            root = checkout.path
            shell = services.shell(root, request, in_sandbox) if verifier.runs_code else None
            tracked = (await services.workspaces.view(request.workspace, ["files"]))["files"]
            subject = replace(subject, workspace=root, tracked=frozenset(tracked), shell=shell)
            if request.plan_format >= 2 or subject.params.get(PROTECT_TESTS):
                subject = replace(subject, _change=checkout.change)
        try:
            result = await run_verifier(plugins, request.use.name, subject, timeout_s)
        except UnconfirmedChanges as error:
            changes = SuiteChanges(**redact_data(error.changes.model_dump()))
            return _build_report(request, error.outcome).model_copy(update={"unconfirmed": changes})
        except CerebrumError as error:
            return _build_report(request, error)
    return _build_report(request, result)


def _build_report(
    request: core.VerifyRequest, result: VerifierResult | CerebrumError
) -> VerifierReport:
    if isinstance(result, CerebrumError):
        skipped = request.use.optional and isinstance(result, NothingToCheck)
        return VerifierReport(
            status="skipped" if skipped else "error", message=redact(result.message)
        )
    return VerifierReport(
        status="pass" if result.passed else "fail",
        score=result.score or 0.0,
        message=redact(result.message),
        findings=redact_data(_truncate_findings(result.findings)),
    )


async def _load_subject(
    services: Services, request: core.VerifyRequest, verifier: Verifier
) -> Subject:
    value = request.subject or Value()
    names, output = await load_scope(services, request), await services.blobs.load(value)
    return Subject(
        output=output,
        parsed=value.parsed,
        params=request.use.params,
        prompt=names["prompt"],
        inputs=names["inputs"],
        item=names.get("item"),
        level_id=request.level_id,
        job_id=request.job.job_id,
        sources=await _sources(services, request) if verifier.reads_sources else [],
        expected=names.get("expected"),
        _failed=request.plan_format >= 2 and is_failing(value.verdict),
        _names=lambda: names,
    )


async def _sources(services: Services, request: core.VerifyRequest) -> list[str]:
    sources = await services.effects.sources(request.job)
    if passages := request.passages:
        load = await services.blobs.loader([passages])
        sources += [passage["source"] for passage in load(passages)]
    return list(dict.fromkeys(sources))


def _truncate_findings(findings: list[Any]) -> list[Any]:
    size = 0
    for count, finding in enumerate(findings):
        size += len(encode(finding))
        if size > _FINDINGS_BYTES:
            return [*findings[:count], f"and {len(findings) - count:,} more"]
    return findings
