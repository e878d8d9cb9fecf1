"""Editing and checking a form's values."""

import pytest

from cerebrum.errors import InputError
from cerebrum.spec.json_schema.forms import FormEdit, form_problems, with_text
from cerebrum.spec.paths import lookup
from tests.support.forms import INVOICE, INVOICE_FORM


@pytest.mark.parametrize(
    ("name", "text", "path", "expected"),
    [
        ("number", "007", ["number"], "007"),
        ("total", "12.5", ["total"], 12.5),
        ("paid", "no", ["paid"], False),
        ("order", "null", ["order"], None),
        ("note", '{"a": 1}', ["note"], '{"a": 1}'),
        ("supplier.zip", "0042", ["supplier"], {"name": "Acme", "zip": "0042"}),
        ("supplier", '{"name": "B"}', ["supplier"], {"name": "B", "zip": "0150"}),
        ("lines[1].qty", "9", ["lines", 1], {"item": "Nuts\r\n", "qty": 9}),
        ("lines.2.item", "1", ["lines", 2], {"item": "1", "qty": 1}),
        ("lines", "[]", ["lines"], []),
    ],
)
def test_text_is_typed_by_its_field(name, text, path, expected):
    edit = FormEdit.between(INVOICE, with_text(INVOICE_FORM, INVOICE, name, text))

    values = edit.applied_to(INVOICE_FORM, INVOICE)

    assert repr(lookup(values, path)) == repr(expected)
    assert set(edit.values) <= {path[0]} and not form_problems(INVOICE_FORM, values, INVOICE)


@pytest.mark.parametrize(
    ("edit", "path", "why"),
    [
        (FormEdit({"totl": 1}), "totl", "Did you mean 'total'"),
        (FormEdit({"lines": [{"item": "a", "qyt": 1}]}), "lines[0].qyt", "no such field"),
        (FormEdit({"lines": [{}]}), "lines[0].item", "required"),
        (FormEdit({"total": None}), "total", "not of type"),
        (FormEdit({"due": "2026-02-30"}), "due", "not a date"),
        (FormEdit({"account": 1}), "account", "cannot be changed"),
        (FormEdit(unset=["account"]), "account", "cannot be changed"),
        (FormEdit(unset=["total"]), "total", "required"),
    ],
)
def test_a_wrong_edit_names_its_field(edit, path, why):
    problems = form_problems(INVOICE_FORM, edit.applied_to(INVOICE_FORM, INVOICE), INVOICE)

    assert list(problems) == [path] and why in problems[path]


def test_a_field_is_known_if_the_job_proposed_it_or_the_schema_allows_it():
    proposed = INVOICE | {"score": 1, "lines": [{"item": "a"}, {"item": "b", "sku": 1}]}
    values = proposed | {"score": 2, "lines": proposed["lines"][1:]}
    open_ended = {"properties": {"a": {}}, "additionalProperties": {"type": "integer"}}

    assert not form_problems(INVOICE_FORM, values, proposed)
    assert list(form_problems(open_ended, {"b": 1, "c": "x"}, {})) == ["c"]


def test_a_path_that_leads_nowhere_is_refused():
    with pytest.raises(InputError, match=r"There is no lines\[5\]: lines has 2"):
        with_text(INVOICE_FORM, INVOICE, "lines[5].qty", "1")
    with pytest.raises(InputError, match="lines has 2"):
        with_text(INVOICE_FORM, INVOICE, "lines." + "9" * 5_000, "1")
    with pytest.raises(InputError, match="nested more than 64 deep"):
        with_text(INVOICE_FORM, INVOICE, "a" + ".a" * 2_000, "1")
    with pytest.raises(InputError, match="no field"):
        FormEdit(unset=["totl"]).applied_to(INVOICE_FORM, INVOICE)
