"""Finds spoken words in recordings or a live stream, and prints one JSON line for each.

A file may have any length. - reads 16-bit mono samples at 16 kHz from standard input:
arecord -t raw -f S16_LE -r 16000 | zoo spot --model=pbn_keywords -
"""

import json
import logging
import sys
from collections.abc import Iterator
from typing import Any

from absl import flags

from trainers import options

log = logging.getLogger(__name__)

ARGUMENTS = "FILE_OR_FOLDER...|-"
_MOST_BYTES = 1 << 18


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)
    define.float("threshold", None, "The score that a word must reach. Without it, the model's own.")


def run(values: flags.FlagValues, paths: list[str]) -> None:
    """Runs the command on `paths`, with the flags `values`."""
    import zoo
    from zoo.data.sources.folders import expand_folders
    from zoo.recognition.spotting import events_in_file

    model: Any = zoo.load(values.model, compile=False)
    spotter, failed = zoo.Spotter(model, values.threshold), False
    if values.threshold is None and model.settings.spot_threshold is None:
        log.warning(
            f"{values.model} has no threshold for recordings, so {spotter.threshold} is used, and talk will "
            "set it off. Pass --threshold, or set one with zoo calibrate."
        )
    for path in expand_folders(paths, model.preprocessor):
        try:
            if isinstance(path, zoo.InputError):
                raise path
            for event in _live(spotter) if path == "-" else events_in_file(model, path, values.threshold):
                line = {"file": path, **event._asdict(), "score": round(event.score, 4)}
                print(json.dumps(line), flush=True)
        except zoo.InputError as error:
            log.error("zoo: %s", error)
            failed = True
    if failed:
        sys.exit(1)


def _live(spotter: Any) -> Iterator[Any]:
    from zoo import InputError

    if sys.stdin.isatty():
        raise InputError("- reads sound from standard input, which is a terminal here. Pipe sound into it.")
    # The first calls are slow, and should not keep the first word waiting.
    spotter.feed(bytes(4096))
    spotter.finish()
    stream: Any = sys.stdin.buffer
    chunk = stream.read(4)
    if chunk in (b"RIFF", b"fLaC", b"OggS"):
        raise InputError(
            "Standard input holds a sound file, and - takes raw samples: 16 bits, mono, at 16 kHz. "
            "Name the file instead, or give arecord -t raw."
        )
    while chunk:
        yield from spotter.feed(chunk)
        # This returns whatever has arrived, and does not wait for more.
        chunk = stream.read1(_MOST_BYTES)
    yield from spotter.finish()
