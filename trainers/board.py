"""Writes TensorBoard's event files.

tf.summary would buffer events, which a kill then loses, and it reports a full disk in its own way.
"""

import time
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class Board:
    """Each start of a run gets a file of its own, once it has something to say."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / f"events.out.tfevents.{time.time_ns()}"

    def add_scalars(self, step: int, scalars: dict[str, float]) -> None:
        """Plots `scalars` at `step`, by name."""
        self._add(step, [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()])

    def add_picture(self, step: int, png: Path) -> None:
        """Shows the file `png` at `step`."""
        with Image.open(png) as opened:
            width, height = opened.size
        image = Summary.Image(height=height, width=width, encoded_image_string=png.read_bytes())
        self._add(step, [Summary.Value(tag="samples", image=image)])

    def _add(self, step: int, values: list[Any]) -> None:
        events: list[dict[str, Any]] = [{"summary": Summary(value=values)}]
        if not self._file.exists():
            self._file.parent.mkdir(exist_ok=True)
            # START tells TensorBoard to forget what earlier files hold from this step on.
            events[:0] = [{"file_version": "brain.Event:2"}, {"session_log": SessionLog(status="START")}]
        with self._file.open("ab") as file:
            for event in events:
                RecordWriter(file).write(Event(wall_time=time.time(), step=step, **event).SerializeToString())
