"""On PYTHONPATH, this takes the worker's place: it starts at once and misbehaves on request."""

import os
import signal
import sys
import time
from pathlib import Path


def finish(*_):
    print("draining", flush=True)
    while Path("hold-drain").exists():
        time.sleep(0.05)
    print("drained", flush=True)
    os._exit(0)


if "cerebrum.runtime.worker" in sys.orig_argv:
    is_jobs = sys.orig_argv[-1] == "jobs"
    if is_jobs and Path("refuse").exists():
        print(Path("refuse").read_text(), file=sys.stderr, flush=True)
        os._exit(2)
    if Path(f"crash-{sys.orig_argv[-1]}").exists():
        print("it crashed", file=sys.stderr, flush=True)
        os._exit(1)
    if is_jobs:
        signal.signal(signal.SIGTERM, finish)
    Path(os.environ["CEREBRUM_READY_FILE"]).touch()
    if Path(f"crash-when-ready-{sys.orig_argv[-1]}").exists():
        time.sleep(2.5)
        os._exit(1)
    while True:
        time.sleep(1)
