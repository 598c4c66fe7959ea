"""Chooses the devices and the precision to train with."""

import json
import os
from pathlib import Path

import tensorflow as tf

from zoo.errors import InputError


def make_strategy(name: str) -> tf.distribute.Strategy:
    """Call this before any other TensorFlow operation: workers must meet first."""
    if name == "multi_worker":
        _require_cluster()
        return tf.distribute.MultiWorkerMirroredStrategy()
    gpus = tf.config.list_logical_devices("GPU")
    if name == "mirrored" or len(gpus) > 1:
        return tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))
    return tf.distribute.get_strategy()


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    return strategy.cluster_resolver is None or bool(strategy.extended.should_checkpoint)


def resolve_precision(name: str, model_gains: bool) -> str:
    if name != "auto":
        return name
    return "mixed_bfloat16" if model_gains and _has_bfloat16() else "float32"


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
