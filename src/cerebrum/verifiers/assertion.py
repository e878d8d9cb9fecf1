"""The `assert` verifier: a template expression that must be true."""

from typing import Any

from cerebrum.plugins.api import Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.spec import assertions
from cerebrum.spec.brain import RESULT_ASSERT
from cerebrum.spec.templates import renderer, syntax
from cerebrum.spec.templates.environment import strict_missing
from cerebrum.util.values import preview


class AssertVerifier(Verifier):
    """Passes if the param `that` is true. The param `message` is the feedback if it is not."""

    name = assertions.ASSERT
    reads_workspace = False
    _has_templates = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        problems = param_problems(params, that=str, message=str)
        if "that" not in params:
            problems.append("the param `that` is missing; give one such as `output.total > 0`")
        for key, template in assertions.templates(params).items():
            try:
                renderer.paths_read(template)
            except renderer.TemplateError as error:
                problems.append(f"`{key}`: {error.message}")
            else:
                if key == "that" and not syntax.is_expression(template):
                    problems.append("`that` must be one expression, with no text around it")
        return problems

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        templates, names = assertions.templates(subject.params), subject._names()
        that, problem = subject.params["that"].strip(), ""
        try:
            with strict_missing():
                result = renderer.render_value(templates["that"], names)
        except renderer.TemplateError as error:
            # A failure and not an error: another attempt may give the field that is missing.
            problem = f"`{that}` could not be checked. {error.message}"
        else:
            if result is True:
                return VerifierResult(passed=True)
            if result is not False:
                problem = f"`{that}` gave {preview(result)}, not true or false."
        try:
            message = renderer.render(templates.get("message", ""), names).strip()
        except renderer.TemplateError as error:
            message = "" if problem else f"`{that}` is false. In its message: {error.message}"
        feedback = f"{message} {problem}".strip() or f"`{that}` is false."
        return VerifierResult(passed=False, message=feedback)


class ResultAssertion(AssertVerifier):
    """The validator of the bundled capabilities."""

    name = RESULT_ASSERT
