"""`forecast`: a series, given or queried, carried forward with prediction intervals."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from typing import Any

from pydantic import Field

from cerebrum.brain.targets.base import BuiltIn, Call, Timed, Traits, Worker
from cerebrum.brain.targets.database import Query, parameters, query
from cerebrum.errors import CerebrumError
from cerebrum.plugins.api import register_target
from cerebrum.spec.scenario import Seconds
from cerebrum.text import clip

_FEWEST, _MOST, _FURTHEST = 4, 100_000, 1_000
_SERIES = {"type": "array", "description": "The numbers so far, oldest first."}


class Series(Timed):
    values: list[float] | None = None
    sql: str | None = None
    url: str | None = None
    column: str | None = None
    horizon: int = Field(7, gt=0, le=_FURTHEST)
    season: int | None = Field(None, ge=2)
    level: float = Field(0.95, gt=0, lt=1)
    timeout_s: Seconds = 120.0


@register_target("forecast")
class Forecast(BuiltIn[Series]):
    model = Series
    spellings = {"query": "sql", "series": "values", "data": "values", "periods": "horizon"}

    async def traits(self, spec: Series, worker: Worker) -> Traits:
        horizon = {"type": "integer", "minimum": 1, "maximum": _FURTHEST, "default": spec.horizon}
        needed: dict[str, Any] = {name: {} for name in parameters(spec.sql or "")}
        if spec.sql is None and spec.values is None:
            needed["values"] = _SERIES
        properties = needed | {"horizon": horizon}
        return Traits(arguments={"type": "object", "required": [*needed], "properties": properties})

    async def run(self, call: Any) -> Any:
        spec = self.spec(call.fields)
        values = [_number(item, spec.column) for item in await _items(spec, call)]
        fewest = max(_FEWEST, 2 * (spec.season or 0))
        if not fewest <= len(values) <= _MOST:
            raise _unfit(f"it takes {fewest} to {_MOST:,} numbers, and has {len(values):,}.")
        horizon = call.arguments.get("horizon", spec.horizon)
        if type(horizon) is not int or not 0 < horizon <= _FURTHEST:
            raise _unfit(f"`horizon` must be a whole number from 1 to {_FURTHEST:,}.")
        asked = {"values": values, "horizon": horizon, "season": spec.season, "level": spec.level}
        return await _in_a_process(asked)


async def _items(spec: Series, call: Call) -> list[Any]:
    if spec.sql is None:
        given = spec.values or call.arguments.get("values")
        return given if isinstance(given, list) else []
    found = await query(Query(sql=spec.sql, url=spec.url, max_rows=_MOST), call)
    if found["truncated"]:
        raise _unfit(f"its query gives more than {_MOST:,} rows.")
    return list(found["rows"])


def _number(item: Any, column: str | None) -> float:
    """Of a row, the named column or else the last."""
    if isinstance(item, dict) and item:
        item = item.get(column) if column else [*item.values()][-1]
    if type(item) not in (int, float) or abs(item) > 1e150:
        raise _unfit(f"its series holds {clip(json.dumps(item), 60)}, which is no usable number.")
    return float(item)


async def _in_a_process(asked: dict[str, Any]) -> Any:
    """Fitting holds the interpreter's lock, and the library would stay in the worker's memory."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "cerebrum.brain.forecasting"),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        out, err = await process.communicate(json.dumps(asked).encode())
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        why = err.decode(errors="replace").strip().rpartition("\n")[2]
        raise CerebrumError("target_failed", f"no forecast could be fitted: {why}")
    return json.loads(out)


def _unfit(why: str) -> CerebrumError:
    return CerebrumError("invalid_arguments", why)
