"""The scorers that compare a job's output with `expected`: `equals`, `fields` and `numeric`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from cerebrum.errors import CerebrumError, ErrorCode, InputError
from cerebrum.plugins.api import NoJson, Subject, Verifier, VerifierResult
from cerebrum.plugins.params import param_problems, raise_if_any
from cerebrum.spec.paths import MISSING, KeyPath, format_path, parse_path
from cerebrum.spec.scorers import EQUALS, FIELDS, NUMERIC
from cerebrum.util.values import preview
from cerebrum.verifiers.answers.matching import as_data, field_at, leaf_paths, matches
from cerebrum.verifiers.answers.numbers import NoNumber, Quantity, Tolerance, find_quantity

_SHOWN_CHARS = 200
_TOLERANCES = {"tolerance": object, "relative_tolerance": object}


class EqualsScorer(Verifier):
    """Passes if the output is `expected`, whatever its case and outer space."""

    name = EQUALS
    reads_workspace = False
    needs_expected = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        return param_problems(params, field=str) or _path_problems(params.get("field"))

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        try:
            actual, expected = _compared(subject)
            if isinstance(as_data(expected), dict | list) and "field" not in subject.params:
                actual = _json_output(subject, type(as_data(expected)))
        except NoJson as error:
            return VerifierResult(passed=False, message=str(error))
        if actual is not MISSING and matches(actual, expected):
            return VerifierResult(passed=True)
        return VerifierResult(passed=False, message=_mismatch(actual, expected))


class FieldsScorer(Verifier):
    """Scores the share of the fields of `expected` that the output has right."""

    name = FIELDS
    reads_workspace = False
    needs_expected = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        if problems := param_problems(params, fields=list, **_TOLERANCES):
            return problems
        fields = params.get("fields")
        if fields is not None and not (fields and all(isinstance(f, str) for f in fields)):
            return ["the param `fields` must list names, such as [total, customer.name]"]
        return _tolerance_problems(params)

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        expected, tolerance = as_data(subject.expected), Tolerance.of(subject.params)
        if not isinstance(expected, dict):
            raise _cannot_score(f"`expected` must be a JSON object, and is {preview(expected)}.")
        listed: Iterable[KeyPath] = map(_field_path, subject.params.get("fields", ()))
        paths = list(listed) or list(leaf_paths(expected))
        wanted = {path: v for path in paths if (v := field_at(expected, path)) is not MISSING}
        if not wanted:
            raise _cannot_score(f"`expected` has no field to compare: {preview(expected)}.")
        try:
            output = _json_output(subject, dict)
        except NoJson as error:
            return VerifierResult(passed=False, message=str(error))
        if not isinstance(output, dict):
            return VerifierResult(passed=False, message=f"{preview(output)} is not a JSON object.")
        wrong = []
        for path, value in wanted.items():
            actual = field_at(output, path)
            if not matches(None if actual is MISSING else actual, value, tolerance):
                wrong.append(f"{format_path(path)}: {_mismatch(actual, value)}")
        score = (len(wanted) - len(wrong)) / len(wanted)
        return VerifierResult(passed=not wrong, score=score, message="\n".join(wrong))


class NumericScorer(Verifier):
    """Passes if the one number in the output is within a tolerance of `expected`."""

    name = NUMERIC
    reads_workspace = False
    needs_expected = True

    def check_params(self, params: dict[str, Any]) -> list[str]:
        if problems := param_problems(params, field=str, decimal=str, **_TOLERANCES):
            return problems
        if params.get("decimal", ".") not in (".", ","):
            problems.append('the param `decimal` must be "." or ","')
        return problems + _path_problems(params.get("field")) + _tolerance_problems(params)

    def verify(self, subject: Subject) -> VerifierResult:
        raise_if_any(self.check_params(subject.params))
        decimal = subject.params.get("decimal", ".")
        try:
            target = find_quantity(as_data(_expected(subject)), decimal)
        except NoNumber as error:
            raise _cannot_score(f"`expected` must be a number. {error}") from None
        try:
            actual, _ = _compared(subject)
            found = None if actual is MISSING else find_quantity(as_data(actual), decimal)
        except (NoNumber, NoJson) as error:
            return VerifierResult(passed=False, message=str(error))
        if found and _is_close(found, target, Tolerance.of(subject.params)):
            return VerifierResult(passed=True)
        return VerifierResult(passed=False, message=_mismatch(actual, _expected(subject)))


def _is_close(found: Quantity, target: Quantity, tolerance: Tolerance) -> bool:
    """15% agrees with both 0.15 and 15. A tolerance is in the unit of `expected`."""
    unit = 100 if target.is_percent else 1
    scales = [unit] if found.is_percent == target.is_percent else [1, 100]
    return not found.has_other_unit(target) and any(
        tolerance.allows(found.number * scale, target.number * unit) for scale in scales
    )


def _compared(subject: Subject) -> tuple[Any, Any]:
    """Return the output and `expected`, or the parts of them that the param `field` names."""
    if "field" not in subject.params:
        return subject.output, subject.expected
    path = _field_path(subject.params["field"])
    return field_at(_json_output(subject, dict), path), _expected(subject)


def _expected(subject: Subject) -> Any:
    """`expected` may be the whole object, or only the value of the param `field`."""
    if "field" in subject.params:
        found = field_at(as_data(subject.expected), _field_path(subject.params["field"]))
        return subject.expected if found is MISSING else found
    return subject.expected


def _json_output(subject: Subject, kind: type) -> Any:
    # A text that a path picked out of a level's output is marked as parsed, but may hold JSON.
    return Subject(subject.output).json(lambda data: isinstance(data, kind))


def _field_path(name: str) -> KeyPath:
    with suppress(InputError):
        return parse_path(name)
    return tuple(name.split("."))


def _path_problems(name: str | None) -> list[str]:
    return ["the param `field` is empty; name a field"] if name == "" else []


def _tolerance_problems(params: dict[str, Any]) -> list[str]:
    return [
        f"the param `{key}` must be a number of 0 or more, not {preview(params[key])}"
        for key in _TOLERANCES
        if key in params and not (type(params[key]) in (int, float) and params[key] >= 0)
    ]


def _mismatch(actual: Any, expected: Any) -> str:
    found = "nothing" if actual is MISSING else preview(actual, _SHOWN_CHARS)
    return f"Expected {preview(expected, _SHOWN_CHARS)}, and got {found}."


def _cannot_score(message: str) -> CerebrumError:
    return CerebrumError(ErrorCode.CANNOT_VERIFY, message)
