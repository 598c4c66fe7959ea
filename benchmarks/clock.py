"""Times processes and calls. Run these on a quiet machine."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

# Linux counts a parent's memory towards its child's peak, so a small process starts the real one.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps([time.perf_counter() - start, peak, output]))
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def of_python(*arguments: object) -> Usage:
    """A new interpreter's time from start to end, its peak memory and its stdout."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run([sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Usage(*json.loads(done.stdout))


def of_zoo(*arguments: object) -> Usage:
    return of_python("-m", "trainers", *arguments)


def of_call(function: Callable[..., object], *arguments: object, repeats: int = 3) -> float:
    """Median seconds, after a first call that may trace and warm up."""

    def once() -> float:
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    once()
    return median(once() for _ in range(repeats))
