"""The `learn` command."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, BinaryIO

import click

from cerebrum.cli import output
from cerebrum.cli.brain_connection import effective_settings, with_brain
from cerebrum.cli.input_files import read_records
from cerebrum.errors import ErrorCode, InputError
from cerebrum.settings import Environment
from cerebrum.util.text import clip

if TYPE_CHECKING:
    from cerebrum.brain.client import BrainClient
    from cerebrum.payloads.activities.routing import TrainResult


@click.command()
@click.option("--file", type=click.File("rb"), help="JSON Lines, each with a `text` and a `label`.")
@click.option("--skip-rewards", is_flag=True, help="Skip the rewards not yet learned.")
@click.option("--list", "listing", is_flag=True, help="List the checkpoints.")
@click.option("--rollback", is_flag=True, help="Go back to what the live checkpoint replaced.")
@click.option("--use", type=click.IntRange(0), help="Make this checkpoint live; 0 is none.")
@output.json_option
def learn(
    file: BinaryIO | None,
    skip_rewards: bool,
    listing: bool,
    rollback: bool,
    use: int | None,
    as_json: bool,
) -> None:
    """Train routing on rewards and labelled requests. Exits 1 if the result does worse."""
    if sum((bool(file or skip_rewards), listing, rollback, use is not None)) > 1:
        raise InputError(
            ErrorCode.INVALID_INPUT, "Do one at a time: train, --list, --rollback or --use."
        )
    if listing:
        return _list_checkpoints(as_json)
    if rollback or use is not None:
        return _roll_back(use, as_json)
    trained = _train(file, skip_rewards)
    for warning in trained.warnings:
        output.note(f"warning: {warning}", "yellow")
    output.echo_json(trained.model_dump()) if as_json else output.echo(_summary(trained))
    sys.exit(not trained.promoted)


def _train(file: BinaryIO | None, skip_rewards: bool) -> TrainResult:
    from cerebrum.brain.examples import parse_labelled
    from cerebrum.brain.registry.loader import load_registry
    from cerebrum.brain.store.trainings import TrainingStore
    from cerebrum.brain.training import training_queue
    from cerebrum.store.database import Database

    examples = (
        parse_labelled(read_records(file), load_registry(effective_settings())) if file else []
    )
    shown = [""]

    def show(line: str) -> None:
        if line != shown[0]:
            output.note(line)
        shown[0] = line

    async def work(_: BrainClient, env: Environment) -> TrainResult:
        async with Database(env["DATABASE_URL"], retry_forever=False) as database:
            queue = TrainingStore(database)
            return await training_queue.learn(queue, examples, skip_rewards=skip_rewards, show=show)

    return with_brain(work)


def _summary(trained: TrainResult) -> str:
    figures = (
        f"Trained on {trained.examples:,} examples. Of {trained.held_out:,} held out, "
        f"{trained.accuracy:.1%} are right, against {trained.previous_accuracy:.1%} before."
    )
    if trained.promoted:
        return f"{figures} Checkpoint {trained.checkpoint} is live."
    return f"{figures} Routing is unchanged. {trained.refusal} Check the labels and rewards."


def _list_checkpoints(as_json: bool) -> None:
    from cerebrum.brain.store.checkpoints import CheckpointStore, CheckpointSummary
    from cerebrum.store.database import Database

    async def work(_: BrainClient, env: Environment) -> list[CheckpointSummary]:
        async with Database(env["DATABASE_URL"], retry_forever=False) as database:
            return await CheckpointStore(database).listing()

    checkpoints = with_brain(work)
    if as_json:
        return output.echo_json(
            [asdict(c) | {"created_at": c.created_at.isoformat()} for c in checkpoints]
        )
    rows = (
        (
            *(c.checkpoint, "live" * c.live, str(c.created_at)[:19], c.examples),
            f"{c.accuracy:.1%}",
            "itself" if c.automatic else "learn",
            clip(", ".join(["(all tenants)"] * c.shared + c.tenants), 60),
        )
        for c in checkpoints
    )
    headings = ("CHECKPOINT", "", "TRAINED", "EXAMPLES", "HELD-OUT ACCURACY", "BY", "FOR")
    return output.table(headings, rows)


def _roll_back(to: int | None, as_json: bool) -> None:
    live = with_brain(lambda client, _: client.roll_back(to))
    if as_json:
        output.echo_json({"checkpoint": live})
    else:
        output.echo(f"Checkpoint {live} is live." if live else "Routing uses the registry alone.")
