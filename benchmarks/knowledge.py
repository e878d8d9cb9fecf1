"""Retrieval through the product's own commands: how well it ranks, and how it scales.

The data folder holds `paragraphs.jsonl` ({id, text}) and `questions.jsonl` ({text, label}).
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from cerebrum.knowledge.client import connect_knowledge
from tests.support.stack import Home

FIRST, TOP_FIVE = 0.93, 0.99
MOST_GROWTH = 1.25  # in the time for each chunk, from the smallest size to the largest
SECTIONS_PER_FILE = 10
SEARCHES = 50


@contextmanager
def _stack(embedder: str) -> Iterator[tuple[Home, Path]]:
    """A fresh stack whose embedder and Qdrant are loaded, so that neither start is timed."""
    with TemporaryDirectory() as name:
        home = Home(Path(name) / "home", EMBEDDING_PROVIDER=embedder, CEREBRUM_ALWAYS_ON="all")
        folder = Path(name) / "hub"
        folder.mkdir()
        try:
            (folder / "warm.txt").write_text("Warm up.")
            _timed(home, "ingest", folder)
            _timed(home, "search", "warm")
            (folder / "warm.txt").unlink()
            yield home, folder
        finally:
            home.down()


def _timed(home: Home, *args: object) -> tuple[float, list[dict]]:
    began = time.perf_counter()
    done = home.cli("knowledge", *args, "--json", timeout=7200)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, [json.loads(line) for line in done.stdout.splitlines()]


def _records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def accuracy(data: Path, embedder: str) -> bool:
    paragraphs, questions = _records(data / "paragraphs.jsonl"), _records(data / "questions.jsonl")
    with _stack(embedder) as (home, folder):
        for paragraph in paragraphs:
            (folder / f"{paragraph['id']}.txt").write_text(paragraph["text"], encoding="utf-8")
        ingest_s, _ = _timed(home, "ingest", folder)
        search_s, answers = _timed(home, "search", "--file", data / "questions.jsonl")
        _, relevant = _timed(home, "search", "--relevant", "--file", data / "questions.jsonl")
        # Paragraphs on one subject are neighbours, so the two halves are on different subjects.
        removed = {paragraph["id"] for paragraph in paragraphs[len(paragraphs) // 2 :]}
        for name in removed:
            (folder / f"{name}.txt").unlink()
        _timed(home, "ingest", folder)
        _, halved = _timed(home, "search", "--relevant", "--file", data / "questions.jsonl")
    strays = [
        bool(a["hits"]) for q, a in zip(questions, halved, strict=True) if q["label"] in removed
    ]

    def share(depth: int, answers: list[dict] = answers) -> float:
        return statistics.mean(
            question["label"] in [Path(hit["source"]).stem for hit in answer["hits"][:depth]]
            for question, answer in zip(questions, answers, strict=True)
        )

    print(f"{len(paragraphs)} paragraphs ingested in {ingest_s:.1f} s ({embedder} embedder)")
    print(f"{len(questions)} questions searched in {search_s:.1f} s")
    print(f"Right paragraph first: {share(1):.1%} (target: {FIRST:.0%})")
    print(f"In the top five: {share(5):.1%} (target: {TOP_FIVE:.0%})")
    print(f"Right paragraph judged relevant: {share(8, relevant):.1%}")
    print(f"Given a passage by a hub on other subjects: {statistics.mean(strays):.1%}", flush=True)
    return share(1) >= FIRST and share(5) >= TOP_FIVE


def scale(data: Path, embedder: str, size: int, length: int) -> float:
    """Report on a hub of `size` chunks of words drawn from the data. Gives seconds a chunk."""
    words = [word for p in _records(data / "paragraphs.jsonl") for word in p["text"].split()]
    questions = [question["text"] for question in _records(data / "questions.jsonl")]
    rng = random.Random(size)
    with _stack(embedder) as (home, folder):
        for number in range(size // SECTIONS_PER_FILE):
            bodies = (" ".join(rng.choices(words, k=length)) for _ in range(SECTIONS_PER_FILE))
            text = "".join(f"# Part\nSee {body}\n" for body in bodies)
            (folder / f"{number}.md").write_text(text, encoding="utf-8")
        ingest_s, (report,) = _timed(home, "ingest", folder)
        again_s, _ = _timed(home, "ingest", folder)
        latencies = asyncio.run(_latencies(home, questions[: SEARCHES + 1]))[1:]
        pids = home.stack().processes
        knowledge, background = (
            psutil.Process(pids[role]).memory_info().rss / 1e6
            for role in ("knowledge", "background")
        )
    print(
        f"{report['chunks']:,} chunks of {length} words ({embedder} embedder): "
        f"ingest {ingest_s:.1f} s, again {again_s:.1f} s; "
        f"search {statistics.median(latencies) * 1000:.0f} ms, "
        f"95th percentile {statistics.quantiles(latencies, n=20)[-1] * 1000:.0f} ms; "
        f"memory {knowledge:.0f} MB (knowledge), {background:.0f} MB (background)",
        flush=True,
    )
    return ingest_s / report["chunks"]


async def _latencies(home: Home, questions: list[str]) -> list[float]:
    latencies = []
    async with connect_knowledge(home.stack().env) as client:
        for question in questions:
            began = time.perf_counter()
            async for answer in client.search([question], "default", 10):
                assert answer.hits and not answer.failures
            latencies.append(time.perf_counter() - began)
    return latencies


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embedder", default="local")
    parser.add_argument("--sizes", type=int, nargs="*", default=[2_000, 20_000])
    parser.add_argument("--words", type=int, default=40, help="in each chunk of those sizes")
    args = parser.parse_args()
    accurate = accuracy(args.data, args.embedder)
    each_s = [scale(args.data, args.embedder, size, args.words) for size in sorted(args.sizes)]
    growth = each_s[-1] / each_s[0] if each_s else 1
    if len(each_s) > 1:
        print(f"Time for each chunk, largest over smallest: {growth:.2f} (at most {MOST_GROWTH})")
    return accurate and growth <= MOST_GROWTH


if __name__ == "__main__":
    sys.exit(not main())
