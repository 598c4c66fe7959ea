"""When the running command began. That is seconds before it has imported TensorFlow."""

import time

_start = [time.monotonic()]


def restart() -> None:
    """Notes that a command begins now."""
    _start[0] = time.monotonic()


def started() -> float:
    """The `time.monotonic()` of the last `restart`."""
    return _start[0]
