"""The pauses between tries that may have cost money."""

import pytest

from cerebrum.catalog.entries import Model
from cerebrum.llm.errors import classify, make_error
from cerebrum.payloads.activities.core import CallFailure
from cerebrum.policy.fallback import new_chain

MODEL = Model.model_construct(id="acme:small")
GATEWAY = classify(504, "", {})


@pytest.mark.parametrize(
    ("fault", "detail", "expected"),
    [
        (GATEWAY.fault, GATEWAY.detail, [1, 5, 20, 60]),
        ("unavailable", "the server disconnected", [1, 5, 20, 60]),
        ("timeout", "the server sent no output", [1, 2, 4, 8]),
    ],
)
def test_five_paid_tries_outlast_a_short_outage(fault, detail, expected):
    chain, pauses = new_chain(2, [MODEL], lambda _: []), []
    while chain.next():
        chain.record_failure(MODEL, CallFailure.of(make_error(MODEL.id, fault, detail, None)))
        pauses += [retry.wait_s for retry in chain.pending_retries()]
        chain.resume(60)

    assert pauses == expected
