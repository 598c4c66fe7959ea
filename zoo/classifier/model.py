"""A discriminative network, trained on the same data and the same class loss as a PBN."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from zoo.classifier import presets
from zoo.core import replicas
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.lone_rows import paired
from zoo.keyed import Keys
from zoo.model import Model, copy_layers
from zoo.pbn.layers import Projection
from zoo.recognition.calibration import Scores
from zoo.recognition.recognizer import Recognizer


@keras.saving.register_keras_serializable("zoo")
class Classifier(Recognizer):
    """An ordinary Keras classifier, with the zoo's calibration, commands and exports.

    Args:
        network: Maps standardised examples to logits.
        classes: Their names, in the order of the logits.
        standardize: "whole" scales all values alike, "columns" each by itself, and "given" not at all.
        **kwargs: A `preprocessor`, and fields of `RecognizerSettings`.

    Example:
        >>> network = keras.Sequential([keras.Input((20,)), keras.layers.Dense(2)])
        >>> zoo.Classifier(network, ["no", "go"]).fit(x, y, validation_split=0.2)
    """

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
        if len(self.classes) < 2:
            raise InputError(
                f"A classifier needs two classes or more, not {list(self.classes)}. A PBN takes one."
            )
        self.standardize = self.input_scaling(standardize)
        self.network = network
        self.built = True

    @classmethod
    def from_preset(
        cls,
        name: str,
        recipe: str = "tuned",
        classes: Sequence[str] | None = None,
        **overrides: Any,
    ) -> Classifier:
        """An untrained network.

        Args:
            name: "mnist" or "speech".
            recipe: "tuned", or for speech "paper".
            classes: Their names. By default, the preset's own.
            **overrides: Fields of `ClassifierPreset`, such as `steps` and `widths`.
        """
        preset = presets.find(name, recipe, **overrides)
        return cls(**preset.arguments(classes, preset.preprocessor()))

    def init_from(self, source: Model) -> None:
        """Takes the hidden layers of a classifier, or of a mixture's. The same classes bring the top too."""
        source = getattr(source, "classifier", None) or source
        if not isinstance(source, Classifier):
            raise InputError(f"`init_from` must be a classifier, not a {type(source).__name__}.")
        end = None if source.classes == self.classes else -1
        copy_layers(
            [self.standardize, *self.network.layers[:end]],
            [source.standardize, *source.network.layers[:end]],
        )

    def adapt(self, train: Examples) -> None:
        super().adapt(train)
        self.standardize.adapt(train)

    def scores(self, x: tf.Tensor) -> Scores:
        logits = tf.cast(paired(partial(self.network, training=False), self.standardize(x)), tf.float32)
        return Scores(logits, logits)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Descends the mean cross-entropy of the augmented batch `data`, plus the L2 penalty."""
        x, labels, weights = self.unpack(data)
        keys, figures = self.step_keys(x), self.compiled_figures(data)
        x, labels = self.training_rows(x, labels, keys)
        with tf.GradientTape() as tape:
            loss = replicas.per_replica_mean(
                weights * self.class_loss(self._training_logits(x, keys), labels)
            )
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return self.end_step(x, loss=loss) | figures

    def mixed_precision_layers(self) -> list[keras.Layer]:
        return [layer for layer in self.network.layers if not isinstance(layer, Projection)]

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
