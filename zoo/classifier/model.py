"""A discriminative network, trained on the same data and the same class loss as a PBN."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from zoo import replicas
from zoo.calibration import Scores
from zoo.classifier import presets
from zoo.data.examples import Examples
from zoo.errors import InputError
from zoo.keyed import Keys
from zoo.model import Model, copy_layers
from zoo.recognizer import Recognizer
from zoo.standardize import Standardize


@keras.saving.register_keras_serializable("zoo")
class Classifier(Recognizer):
    """`network` maps standardised examples to logits. Other keywords are `RecognizerSettings`."""

    def __init__(
        self,
        network: keras.Sequential,
        classes: Sequence[str],
        standardize: str = "whole",
        **kwargs: Any,
    ) -> None:
        if not network.built:
            # While a file is being loaded, Keras puts off building the networks inside a model.
            network.build(network.get_config()["layers"][0]["config"]["batch_shape"])
        super().__init__(classes, network.input_shape[1:], **{"dtype": "float32", **kwargs})
        self.standardize = Standardize(standardize)
        self.standardize.build(network.input_shape)
        self.network = network
        self.built = True

    @classmethod
    def from_preset(
        cls,
        name: str,
        recipe: str = "tuned",
        classes: Sequence[str] | None = None,
        **overrides: Any,
    ) -> "Classifier":
        """An untrained network. `overrides` are fields of `ClassifierPreset`."""
        return cls(**presets.find(name, recipe, **overrides).arguments(classes))

    def init_from(self, source: Model) -> None:
        """Takes the hidden layers of a classifier, or of a mixture's. The same classes bring the top too."""
        source = getattr(source, "classifier", None) or source
        if not isinstance(source, Classifier):
            raise InputError(f"--init_from must be a classifier, not a {type(source).__name__}.")
        end = None if source.classes == self.classes else -1
        copy_layers(
            [self.standardize, *self.network.layers[:end]],
            [source.standardize, *source.network.layers[:end]],
        )

    def adapt(self, train: Examples) -> None:
        self.standardize.adapt(train)

    def scores(self, x: tf.Tensor) -> Scores:
        logits = tf.cast(self.network(self.standardize(x), training=False), tf.float32)
        return Scores(logits, logits)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, labels = self.unpack(data)
        keys = self.step_keys(x)
        x, labels = self.training_rows(x, labels, keys)
        with tf.GradientTape() as tape:
            loss = replicas.share(self.class_loss(self._training_logits(x, keys), labels))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return self.end_step(loss=loss)

    def _training_logits(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """Keras's own dropout is the same on every replica and is not restored, so ours stands in."""
        x = self.standardize(x)
        for depth, layer in enumerate(self.network.layers):
            if isinstance(layer, keras.layers.Dropout):
                x = keys.fold(depth).dropout(x, layer.rate)
            else:
                x = layer(x, training=True)
        return tf.cast(x, tf.float32)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "network": self.network,
            "standardize": self.standardize.mode,
        }
