"""The verifiers that read only the output: `schema`, `verdict` and `llm_judge`."""

from typing import Any

from cerebrum.payloads.value import FAIL
from cerebrum.plugins.api import NoJson, Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.policy.opinions import has_verdict
from cerebrum.spec.json_schema.validator import schema_problems, violations
from cerebrum.spec.names import JUDGE
from cerebrum.spec.replies.verdict_text import is_failing
from cerebrum.spec.scenario import JudgeParams
from cerebrum.spec.yaml.models import validate
from cerebrum.util.text import clip
from cerebrum.util.values import answer_key, as_text, preview

_PASSING = ["PASS", True]
_MAX_FEEDBACK_CHARS = 6_000


class SchemaVerifier(Verifier):
    """Passes if the output is JSON that fits the param `schema`."""

    name = "schema"
    reads_workspace = False

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, schema=object)
        if "schema" not in params:
            return [*problems, "the param `schema` is missing; give a JSON Schema"]
        return problems + [f"bad schema: {each}" for each in schema_problems(params["schema"])]

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        schema = subject.params["schema"]
        try:
            findings = violations(schema, subject.json(lambda data: not violations(schema, data)))
        except NoJson as error:
            message = f"{error} Answer with JSON that fits the schema."
            return VerifierResult(passed=False, message=message, findings=[str(error)])
        if not findings:
            return VerifierResult(passed=True)
        message = f"The JSON does not fit the schema: {'; '.join(findings)}"
        return VerifierResult(passed=False, message=message, findings=findings)


class VerdictVerifier(Verifier):
    """Passes if the reply's own `verdict` field is PASS, or one of the param `accept`."""

    name = "verdict"
    reads_workspace = False

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, accept=list)
        if params.get("accept") == []:
            problems.append("the param `accept` is empty, so nothing could pass; list a verdict")
        return problems

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        try:
            reply = subject.json(has_verdict)
        except NoJson as error:
            return _no_verdict(str(error), subject)
        if not has_verdict(reply):
            return _no_verdict("The reply has no `verdict` field.", subject)
        if subject._failed and reply["verdict"] and not is_failing(str(reply["verdict"])):
            reply = reply | {"verdict": FAIL}
        accepted = subject.params.get("accept", _PASSING)
        passed = answer_key(reply["verdict"]) in map(answer_key, accepted)
        others = {key: value for key, value in reply.items() if key != "verdict"}
        # Each field is truncated separately, so that a long one cannot displace the reason.
        share = max(_MAX_FEEDBACK_CHARS // max(len(others), 1), 200)
        lines = [f"The verdict is {preview(reply['verdict'])}."]
        lines += [f"{key}: {clip(as_text(value), share)}" for key, value in others.items()]
        return VerifierResult(passed=passed, message="\n".join(lines))


def _no_verdict(reason: str, subject: Subject) -> VerifierResult:
    reply_text = clip(subject.text, _MAX_FEEDBACK_CHARS)
    message = f"{reason} A JSON object with a `verdict` is needed, and the reply was: {reply_text}"
    return VerifierResult(passed=False, message=message)


class JudgeVerifier(Verifier):
    """Only validates the params. The workflow runs the judge, as it must reserve the cost."""

    name = JUDGE
    reads_workspace = False

    def check_params(self, params: dict[str, Any]) -> list[str]:
        result = validate(JudgeParams, params)
        return [f"{f.message}. {f.fix}" for f in result] if isinstance(result, list) else []

    def verify(self, subject: Subject) -> VerifierResult:
        raise RuntimeError("a judge runs only as one of a level's verifiers")
