"""The `llm_judge` verifier's params. The workflow runs the judge, as it must reserve the cost."""

from typing import Any

from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.spec.documents import validate
from cerebrum.spec.judges import JudgeParams
from cerebrum.spec.names import JUDGE


class JudgeVerifier(Verifier):
    name = JUDGE
    reads_workspace = False

    def check_params(self, params: dict[str, Any]) -> list[str]:
        result = validate(JudgeParams, params)
        return [f"{f.message}. {f.fix}" for f in result] if isinstance(result, list) else []

    def verify(self, subject: Subject) -> VerifierResult:
        raise RuntimeError("a judge runs only as one of a level's verifiers")
