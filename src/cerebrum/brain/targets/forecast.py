"""The `forecast` target: extend a given or queried series, with prediction intervals."""

import asyncio
import json
import os
import sys
from typing import Any

from pydantic import Field

from cerebrum.brain.targets.base import (
    BuiltInCall,
    BuiltInKind,
    TargetResources,
    TargetTraits,
    TimedSpec,
)
from cerebrum.brain.targets.database import DatabaseSpec, parameters, run_query
from cerebrum.errors import CerebrumError, ErrorCode
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import Seconds
from cerebrum.util.text import clip

_MIN_POINTS, _MAX_POINTS, _MAX_HORIZON = 4, 100_000, 1_000
_HORIZON = {"type": "integer", "minimum": 1, "maximum": _MAX_HORIZON}
_SERIES = {"type": "array", "description": "The numbers so far, oldest first."}


class ForecastSpec(TimedSpec):
    values: list[float] | None = None
    sql: str | None = None
    url: str | None = None
    column: str | None = None
    horizon: int = Field(7, gt=0, le=_MAX_HORIZON)
    season: int | None = Field(None, ge=2)
    level: float = Field(0.95, gt=0, lt=1)
    timeout_s: Seconds = 120.0


@register_target("forecast")
class ForecastKind(BuiltInKind[ForecastSpec]):
    model = ForecastSpec
    aliases = {"query": "sql", "series": "values", "data": "values", "periods": "horizon"}

    async def traits(self, spec: ForecastSpec, resources: TargetResources) -> TargetTraits:
        horizon = {**_HORIZON, "default": spec.horizon}
        needed: dict[str, Any] = {name: {} for name in parameters(spec.sql or "")}
        if spec.sql is None and spec.values is None:
            needed["values"] = _SERIES
        properties = needed | {"horizon": horizon}
        return TargetTraits(
            arguments={"type": "object", "required": [*needed], "properties": properties}
        )

    async def run(self, call: Any) -> Any:
        spec = self.spec(call.fields)
        values = [_to_number(item, spec.column) for item in await _load_series(spec, call)]
        least = max(_MIN_POINTS, 2 * (spec.season or 0))
        if not least <= len(values) <= _MAX_POINTS:
            raise _invalid(f"it takes {least} to {_MAX_POINTS:,} numbers, and has {len(values):,}.")
        horizon = call.arguments.get("horizon", spec.horizon)
        if type(horizon) is not int or not 0 < horizon <= _MAX_HORIZON:
            raise _invalid(f"`horizon` must be a whole number from 1 to {_MAX_HORIZON:,}.")
        request = {"values": values, "horizon": horizon, "season": spec.season, "level": spec.level}
        return await _fit_in_subprocess(request)


async def _load_series(spec: ForecastSpec, call: BuiltInCall) -> list[Any]:
    if spec.sql is None:
        given = spec.values or call.arguments.get("values")
        return given if isinstance(given, list) else []
    result = await run_query(DatabaseSpec(sql=spec.sql, url=spec.url, max_rows=_MAX_POINTS), call)
    if result["truncated"]:
        raise _invalid(f"its query gives more than {_MAX_POINTS:,} rows.")
    return list(result["rows"])


def _to_number(item: Any, column: str | None) -> float:
    """Return the item as a number. For a row, use the named column or else the last."""
    if isinstance(item, dict) and item:
        item = item.get(column) if column else [*item.values()][-1]
    if type(item) not in (int, float) or abs(item) > 1e150:
        raise _invalid(f"its series holds {clip(json.dumps(item), 60)}, which is no usable number.")
    return float(item)


async def _fit_in_subprocess(request: dict[str, Any]) -> Any:
    """Fit in a subprocess: fitting holds the GIL, and statsmodels would stay in memory."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "cerebrum.brain.forecaster"),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        out, err = await process.communicate(json.dumps(request).encode())
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        reason = err.decode(errors="replace").strip().rpartition("\n")[2]
        raise CerebrumError(ErrorCode.TARGET_FAILED, f"no forecast could be fitted: {reason}")
    return json.loads(out)


def _invalid(reason: str) -> CerebrumError:
    return CerebrumError(ErrorCode.INVALID_ARGUMENTS, reason)
