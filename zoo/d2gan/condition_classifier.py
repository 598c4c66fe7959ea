"""The auxiliary discriminative classifier of Hou et al., 2022."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

# At the trunk's learning rate, unscaled logits of so many features would jump from step to step.
_GAIN = 0.25


@keras.saving.register_keras_serializable("zoo")
class ConditionClassifier(keras.layers.Layer):
    """Tells an image's condition from a discriminator's features, together with whether it is real.

    It is called on features [B, F] and conditions [B]. It returns [B, 2]: the log probability that an image
    is a real one of its condition, and that it is a generated one. At the optimum, their difference is the
    log of p_data/p_G for the image and its condition together.

    Args:
        count: The number of conditions.
    """

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def build(self, shapes: Sequence[tuple]) -> None:
        self.kernel = self.add_weight((self.count, 2 * shapes[0][1]), "zeros", name="kernel")

    def call(self, inputs: Sequence[Any]) -> Any:
        features, condition = inputs
        kernel = ops.reshape(self.kernel, (2 * self.count, -1))
        logits = _GAIN * ops.cast(ops.matmul(features, ops.transpose(kernel)), "float32")
        pairs = ops.reshape(ops.log_softmax(logits), (-1, self.count, 2))
        return ops.sum(pairs * ops.one_hot(condition, self.count, dtype="float32")[..., None], axis=1)

    def compute_output_shape(self, shapes: Sequence[tuple]) -> tuple:
        return shapes[0][0], 2

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "count": self.count}
