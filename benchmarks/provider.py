"""The tests' stand-in provider, which reads its options from the start of each prompt.

`wait=2` delays the answer, and `turns=50` calls a tool until the fiftieth turn.
"""

import re

from tests.support.provider import Answer, Provider


def answer(call):
    options = dict(re.findall(r"(\w+)=([\d.]+)", call.prompt[:100]))
    if call.turn < int(options.get("turns", 1)):
        return Answer(calls=[("echo", {"text": f"turn {call.turn}"})])
    return Answer({"answer": "ok"}, delay=float(options.get("wait", 0)))


if __name__ == "__main__":
    with Provider(record=False) as provider:
        provider.on("", answer)
        print(provider.url, flush=True)
        provider.closing.wait()
