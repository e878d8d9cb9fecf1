"""The dry run of an experiment: how many jobs it is, and the most that they could cost."""

from pathlib import Path

from pydantic import BaseModel

from cerebrum.experiments.design import ExperimentDesign
from cerebrum.experiments.variants import CompiledVariants
from cerebrum.jobs.estimate import estimate_cost
from cerebrum.payloads.experiments import EXPERIMENT
from cerebrum.payloads.job import JobInput
from cerebrum.payloads.plan import Plan


class VariantEstimate(BaseModel):
    name: str
    jobs: int
    models: list[str]
    """The first choice of each of its levels and judges."""
    each_level_once_usd: float
    worst_case_usd: float


class ExperimentEstimate(BaseModel):
    rows: int
    jobs: int
    max_cost_usd: float
    variants: list[VariantEstimate]
    scorers: VariantEstimate
    each_level_once_usd: float
    worst_case_usd: float
    """What the whole data set could need. The experiment stops at `max_cost_usd` all the same."""


def estimate_experiment(design: ExperimentDesign, compiled: CompiledVariants) -> ExperimentEstimate:
    """Price every job as the largest row's. The rows' `files` are paths."""
    row = max(
        design.rows,
        key=lambda row: (
            len(row.model_dump_json()) + sum(Path(file).stat().st_size for file in row.files)
        ),
    )
    job = JobInput(
        prompt=row.prompt,
        inputs=row.inputs,
        files=row.files,
        compute=design.compute,
        project=design.project,
    )

    def estimate(name: str, plan: Plan, scenario_id: str, jobs: int) -> VariantEstimate:
        one = estimate_cost(plan, scenario_id, job, list(map(Path, row.files)))
        return VariantEstimate(
            name=name,
            jobs=jobs,
            models=list(dict.fromkeys(level.candidates[0] for level in one.levels)),
            each_level_once_usd=round(one.each_level_once_usd * jobs, 6),
            worst_case_usd=round(one.worst_case_usd * jobs, 6),
        )

    each = len(design.rows) * design.repeat
    variants = [
        estimate(variant.name, plan, variant.bundle.root, each)
        for variant, plan in zip(design.variants, compiled.plans, strict=True)
    ]
    scorers = estimate("(scorers)", compiled.scoring_plan, EXPERIMENT, each * len(variants))
    return ExperimentEstimate(
        rows=len(design.rows),
        jobs=scorers.jobs,
        max_cost_usd=design.max_cost_usd,
        variants=variants,
        scorers=scorers,
        each_level_once_usd=round(sum(e.each_level_once_usd for e in (*variants, scorers)), 6),
        worst_case_usd=round(sum(e.worst_case_usd for e in (*variants, scorers)), 6),
    )
