import pytest
from pydantic import ValidationError

from cerebrum.payloads.job import JobInput
from cerebrum.spec.input_errors import describe_errors


def test_a_misspelt_nested_field_gets_a_hint_from_its_own_model():
    with pytest.raises(ValidationError) as caught:
        JobInput.model_validate({"prompt": "", "project": {"rep": "x"}})

    assert describe_errors(caught.value, JobInput) == (
        "`project.rep` is not a known field (Did you mean 'repo'?)"
    )
