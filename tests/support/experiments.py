"""Running experiments on an engine's stack, without a command's process."""

import textwrap

from cerebrum.experiments import runs
from cerebrum.experiments.design import ExperimentDesign, VariantSource, name_variants
from cerebrum.jobs.client import connect
from cerebrum.jobs.loader import load_bundle
from cerebrum.payloads.experiments import DataRow
from tests.support.engine import unique


def design(engine, body, rows, *, models=(), level=None, max_cost_usd=1, **options):
    """`rows` are DataRow's fields, or prompts that expect `ok`."""
    bundle = load_bundle(engine.write(textwrap.dedent(body)), engine.scenarios)
    variants = name_variants((bundle.root, bundle), models, [])
    if level:
        variants = [VariantSource(model, bundle, model, level) for model in models]
    rows = [{"prompt": row, "expected": "ok"} if isinstance(row, str) else row for row in rows]
    return ExperimentDesign(bundle, variants, [DataRow(**r) for r in rows], max_cost_usd, **options)


async def start(engine, planned, name=None):
    name = name or unique("e")
    async with connect(engine.stack.env) as client:
        await runs.start(client, name, planned, is_confirmed=True)
    return name


async def ended(engine, name):
    async with connect(engine.stack.env) as client:
        return await runs.wait(client, name)


async def run(engine, planned, name=None):
    return await ended(engine, await start(engine, planned, name))
