"""Chooses the devices and the precision to train with."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import tensorflow as tf

from zoo.core import products
from zoo.core.errors import InputError

_LOST_CONTACT = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)

# Ordinary networks gain speed from TF32, and lose nothing that matters.
_KEEP_TF32 = ("train d2gan", "train classifier")


@contextmanager
def products_for(command: str) -> Iterator[None]:
    """Sets the devices up for a command, before its first TensorFlow operation.

    GPU memory grows on demand, and TF32 is off wherever a PBN may run.

    Args:
        command: As typed, such as "train pbn".
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with nullcontext() if command in _KEEP_TF32 and has_gpus() else products.without_tf32():
        yield


class Workers:
    """The processes that train together, which is usually just this one.

    Make it before any other TensorFlow operation, since workers must meet first. Every worker must
    call `any`, `mean`, `wait` and `require_same` at the same points.

    Args:
        strategy_name: "auto", "mirrored" or "multi_worker".
    """

    def __init__(self, strategy_name: str) -> None:
        self.strategy = strategy = _make_strategy(strategy_name)
        self._alone = strategy_name != "multi_worker"
        self.is_chief = self._alone or bool(strategy.extended.should_checkpoint)
        self._sum = tf.function(
            lambda value: strategy.reduce("SUM", strategy.run(lambda: value + 0), None), autograph=False
        )

    def any(self, holds: bool) -> bool:
        """Whether `holds` is true on any worker."""
        return self.mean(holds) > 0

    def wait(self) -> None:
        """The last meeting. By then the chief has saved, so it does not mind a worker that leaves early."""
        with suppress(*_LOST_CONTACT if self.is_chief else ()):
            self.mean(0)

    def require_same(self, value: Any, what: str) -> None:
        """Refuses workers that differ in `value`, which the message calls `what`."""
        checksum = zlib.crc32(json.dumps(value).encode())
        if self.any(self.mean(checksum) != checksum):
            raise InputError(f"The workers have different {what}.")

    @contextmanager
    def lost_contact_explained(self) -> Iterator[None]:
        """Turns the errors that follow the loss of another worker into one plain message."""
        try:
            yield
        except _LOST_CONTACT as error:
            if self._alone:
                raise
            raise ConnectionError(
                "Another worker has stopped. Start them all again to resume from the last checkpoint."
            ) from error

    def mean(self, value: float) -> float:
        """The mean of the workers' `value`."""
        if self._alone:
            return value
        return float(self._sum(tf.constant(float(value), tf.float64))) / self.strategy.num_replicas_in_sync


@cache
def _make_strategy(name: str) -> tf.distribute.Strategy:
    """Made once: two strategies in one process would give their collective ops the same keys."""
    if name == "multi_worker":
        _require_cluster()
        # Left to itself, TensorFlow would join GPUs by a ring over gRPC.
        ways = tf.distribute.experimental.CommunicationImplementation
        way = ways.NCCL if has_gpus() else ways.RING
        options = tf.distribute.experimental.CommunicationOptions(implementation=way)
        return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    gpus = tf.config.list_logical_devices("GPU")
    if name == "mirrored" or len(gpus) > 1:
        return tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))
    return tf.distribute.get_strategy()


def resolve_precision(name: str, model_gains: bool) -> str:
    """The policy for `name`. "auto" takes bfloat16 if the device has it and the `model_gains`."""
    if name != "auto":
        return name
    return "mixed_bfloat16" if model_gains and _has_bfloat16() else "float32"


def has_gpus() -> bool:
    """Whether TensorFlow sees a GPU."""
    return bool(tf.config.get_visible_devices("GPU"))


def _has_bfloat16() -> bool:
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and "avx512_bf16" in cpu.read_text()


def _require_cluster() -> None:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        config["cluster"][config["task"]["type"]][config["task"]["index"]]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            "--strategy=multi_worker needs TF_CONFIG to name the cluster and this task, as in "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error
