"""The `verdict` verifier."""

from typing import Any

from cerebrum.plugins.api import NoJson, Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, require_none
from cerebrum.policy.opinions import FAIL, has_verdict
from cerebrum.spec.verdict_words import is_failing
from cerebrum.text import clip
from cerebrum.values import answer_key, as_text, preview

_PASSING = ["PASS", True]
_MAX_FEEDBACK_CHARS = 6_000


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
        require_none(self.check_params(subject.params))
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
