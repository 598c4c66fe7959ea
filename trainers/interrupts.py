"""What can end a run from outside: signals and a full disk."""

import errno
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextmanager
def signals_noted() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM are only noted, so that the loop can save. A second Ctrl-C acts at once."""
    noted: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in noted:
            raise KeyboardInterrupt
        noted.append(number)

    usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield noted
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextmanager
def full_disk_explained(folder: Path) -> Iterator[None]:
    """Turns a lack of room in `folder` into one message."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            f"There is no room to write in {folder} ({error.strerror}). "
            "Free some space, and the same command resumes from the last checkpoint."
        ) from error
