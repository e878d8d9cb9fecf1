"""Reading a stored experiment as a tuning."""

import asyncio

from cerebrum.errors import ErrorCode, InputError
from cerebrum.experiments.design import scenario_of
from cerebrum.experiments.reader import find_experiment, read_experiment
from cerebrum.payloads.tuning import TuningReport
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database


async def read_tuning(database: Database, experiment_id: str, tolerance: float) -> TuningReport:
    """Return the proposal, from the rows that every candidate has finished so far."""
    from cerebrum.experiments.tuning.report import build_tuning_report  # It imports NumPy.

    spec = (await find_experiment(database, experiment_id)).spec
    if spec.variants[0].level is None:
        message = f"The experiment '{experiment_id}' tunes no level. Start one with `tune`."
        raise InputError(ErrorCode.INVALID_INPUT, message)
    scenario = scenario_of(await BlobStore(database).get_bundle(spec.bundle_ref))
    experiment = await read_experiment(database, experiment_id)
    return await asyncio.to_thread(build_tuning_report, experiment, scenario, tolerance)
