"""A throwaway stack for the routing benchmark, driven by the product's own commands."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import hf_hub_download

from cerebrum import settings
from cerebrum.brain.client import BrainClient
from cerebrum.knowledge.config import KnowledgeSetup
from tests.support.stack import Home

TIMED = 500


def records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def requests(data: Path) -> list[str]:
    return [line["text"] for line in records(data / "validation.jsonl")]


def by_label(lines: list[dict]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for line in lines:
        if line["label"] is not None:
            groups.setdefault(line["label"], []).append(line["text"])
    return groups


@dataclass(frozen=True)
class Result:
    right: float
    declined: float

    @classmethod
    def of(cls, lines: list[dict], answers: list[str | None]) -> "Result":
        pairs = [(line["label"], answer) for line, answer in zip(lines, answers, strict=True)]
        return cls(
            statistics.mean(label == answer for label, answer in pairs if label is not None),
            statistics.mean(answer is None for label, answer in pairs if label is None),
        )

    def __str__(self) -> str:
        return f"{self.right:.1%} right in scope, {self.declined:.1%} declined out of scope"


class Rig:
    def __init__(self, folder: Path) -> None:
        self._config = shutil.copytree(settings.bundled_dir("config"), folder / "config")
        self.home = Home(
            folder / "home",
            CEREBRUM_CONFIG_DIR=self._config,
            CEREBRUM_WITHOUT="knowledge,api",
            CEREBRUM_ALWAYS_ON="all",
        )

    def register(self, anchors: dict[str, list[str]]) -> None:
        """Write a capability for each label, with a pattern that matches no request."""
        entries = [
            {
                "id": name,
                "description": name.replace("_", " "),
                "patterns": [f"^/run {number}: (?P<prompt>.+)"],
                "anchors": texts,
                "target": {"kind": "scenario", "scenario": "quick_qa"},
            }
            for number, (name, texts) in enumerate(anchors.items())
        ]
        self.offer(entries)

    def offer(self, entries: list[dict]) -> None:
        (self._config / "capabilities.yaml").write_text(json.dumps({"capabilities": entries}))

    def client(self) -> BrainClient:
        return BrainClient(self.home.stack().env)

    def command(self, *args: object) -> tuple[float, list[dict]]:
        began = time.perf_counter()
        done = self.home.cli(*args, "--json", timeout=7200)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        if done.returncode and not (lines and "promoted" in lines[0]):
            sys.exit(done.stderr)
        return time.perf_counter() - began, lines

    def judge(self, path: Path) -> Result:
        _, decisions = self.command("route", "--file", path)
        return Result.of(records(path), [decision["capability"] for decision in decisions])


@contextmanager
def rig(data: Path) -> Iterator[Rig]:
    with TemporaryDirectory() as folder:
        made = Rig(Path(folder))
        made.register(by_label(records(data / "anchors.jsonl")))
        try:
            made.command("route", "warm up")
            made.command("route", "--similar", "warm up")  # Now the learner has opened its Qdrant.
            yield made
        finally:
            made.home.down()


@dataclass(frozen=True)
class Peer:
    answers: list[tuple[str, float]]
    latencies: list[float]
    batch_s: float


def ask_peer(python: Path, data: Path) -> Peer:
    """Have the peer route the first validation requests one at a time, then all as a batch."""
    embedder = KnowledgeSetup.read({}).embedder
    for name in ("tokenizer.json", "tokenizer_config.json", embedder.model_file, "config.json"):
        folder = Path(hf_hub_download(embedder.model, name)).parent
    anchors = by_label(records(data / "anchors.jsonl"))
    job = {
        "model": embedder.model,
        "width": embedder.dimensions,
        "folder": str(folder),
        "phrases": {name: [name.replace("_", " "), *own] for name, own in anchors.items()},
        "texts": requests(data),
        "alone": TIMED,
    }
    command = [python, "-P", Path(__file__).with_name("routing_peer.py")]
    done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True)
    done.check_returncode()
    return Peer(**json.loads(done.stdout))


def holds(figure: str, met: bool) -> bool:
    print(f"{figure} [{'met' if met else 'MISSED'}]")
    return met
