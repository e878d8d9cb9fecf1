"""Tunes a cascade on one run of recorded replies to coding problems, and scores it on the others.

`python -m benchmarks.tuning FOLDER` reads `tasks.jsonl`, whose lines have
`id`, `prompt`, `entry_point`, `visible_tests` and `hidden_test`, and `replies.jsonl`, whose lines
have `id`, `model`, `run`, `reply`, `input_tokens` and `output_tokens`. The prices of the three
GPT models in the guide are built in. Give others with `--price`, in dollars per million tokens.
The replies' code runs only in the sandbox. The exit status is 1 if the target is missed.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from tests.support.engine import Engine, model
from tests.support.provider import Answer, Provider
from tests.support.stack import Home

_TOLERANCE, _COST_SHARE = 0.01, 0.3
# OpenAI's prices when the replies were recorded, in dollars per million tokens in and out.
_PRICES = {
    "gpt-3.5-turbo-0125": (0.5, 1.5),
    "gpt-3.5-turbo-1106": (1, 2),
    "gpt-4-turbo-2024-04-09": (10, 30),
}
_PLUGIN = Path(__file__).with_name("tuning_plugin.py")
_SCENARIO = """
    levels:
      - id: solve
        prompt: "{{ inputs.id }}\\n{{ prompt }}"
        verifiers: [{name: visible_tests}]
        on_fail: %s
        max_retries: 0
    scorers: [{name: hidden_tests}]
"""


class RecordedProvider(Provider):
    """Answers each problem with the model's recorded reply in the current `run`."""

    def __init__(self, replies):
        super().__init__(record=False)
        self._replies = {(each["run"], each["model"], each["id"]): each for each in replies}
        self.run = None

    def answer(self, call):
        recorded = self._replies[self.run, call.model, call.prompt.partition("\n")[0]]
        tokens = {key: recorded[key] for key in ("input_tokens", "output_tokens")}
        return Answer(recorded["reply"], **tokens)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def data_row(task):
    inputs = {"id": task["id"], "tests": task["visible_tests"]}
    expected = f"{task['hidden_test']}\ncheck({task['entry_point']})"
    return {"prompt": task["prompt"], "inputs": inputs, "expected": expected}


def measure(engine, data, runs):
    """Return the best model and the cascade, each with its results on the runs after the first."""

    def cerebrum(*args):
        options = ["--data", data, "--max-cost", "100", "--json"]
        done = engine.home.cli(*args, *options, timeout=None)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return json.loads(done.stdout)

    # Alone, a model's answer counts even if it fails the visible tests. That favours the baseline.
    alone, tuned = (engine.write(_SCENARIO % on_fail) for on_fail in ("continue", "retry"))
    engine.provider.run = runs[0]
    tuning = cerebrum("tune", tuned, "--level", "solve", "--write")
    print(f"Tuned on run {runs[0]}: {json.dumps(tuning, indent=2)}", flush=True)
    best, results = tuning["baseline"]["model"], {"alone": [], "cascade": []}
    for engine.provider.run in runs[1:]:
        results["alone"] += cerebrum("experiment", alone, "--model", best)["variants"]
        results["cascade"] += cerebrum("experiment", tuned)["variants"]
        for name, (*_, last) in results.items():
            figures = f"{last['score']:.1%} for ${last['cost_usd']:.3f}"
            print(f"Run {engine.provider.run}, {name}: {figures}", flush=True)
    return results


def report(results):
    """Print the means, and return whether they reach the target."""
    (best, best_usd), (score, usd) = (
        [fmean(each[key] for each in runs) for key in ("score", "cost_usd")]
        for runs in results.values()
    )
    print(f"The best model alone: {best:.1%} for ${best_usd:.3f}")
    print(f"The cascade: {score:.1%} for ${usd:.3f}, which is {usd / best_usd:.1%} of that cost")
    is_met = score >= best - _TOLERANCE and usd <= _COST_SHARE * best_usd
    print(f"Within one point, at {_COST_SHARE:.0%} of the cost: {'met' if is_met else 'MISSED'}")
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--price", action="append", default=[], metavar="MODEL=IN,OUT")
    parser.add_argument("--rows", type=int, help="Use only the first problems.")
    parser.add_argument("--tune-on", type=int, metavar="RUN", help="Default: the first run.")
    args = parser.parse_args()
    tasks = read_lines(args.folder / "tasks.jsonl")[: args.rows]
    replies, prices = read_lines(args.folder / "replies.jsonl"), dict(_PRICES)
    for name, _, pair in (price.rpartition("=") for price in args.price):
        prices[name] = [float(number) for number in pair.split(",")]
    names = sorted({reply["model"] for reply in replies})
    if unpriced := [name for name in names if len(prices.get(name, ())) != 2]:
        parser.error(f"give --price MODEL=IN,OUT for {', '.join(unpriced)}")
    runs = sorted({reply["run"] for reply in replies}, key=lambda run: (run != args.tune_on, run))
    if len(runs) < 2:
        parser.error("the replies must have two runs or more")

    with TemporaryDirectory() as temporary, RecordedProvider(replies) as provider:
        folder, without = Path(temporary), "knowledge,background,inference,learner,api"
        engine = Engine(
            lambda **env: Home(folder / "home", CEREBRUM_WITHOUT=without, **env), folder, provider
        )
        catalog = [model(f"recorded:{name}", price=prices[name]) for name in names]
        engine.configure(catalog, controls={"without_sandbox": "deny"})
        shutil.copy(_PLUGIN, engine.scenarios / "plugins")
        data = folder / "problems.jsonl"
        data.write_text("".join(f"{json.dumps(data_row(task))}\n" for task in tasks))
        try:
            results = measure(engine, data, runs)
        finally:
            engine.home.down()
    return int(not report(results))


if __name__ == "__main__":
    sys.exit(main())
