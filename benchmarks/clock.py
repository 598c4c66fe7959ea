"""Times processes and calls. Run these on a quiet machine."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def of_python(*arguments: object) -> Usage:
    """A new interpreter's time from start to end, its peak memory and its stdout."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return Usage(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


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
