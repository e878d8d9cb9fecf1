"""Routing among the packs of a real Gitea and four MCP servers, which it installs. It needs npm."""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.routing_rig import Rig
from cerebrum.brain.registry.loader import load_merged
from cerebrum.brain.shortlist import MAX_LISTED, shortlist
from tests.support import public_services

_REQUESTS = Path(__file__).with_name("pack_requests.yaml")


def measure(rig: Rig, folder: Path, requests: dict[str, str], verbose: bool) -> None:
    merged = load_merged(rig.home.env)
    entries = {name: c.model_dump() for name, c in merged.registry.enabled.items()}
    if unknown := requests.keys() - entries.keys() or merged.outages:
        raise SystemExit(f"Capabilities are missing: {merged.outages or sorted(unknown)}")
    print(f"{len(entries)} capabilities: {dict(Counter(merged.sources[name] for name in entries))}")
    path = folder / "requests.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in requests.values()))
    _, decisions = rig.command("route", "--file", path)
    counts: Counter[str] = Counter()
    for (wanted, text), decision in zip(requests.items(), decisions, strict=True):
        chosen, nearest = decision["capability"], decision["candidates"]
        outcome = "right" if chosen == wanted else "wrong" if chosen else "declined"
        listed = wanted in [entry["id"] for entry in shortlist(entries, text, nearest)]
        counts.update([outcome, *["listed"] * (listed and not chosen)])
        if verbose and (outcome == "wrong" or not (chosen or listed)):
            print(f"  {outcome}: {text!r} is for {wanted}; the nearest is {chosen or nearest[0]}")
    for outcome in ("right", "wrong", "declined"):
        count = counts[outcome]
        print(f"{outcome}: {count} of {len(requests)} ({count / len(requests):.0%})")
    print(f"declined, and among the planner's {MAX_LISTED}: {counts['listed']}")


def sample_operations(rig: Rig, wanted: Collection[str], count: int) -> list[str]:
    """Return that many of Gitea's operations: those that are asked for, and others at random."""
    names = [n for n in load_merged(rig.home.env).registry.enabled if n.startswith("gitea_")]
    others = [name for name in names if name not in wanted]
    random.Random(0).shuffle(others)
    return [*wanted, *others][: max(count, len(wanted))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=("tuning", "test"), default="test")
    parser.add_argument("--verbose", action="store_true", help="show each miss")
    parser.add_argument("--operations", type=int, help="take only so many, and all from Gitea")
    options = parser.parse_args()
    requests = yaml.safe_load(_REQUESTS.read_text())[options.set]
    with TemporaryDirectory() as name:
        folder = Path(name)
        rig, servers = Rig(folder), public_services.mcp_servers(folder)
        with public_services.gitea(folder / "gitea") as (url, token):
            public_services.write_config(folder / "config", url, servers)
            rig.home.env["GITEA_TOKEN"] = token
            if options.operations:
                requests = {k: text for k, text in requests.items() if k.startswith("gitea_")}
                include = sample_operations(rig, requests, options.operations)
                public_services.write_config(folder / "config", url, {}, include=include)
            try:
                began = time.perf_counter()
                rig.home.json("capabilities")
                print(f"Listing the packs: {time.perf_counter() - began:.1f} s")
                rig.home.up()
                for when in ("first", "next"):
                    seconds, _ = rig.command("route", "warm up")
                    print(f"The {when} `cerebrum route`: {seconds:.1f} s")
                measure(rig, folder, requests, options.verbose)
            finally:
                rig.home.down()


if __name__ == "__main__":
    main()
