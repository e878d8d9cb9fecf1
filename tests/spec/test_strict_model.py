from pydantic import Field

from cerebrum.spec.strict_model import StrictModel


class Parent(StrictModel):
    kept: int
    """Inherited,
    on two lines."""
    replaced: int
    """Not the child's."""


class Derived(Parent):
    """Not a field's."""

    replaced: int
    source: str = Field(alias="from")
    """Under its alias."""
    explicit: str = Field(description="This wins.")
    """This loses."""


def test_the_docstring_under_a_field_describes_it_in_the_json_schema():
    properties = Derived.model_json_schema()["properties"]

    assert {name: schema.get("description") for name, schema in properties.items()} == {
        "kept": "Inherited,\non two lines.",
        "replaced": None,
        "from": "Under its alias.",
        "explicit": "This wins.",
    }
