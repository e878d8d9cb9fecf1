"""Routing through the product's own commands: how often it is right, and how fast.

The data folder holds `anchors.jsonl`, `train.jsonl` and `validation.jsonl`, each of {text, label}.
A label of null marks a request that is out of scope.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.routing_plot import plot
from benchmarks.routing_rig import Result, Rig, by_label, records, rig
from cerebrum.knowledge.setup import Setup
from cerebrum.programs.conda import cache_dir

WITH_ANCHORS, AFTER_LEARNING = Result(0.87, 0.75), Result(0.91, 0.78)
MOST_DURING_TRAINING, MOST_AT_TEN_TIMES = 1.5, 2
PEER = ("semantic-router==1.1.1", "fastembed>=0.10,<0.11")
REWARDS = (300, 1_000, 3_000)
WRONG = 0.1
TIMED = 300


def accuracy(data: Path, peer_python: Path, plot_file: Path | None) -> bool:
    validation = data / "validation.jsonl"
    curves: dict[str, dict[int, float]] = {}

    def trace(name: str, stack: Rig, wrong: float) -> bool:
        curve = curves[name] = {0: anchors.right}
        for count, result in _curve(stack, data, wrong):
            curve[count] = result.right
            if plot_file:
                plot_file.write_text(plot(curves))
        return _holds(f"{name}: accuracy rose", curve[REWARDS[-1]] > anchors.right)

    with rig(data) as stack:
        anchors = stack.judge(validation)
        passed = _meets("With anchors", anchors, WITH_ANCHORS)
        passed &= _beats_peer(peer_python, data, anchors)
        stack.command("learn", "--file", data / "train.jsonl")
        passed &= _meets("After learn", stack.judge(validation), AFTER_LEARNING)
        stack.command("learn", "--use", 0)
        passed &= trace("All rewards right", stack, 0)
    with rig(data) as stack:
        return trace("A tenth of them wrong", stack, WRONG) and passed


def _beats_peer(python: Path, data: Path, ours: Result) -> bool:
    lines = records(data / "validation.jsonl")
    answers = _peer(python, data, [line["text"] for line in lines])
    # It has no threshold of its own, so it gets the best one that declines as much as we do.
    strays = sorted(a[1] for a, line in zip(answers, lines, strict=True) if line["label"] is None)
    least = strays[max(0, round(ours.declined * len(strays)) - 1)]
    peer = Result.of(lines, [name if score > least else None for name, score, _ in answers])
    print(f"semantic-router, never declining: {Result.of(lines, [a[0] for a in answers])}")
    return _holds(f"semantic-router, declining as often: {peer}", ours.right > peer.right)


def _meets(name: str, result: Result, target: Result) -> bool:
    met = result.right >= target.right and result.declined >= target.declined
    return _holds(f"{name}: {result} (targets: {target.right:.0%}, {target.declined:.0%})", met)


def _holds(figure: str, met: bool) -> bool:
    print(f"{figure} [{'met' if met else 'MISSED'}]")
    return met


def _curve(stack: Rig, data: Path, wrong: float) -> Iterator[tuple[int, Result]]:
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
        yield count, result


async def _reward(stack: Rig, lines: list[dict]) -> None:
    client = stack.client()
    left = zip(await client.route([line["text"] for line in lines]), lines, strict=True)

    async def work() -> None:
        for decision, line in left:
            await client.reward(decision.decision_id, tenant=None, capability=line["label"])

    await asyncio.gather(*(work() for _ in range(8)))


def timing(data: Path, peer_python: Path) -> bool:
    texts = [line["text"] for line in records(data / "validation.jsonl")]
    train = data / "train.jsonl"
    peer = [seconds for *_, seconds in _peer(peer_python, data, texts)]
    _report("semantic-router, in its caller's process", peer)
    with rig(data) as stack:
        idle = _report("One request", _latencies(stack, texts))
        command = [sys.executable, "-m", "cerebrum", "learn", "--file", str(train)]
        began, quiet = time.perf_counter(), subprocess.DEVNULL
        with subprocess.Popen(command, env=stack.home.env, stdout=quiet, stderr=quiet) as learning:
            latencies = _latencies(stack, texts, lambda _: learning.poll() is None)
        busy = _report(f"During a training of {time.perf_counter() - began:.0f} s", latencies)
        passed = _holds(f"That training exited with {learning.returncode}", not learning.returncode)
        passed &= _within("during training", busy / idle, MOST_DURING_TRAINING)
        stack.command("learn", "--use", 0)
        many = {
            f"{label}_{part}": own[part::10]
            for label, own in by_label(records(train)).items()
            for part in range(10)
        }
        stack.register(many)
        first_s, _ = stack.command("route", "warm up")
        name = f"At {len(many):,} capabilities (the first request took {first_s:.0f} s)"
        large = _report(name, _latencies(stack, texts))
        passed &= _within("at ten times the capabilities", large / idle, MOST_AT_TEN_TIMES)
        stack.register(by_label(records(data / "anchors.jsonl")))
        stack.command("route", "warm up")
        file_s, _ = stack.command("route", "--file", data / "validation.jsonl")
        times = f"route --file {file_s:.1f} s, semantic-router {sum(peer):.1f} s"
        return _holds(f"{len(texts):,} requests: {times}", file_s <= sum(peer)) and passed


def _within(when: str, ratio: float, most: float) -> bool:
    return _holds(f"p95 {when}: {ratio:.2f} times idle (at most {most})", ratio <= most)


def _latencies(
    stack: Rig, texts: list[str], going: Callable[[int], bool] = lambda count: count < TIMED
) -> list[float]:
    async def measure() -> list[float]:
        client, latencies = stack.client(), []
        await client.route(["connect"])
        for text in cycle(texts):
            if not going(len(latencies)):
                break
            began = time.perf_counter()
            (decision,) = await client.route([text])
            latencies.append(time.perf_counter() - began)
            assert decision.candidates, decision
        return latencies

    return asyncio.run(measure())


def _report(name: str, latencies: list[float]) -> float:
    p95 = statistics.quantiles(latencies, n=20)[-1]
    print(f"{name}: median {statistics.median(latencies) * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms")
    return p95


def _peer(python: Path, data: Path, texts: list[str]) -> list[tuple[str, float, float]]:
    """For each text: its route, its score, and the seconds that it took."""
    embedder = Setup.read({}).embedder
    for name in ("tokenizer.json", "tokenizer_config.json", embedder.model_file, "config.json"):
        folder = Path(hf_hub_download(embedder.model, name)).parent
    anchors = by_label(records(data / "anchors.jsonl"))
    job = {
        "model": embedder.model,
        "width": embedder.dimensions,
        "folder": str(folder),
        "threads": max(1, (os.cpu_count() or 1) - 1),
        "phrases": {name: [name.replace("_", " "), *own] for name, own in anchors.items()},
        "texts": texts,
    }
    command = [python, "-P", Path(__file__).with_name("routing_peer.py")]
    done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True)
    done.check_returncode()
    return json.loads(done.stdout)["answers"]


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
    peer = args.peer or _installed_peer()
    accurate = args.only == "timing" or accuracy(args.data, peer, args.plot)
    return (args.only == "accuracy" or timing(args.data, peer)) and accurate


if __name__ == "__main__":
    sys.exit(not main())
