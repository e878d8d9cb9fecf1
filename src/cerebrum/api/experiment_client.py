"""The Python clients' methods for experiments."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack
from urllib.parse import quote

from cerebrum.api import client_calls
from cerebrum.api.client_calls import ApiCall, M
from cerebrum.api.schemas import Page
from cerebrum.experiments.report import ExperimentReport
from cerebrum.payloads.experiments import Experiment, ExperimentRow
from cerebrum.payloads.files import JobFile
from cerebrum.payloads.job import UNFINISHED
from cerebrum.payloads.tuning import TuningReport
from cerebrum.spec.scenario import Compute

_Rows = Iterable[Mapping[str, Any]] | Path


class ExperimentFields(TypedDict, total=False):
    id: str
    models: Sequence[str]
    against: Sequence[str]
    tune: str
    repeat: int
    compute: Compute
    parallel: int
    repo: str
    ref: str
    labels: Mapping[str, str]


class ExperimentMethods(ABC):
    @abstractmethod
    def _send(self, call: ApiCall[M]) -> M: ...

    def start_experiment(
        self, scenario: str, rows: _Rows, *, max_cost_usd: float, **fields: Unpack[ExperimentFields]
    ) -> ExperimentReport:
        """Start an experiment on rows, or on a data set's file. A `Path` in `files` is added."""
        given = _read(rows)
        added = {path: self._send(client_calls.add_file(path, None)) for path in _paths(given)}
        return self._send(_start(scenario, given, added, max_cost_usd, fields))

    def experiments(self, *, limit: int = 50) -> list[ExperimentRow]:
        """List the tenant's experiments, newest first."""
        return self._send(_list(limit)).items

    def get_experiment(self, experiment_id: str) -> ExperimentReport:
        return self._send(_get(experiment_id, "", ExperimentReport))

    def get_trials(self, experiment_id: str) -> Experiment:
        """Return the experiment's rows, and each job's output, scores and cost."""
        return self._send(_get(experiment_id, "/trials", Experiment))

    def get_tuning(self, experiment_id: str, *, tolerance: float = 0.01) -> TuningReport:
        """Return the cascade that an experiment started with `tune` proposes."""
        return self._send(_get(experiment_id, f"/tuning?tolerance={tolerance}", TuningReport))

    def wait_for_experiment(
        self, experiment_id: str, *, timeout_s: float | None = None
    ) -> ExperimentReport:
        for pause_s in client_calls.poll_intervals(experiment_id, timeout_s):
            if self._send(_get(experiment_id, "/progress", ExperimentRow)).status not in UNFINISHED:
                break
            time.sleep(pause_s)
        return self.get_experiment(experiment_id)

    def resume_experiment(
        self, experiment_id: str, *, max_cost_usd: float | None = None
    ) -> ExperimentReport:
        """Run the rows that an ended experiment lacks. `max_cost_usd` is its new total."""
        return self._send(_resume(experiment_id, max_cost_usd))

    def cancel_experiment(self, experiment_id: str) -> ExperimentReport:
        return self._send(ApiCall("POST", f"{_path(experiment_id)}/cancel", ExperimentReport))


class AsyncExperimentMethods(ABC):
    @abstractmethod
    async def _send(self, call: ApiCall[M]) -> M: ...

    async def start_experiment(
        self, scenario: str, rows: _Rows, *, max_cost_usd: float, **fields: Unpack[ExperimentFields]
    ) -> ExperimentReport:
        given = await asyncio.to_thread(_read, rows)
        added = {
            path: await self._send(await asyncio.to_thread(client_calls.add_file, path, None))
            for path in _paths(given)
        }
        return await self._send(_start(scenario, given, added, max_cost_usd, fields))

    async def experiments(self, *, limit: int = 50) -> list[ExperimentRow]:
        return (await self._send(_list(limit))).items

    async def get_experiment(self, experiment_id: str) -> ExperimentReport:
        return await self._send(_get(experiment_id, "", ExperimentReport))

    async def get_trials(self, experiment_id: str) -> Experiment:
        return await self._send(_get(experiment_id, "/trials", Experiment))

    async def get_tuning(self, experiment_id: str, *, tolerance: float = 0.01) -> TuningReport:
        return await self._send(_get(experiment_id, f"/tuning?tolerance={tolerance}", TuningReport))

    async def wait_for_experiment(
        self, experiment_id: str, *, timeout_s: float | None = None
    ) -> ExperimentReport:
        for pause_s in client_calls.poll_intervals(experiment_id, timeout_s):
            progress = await self._send(_get(experiment_id, "/progress", ExperimentRow))
            if progress.status not in UNFINISHED:
                break
            await asyncio.sleep(pause_s)
        return await self.get_experiment(experiment_id)

    async def resume_experiment(
        self, experiment_id: str, *, max_cost_usd: float | None = None
    ) -> ExperimentReport:
        return await self._send(_resume(experiment_id, max_cost_usd))

    async def cancel_experiment(self, experiment_id: str) -> ExperimentReport:
        return await self._send(ApiCall("POST", f"{_path(experiment_id)}/cancel", ExperimentReport))


def _read(rows: _Rows) -> list[Mapping[str, Any]]:
    if not isinstance(rows, Path | str):
        return list(rows)
    from cerebrum.experiments.datasets import read_dataset

    return [
        row.model_dump(exclude_unset=True) | {"files": list(map(Path, row.files))}
        for row in read_dataset(rows)
    ]


def _paths(rows: Sequence[Mapping[str, Any]]) -> set[Path]:
    return {file for row in rows for file in row.get("files", ()) if isinstance(file, Path)}


def _start(
    scenario: str,
    rows: Sequence[Mapping[str, Any]],
    added: Mapping[Path, JobFile],
    max_cost_usd: float,
    fields: ExperimentFields,
) -> ApiCall[ExperimentReport]:
    def file_id(file: client_calls.GivenFile) -> str:
        stored = added[file] if isinstance(file, Path) else file
        return stored if isinstance(stored, str) else stored.id

    body = {
        "scenario": scenario,
        "rows": [{**row, "files": list(map(file_id, row.get("files", ())))} for row in rows],
        "max_cost_usd": max_cost_usd,
        "id": f"experiment-{secrets.token_hex(5)}",  # With an id, the request is safe to repeat.
        **fields,
    }
    return ApiCall("POST", "/v1/experiments", ExperimentReport, body)


def _list(limit: int) -> ApiCall[Page[ExperimentRow]]:
    return ApiCall("GET", f"/v1/experiments?limit={limit}", Page[ExperimentRow])


def _get(experiment_id: str, part: str, model: type[M]) -> ApiCall[M]:
    return ApiCall("GET", _path(experiment_id) + part, model)


def _resume(experiment_id: str, max_cost_usd: float | None) -> ApiCall[ExperimentReport]:
    path, body = f"{_path(experiment_id)}/resume", {"max_cost_usd": max_cost_usd}
    return ApiCall("POST", path, ExperimentReport, body, repeatable=False)


def _path(experiment_id: str) -> str:
    return f"/v1/experiments/{quote(experiment_id, safe='')}"
