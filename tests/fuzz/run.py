"""Fuzz with atheris: python -m tests.fuzz.run [--seconds N] [HARNESS...]

The corpus is kept in .fuzz/, with any input that breaks a property or takes too long.
"""

import argparse
import hashlib
import json
import multiprocessing
import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cerebrum"]):
    from cerebrum import limits
    from cerebrum.spec.yaml.reader import read_yaml
    from tests.fuzz.harnesses import HARNESSES

_HANG_S = 20
_ODD_VALUES = [None, True, 0, -1, 0.5, 10**30, 1e308, "", " ", "é\n", [], [[]], [None], {}]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="HARNESS", help=", ".join(HARNESSES))
    parser.add_argument("--seconds", type=int, default=60, help="for each harness")
    options = parser.parse_args()
    names = options.names or list(HARNESSES)
    if unknown := set(names) - HARNESSES.keys():
        parser.error(f"no harness is named {min(unknown)}; there are {', '.join(HARNESSES)}")
    if failed := [name for name in names if not passes(name, options.seconds)]:
        sys.exit(f"Failed: {', '.join(failed)}. The inputs are in .fuzz/.")


def passes(name, seconds):
    """libFuzzer ends its process, so each gets its own. A fork keeps the instrumented imports."""
    process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, seconds))
    process.start()
    process.join()
    return process.exitcode == 0


def fuzz(name, seconds):
    harness, corpus, words = HARNESSES[name], Path(".fuzz", name), Path(".fuzz", f"{name}.dict")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(harness.inputs):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in harness.words)
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    limits.MAX_RENDER_SECONDS = 1  # or a few slow templates would take the whole run

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        if harness.structured and rng.random() < 0.8 and (tree := read_yaml(data, "").data):
            return _with_one_change(tree, harness.words, rng)[:max_size]
        return atheris.Mutate(data, max_size)

    def check(data):
        try:
            harness.check(data)
        except Exception:
            # libFuzzer would save it in an exit handler, which a forked process does not run.
            path = Path(f"{corpus}-crash-{hashlib.sha256(data).hexdigest()[:12]}")
            path.write_bytes(data)
            print(f"The input is in {path}", flush=True)
            raise

    flags = {
        "max_total_time": seconds,
        "timeout": _HANG_S,
        "dict": words,
        "artifact_prefix": f"{corpus}-",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    arguments = [name, str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())]
    print(f"Fuzzing {name} for {seconds} s", flush=True)
    atheris.Setup(arguments, check, custom_mutator=mutate)
    atheris.Fuzz()


def _with_one_change(tree, words, rng):
    """Mutate one value. Byte mutations are seldom valid YAML, so they miss the later checks."""
    root = [tree]
    slots = list(_slots(root))
    (holder, key), (other, its_key) = rng.choices(slots, k=2)
    borrowed = json.loads(json.dumps(other[its_key]))
    value = rng.choice([borrowed, rng.choice(_ODD_VALUES), rng.choice(words)])
    match rng.randrange(4):
        case 0 if holder is not root:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[rng.choice([str(its_key), rng.choice(words)])] = value
        case 2 if isinstance(holder[key], str):
            holder[key] = atheris.Mutate(holder[key].encode(), 4096).decode(errors="replace")
        case _:
            holder[key] = value
    return json.dumps(root[0], ensure_ascii=False).encode()


def _slots(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _slots(value)


if __name__ == "__main__":
    main()
