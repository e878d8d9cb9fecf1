"""Routing through the product's own commands: how often it is right, and how fast.

The data folder holds `anchors.jsonl`, `train.jsonl` and `validation.jsonl`, each of {text, label}.
A label of null marks a request that is out of scope.
"""

import argparse
import asyncio
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path

from benchmarks.routing_plot import plot
from benchmarks.routing_rig import Peer, Result, Rig, ask_peer, by_label, holds, records, rig
from benchmarks.routing_timing import pickup, timing
from cerebrum.programs.conda import cache_dir

WITH_ANCHORS, AFTER_LEARNING = Result(0.87, 0.75), Result(0.91, 0.78)
PEER = ("semantic-router==1.1.1", "fastembed>=0.10,<0.11")
REWARDS = (300, 1_000, 3_000)
CURVES = {"All rewards right": 0, "A tenth of them wrong": 0.1}


def accuracy(stack: Rig, data: Path, peer: Peer, plot_file: Path | None) -> bool:
    validation = data / "validation.jsonl"
    stack.register(by_label(records(data / "anchors.jsonl")))
    anchors = stack.judge(validation)
    passed = _meets("With anchors", anchors, WITH_ANCHORS)
    passed &= _beats_peer(peer, data, anchors)
    stack.command("learn", "--file", data / "train.jsonl")
    passed &= _meets("After learn", stack.judge(validation), AFTER_LEARNING)
    stack.command("learn", "--use", 0)
    curves: dict[str, dict[int, float]] = {}
    for name, wrong in CURVES.items():
        curve = curves[name] = {0: anchors.right, **dict(_curve(stack, data, wrong))}
        passed &= holds(f"{name}: accuracy rose", curve[REWARDS[-1]] > anchors.right)
        stack.command("learn", "--use", 0)
        stack.command("learn", "--skip-rewards")
    if plot_file:
        plot_file.write_text(plot(curves))
    return passed


def _beats_peer(peer: Peer, data: Path, ours: Result) -> bool:
    lines = records(data / "validation.jsonl")
    answers = peer.answers
    # It has no threshold of its own, so it gets the best one that declines as much as we do.
    strays = sorted(a[1] for a, line in zip(answers, lines, strict=True) if line["label"] is None)
    least = strays[max(0, round(ours.declined * len(strays)) - 1)]
    theirs = Result.of(lines, [name if score > least else None for name, score in answers])
    print(f"semantic-router, never declining: {Result.of(lines, [a[0] for a in answers])}")
    return holds(f"semantic-router, declining as often: {theirs}", ours.right > theirs.right)


def _meets(name: str, result: Result, target: Result) -> bool:
    met = result.right >= target.right and result.declined >= target.declined
    return holds(f"{name}: {result} (targets: {target.right:.0%}, {target.declined:.0%})", met)


def _curve(stack: Rig, data: Path, wrong: float) -> Iterator[tuple[int, float]]:
    """Route requests from the training split, name the right capability for each, and learn."""
    anchors = {line["text"] for line in records(data / "anchors.jsonl")}
    lines = [r for r in records(data / "train.jsonl") if r["label"] and r["text"] not in anchors]
    rng, labels = random.Random(0), sorted(by_label(lines))
    lines = rng.sample(lines, REWARDS[-1])
    for line in lines[:: round(1 / wrong)] if wrong else []:
        line["label"] = rng.choice([label for label in labels if label != line["label"]])
    for start, count in zip((0, *REWARDS), REWARDS, strict=False):
        asyncio.run(_reward(stack, lines[start:count]))
        _, (trained,) = stack.command("learn")
        result = stack.judge(data / "validation.jsonl")
        refused = "" if trained["promoted"] else " (the gate refused the checkpoint)"
        print(f"{count:,} rewards, {wrong:.0%} wrong: {result}{refused}")
        yield count, result.right


async def _reward(stack: Rig, lines: list[dict]) -> None:
    async with aclosing(stack.client()) as client:
        decisions = await client.route([line["text"] for line in lines])
        rewards = (
            client.reward(decision.decision_id, tenant=None, capability=line["label"])
            for decision, line in zip(decisions, lines, strict=True)
        )
        await asyncio.gather(*rewards)


def _installed_peer() -> Path:
    folder = cache_dir() / "benchmark-peer"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", *PEER], check=True)
    return folder / "bin" / "python"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["accuracy", "timing"])
    parser.add_argument("--plot", type=Path, help="the SVG file to write")
    parser.add_argument("--peer", type=Path, help="a Python that has semantic-router and fastembed")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # A run that is cut short keeps its figures.
    peer, passed = ask_peer(args.peer or _installed_peer(), args.data), True
    with rig(args.data) as stack:
        if args.only != "accuracy":
            passed &= timing(stack, args.data, peer) & pickup(stack)
        if args.only != "timing":
            passed &= accuracy(stack, args.data, peer, args.plot)
    return passed


if __name__ == "__main__":
    sys.exit(not main())
