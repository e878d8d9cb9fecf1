import threading

import pytest

from cerebrum.activities.render import template_text
from cerebrum.spec.templates import renderer

NAMES = {"prompt": "hi", "inputs": {"long": "x" * 100_000, "rows": [1]}}


@pytest.mark.parametrize(
    ("template", "in_a_thread"),
    [
        ("Say {{ prompt }}.", False),
        ("{{ inputs.long }}", True),
        ("{{ inputs.rows }}", True),
        ("{{ prompt * 3 }}", True),
        ("{{ prompt | upper }}", True),
        ("{% for n in range(3) %}{{ prompt }}{% endfor %}", True),
    ],
)
async def test_a_template_that_may_be_slow_stays_off_the_event_loop(
    monkeypatch, template, in_a_thread
):
    monkeypatch.setattr(renderer, "render", lambda *_: threading.current_thread().name)

    where = await template_text(template, NAMES)

    assert (where != threading.current_thread().name) == in_a_thread
