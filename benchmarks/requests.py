"""Count the requests that `cerebrum route` gets right, gets wrong and declines.

Each line of FILE is {"text": ..., "label": ..., "arguments": {...}}. The label is a capability's
id, or null if the request should be declined, or a list of the answers that are acceptable. If
`arguments` is there, the decision's are compared with it, ignoring case. Give {} for none.
An argument of free text is compared only if the line has it.
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.routing_rig import Rig, records

OUTCOMES = {
    "right": "the capability, with its arguments",
    "incomplete": "the capability, but an argument was not read",
    "declined": "though a capability does it",
    "rightly declined": "no capability does it",
    "wrong": "another capability, a wrong argument, or one where none does it",
}


def judge(line: dict, decision: dict) -> str:
    labels = line["label"] if isinstance(line["label"], list) else [line["label"]]
    if decision["capability"] is None:
        return "rightly declined" if None in labels else "declined"
    if decision["capability"] not in labels:
        return "wrong"
    if "arguments" not in line:
        return "right"
    ignored = {"prompt", *({"text", "comment", "query"} - line["arguments"].keys())}
    wanted, given = (
        {k: _comparable(value) for k, value in side["arguments"].items() if k not in ignored}
        for side in (line, decision)
    )
    if given.items() - wanted.items():
        return "wrong"
    return "right" if given == wanted else "incomplete"


def _comparable(value: object) -> str | float:
    try:
        return float(str(value))
    except ValueError:
        return str(value).casefold()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--registry", type=Path, help="a capabilities.yaml, for the bundled one")
    parser.add_argument("--verbose", action="store_true", help="show each miss")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        rig = Rig(Path(name))
        if options.registry:
            shutil.copy(options.registry, Path(name) / "config" / "capabilities.yaml")
        try:
            _, decisions = rig.command("route", "--file", options.file.resolve())
        finally:
            rig.home.down()
    lines, counts = records(options.file), Counter[str]()
    for line, decision in zip(lines, decisions, strict=True):
        counts[outcome := judge(line, decision)] += 1
        if options.verbose and not outcome.startswith("right"):
            said = decision["reason"] or f"{decision['capability']} {decision['arguments']}"
            print(f"  {outcome}: {line['text']!r} is for {line['label']}. {said}")
    for outcome, meaning in OUTCOMES.items():
        print(f"{outcome}: {counts[outcome]} of {len(lines)} ({meaning})")


if __name__ == "__main__":
    main()
