"""The learning rate over one or more phases of training."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

WARM_UP_SHARE = 0.05
FINAL_SHARE = 0.02


@keras.saving.register_keras_serializable("zoo")
class CosinePhases(keras.optimizers.schedules.LearningRateSchedule):
    """Each phase, given as (steps, peak rate), warms up and then falls along a cosine."""

    def __init__(self, phases: Sequence[Sequence[float]]) -> None:
        self.phases = [list(phase) for phase in phases]

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        elapsed, rate = tf.cast(step, tf.float32), tf.constant(0.0)
        for steps, peak in self.phases:
            progress = tf.minimum((elapsed + 1) / max(steps, 1), 1)
            fall = FINAL_SHARE + (1 - FINAL_SHARE) * (1 + tf.cos(math.pi * progress)) / 2
            rate = tf.where(elapsed >= 0, peak * tf.minimum(progress / WARM_UP_SHARE, fall), rate)
            elapsed -= steps
        return rate

    def get_config(self) -> dict[str, Any]:
        return {"phases": self.phases}
