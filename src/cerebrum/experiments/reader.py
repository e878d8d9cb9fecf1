"""Reads experiments from Postgres. It needs neither Temporal nor a worker."""

from datetime import datetime

from cerebrum.errors import ErrorCode, InputError
from cerebrum.payloads.experiments import Experiment, ExperimentRow, Variant
from cerebrum.store.blobs import BlobStore
from cerebrum.store.database import Database
from cerebrum.store.experiments import ExperimentStore, StoredExperiment
from cerebrum.util.text import clip


async def find_experiment(
    database: Database, experiment_id: str, tenant: str | None = None
) -> StoredExperiment:
    """Raise the same error for another tenant's experiment as for one that does not exist."""
    found = await ExperimentStore(database).find(experiment_id)
    if found is None or tenant not in (None, found.tenant):
        name = clip(experiment_id, 300)
        message = f"There is no experiment '{name}'. `cerebrum experiments` lists them."
        raise InputError(ErrorCode.UNKNOWN_JOB, message)
    return found


async def read_experiment(
    database: Database,
    experiment_id: str,
    tenant: str | None = None,
    *,
    with_outputs: bool = True,
    only_row: int | None = None,
) -> Experiment:
    """Return the experiment as it stands, with all its rows and trials or those of `only_row`."""
    found, store = await find_experiment(database, experiment_id, tenant), ExperimentStore(database)
    rounds = None
    if only_row is not None:
        size = found.spec.rows
        rounds = list(range(only_row, size * found.spec.repeat, size)) if only_row >= 0 else []
    trials = await store.trials(experiment_id, rounds, with_outputs=with_outputs)
    load = await BlobStore(database).loader(trial.output for trial in trials if trial.output)
    for trial in trials:
        trial.data.output = load(trial.output) if trial.output else None
    return Experiment(
        **found.model_dump(include=set(Experiment.model_fields) - {"variants"}),
        repeat=found.spec.repeat,
        rows=await store.rows(experiment_id, only_row),
        variants=[Variant(**dict(variant)) for variant in found.spec.variants],
        trials=[trial.data for trial in trials],
    )


async def list_experiments(
    database: Database,
    tenant: str | None = None,
    limit: int = 50,
    before: tuple[datetime, str] | None = None,
) -> list[ExperimentRow]:
    """List experiments, newest first. `before` is the start and the id of the last one seen."""
    found = await ExperimentStore(database).newest(tenant, limit, before)
    return [ExperimentRow(**dict(each)) for each in found]
