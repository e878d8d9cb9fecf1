"""A program that reads a series as JSON, and writes its forecast by exponential smoothing."""

from __future__ import annotations

import json
import sys
import warnings
from typing import Any

_ENOUGH_FOR_A_TREND = 6


def forecast(values: list[float], horizon: int, season: int | None, level: float) -> dict[str, Any]:
    import pandas  # type: ignore[import-untyped]
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel  # type: ignore[import-untyped]

    trend = "add" if len(values) >= _ENOUGH_FOR_A_TREND else None
    model = ETSModel(
        pandas.Series(values, dtype=float),
        error="add",
        trend=trend,
        seasonal="add" if season else None,
        seasonal_periods=season,
    )
    ahead = model.fit(disp=False).get_prediction(len(values), len(values) + horizon - 1)
    rows = ahead.summary_frame(alpha=1 - level)[["mean", "pi_lower", "pi_upper"]]
    return {
        "forecast": [
            {"step": step, "value": value, "lower": lower, "upper": upper}
            for step, (value, lower, upper) in enumerate(rows.to_numpy().tolist(), 1)
        ],
        "level": level,
        "model": f"ETS(A,{'A' if trend else 'N'},{'A' if season else 'N'})",
        "observations": len(values),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(forecast(**json.load(sys.stdin)), sys.stdout, allow_nan=False)
