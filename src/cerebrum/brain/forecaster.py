"""A program that reads a series as JSON from stdin, and writes its forecast to stdout."""

import json
import sys
import warnings
from typing import Any

# Smoothing fits four parameters, so a shorter series has too few points to estimate the error.
_MIN_FOR_SMOOTHING = 8


def forecast(values: list[float], horizon: int, season: int | None, level: float) -> dict[str, Any]:
    if season or len(values) >= _MIN_FOR_SMOOTHING:
        model = f"ETS(A,A,{'A' if season else 'N'})"
        rows = _exponential_smoothing(values, horizon, season, 1 - level)
    else:
        model, rows = "linear trend", _linear_trend(values, horizon, 1 - level)
    return {
        "forecast": [
            {"step": step, "value": value, "lower": lower, "upper": upper}
            for step, (value, lower, upper) in enumerate(rows.to_numpy().tolist(), 1)
        ],
        "level": level,
        "model": model,
        "observations": len(values),
    }


def _exponential_smoothing(
    values: list[float], horizon: int, season: int | None, alpha: float
) -> Any:
    import pandas  # type: ignore[import-untyped]
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel  # type: ignore[import-untyped]

    model = ETSModel(
        pandas.Series(values, dtype=float),
        error="add",
        trend="add",
        seasonal="add" if season else None,
        seasonal_periods=season,
    )
    prediction = model.fit(disp=False).get_prediction(len(values), len(values) + horizon - 1)
    return prediction.summary_frame(alpha=alpha)[["mean", "pi_lower", "pi_upper"]]


def _linear_trend(values: list[float], horizon: int, alpha: float) -> Any:
    from statsmodels.regression.linear_model import OLS  # type: ignore[import-untyped]

    times = [[1, time] for time in range(len(values) + horizon)]
    prediction = OLS(values, times[: len(values)]).fit().get_prediction(times[len(values) :])
    return prediction.summary_frame(alpha=alpha)[["mean", "obs_ci_lower", "obs_ci_upper"]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(forecast(**json.load(sys.stdin)), sys.stdout, allow_nan=False)
