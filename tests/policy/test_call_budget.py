from hypothesis import given, settings
from hypothesis import strategies as st

from cerebrum.catalog.entries import Model
from cerebrum.catalog.pricing import Usage, cost
from cerebrum.payloads.budget import ZERO, Amount, Ledger
from cerebrum.policy.call_budget import affordable_cap, reservation
from cerebrum.spec.scenario import Budget
from tests.support.engine import model

seeded = settings(derandomize=True, max_examples=300, deadline=None)
amounts = st.builds(Amount, micro_usd=st.integers(0, 50_000), tokens=st.integers(0, 20_000))
rates = st.floats(0, 50)
models = st.builds(lambda a, b: Model.model_validate(model("p:m", price=(a, b))), rates, rates)


def test_dollars_become_micro_dollars_exactly_and_never_round_up():
    limits = [Amount.of(Budget(max_cost_usd=usd)).micro_usd for usd in (0.29, 1.1, 1.9e-6)]

    assert limits == [290_000, 1_100_000, 1]


@seeded
@given(amounts, models, st.data())
def test_no_order_of_reserving_and_settling_passes_the_limit(limit, priced, data):
    ledger, in_flight, bill = Ledger(limit=limit), [], ZERO
    for _ in range(data.draw(st.integers(1, 30))):
        if in_flight and data.draw(st.booleans()):
            held, worst = in_flight.pop(data.draw(st.integers(0, len(in_flight) - 1)))
            ledger.release(held)
            ledger.spent += worst
            continue
        bound, wanted = data.draw(st.integers(1, 2_000)), data.draw(st.integers(1, 2_000))
        held = ledger.reserve(reservation(priced, bound, wanted), data.draw(st.integers(1, 20)))
        if (cap := affordable_cap(priced, bound, wanted, held)) is None:
            ledger.release(held)
            continue
        usage = Usage(input=data.draw(st.integers(0, bound)), output=data.draw(st.integers(0, cap)))
        billed = Amount(micro_usd=cost(priced.price, usage), tokens=usage.total)
        in_flight.append((held, billed))
        bill += billed

        assert bill.within(limit)
        assert ZERO.within(ledger.free)
        assert ledger.holds == len(in_flight)


@seeded
@given(models, st.integers(1, 5_000), st.integers(1, 5_000), amounts)
def test_a_lowered_cap_is_the_largest_that_fits(priced, bound, wanted, held):
    cap = affordable_cap(priced, bound, wanted, held)

    if cap is None:
        assert not reservation(priced, bound, min(wanted, 16)).within(held)
    else:
        assert reservation(priced, bound, cap).within(held)
        assert cap == wanted or not reservation(priced, bound, cap + 1).within(held)
        assert cap >= min(wanted, 16)


@seeded
@given(amounts, st.integers(1, 50))
def test_fair_shares_leave_room_for_every_parallel_call(limit, width):
    ledger = Ledger(limit=limit)

    assert {ledger.reserve(ZERO, width) for _ in range(width)} == {limit // width}
