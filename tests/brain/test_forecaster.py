import pytest

from cerebrum.brain.forecaster import forecast


@pytest.mark.parametrize("horizon", [1, 2])
def test_a_short_series_keeps_its_trend(horizon):
    first, *_ = forecast([10, 21, 29, 41, 50], horizon, None, 0.95)["forecast"]

    assert first["value"] == pytest.approx(60.2)
    assert 55 < first["lower"] < first["value"] < first["upper"] < 65
