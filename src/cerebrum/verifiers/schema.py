"""The `schema` verifier."""

from typing import Any

from cerebrum.plugins.api import NoJson, Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, require_none
from cerebrum.spec.json_schemas import schema_problems, violations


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
        require_none(self.check_params(subject.params))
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
