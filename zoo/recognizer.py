"""What classifiers, PBNs and banks share: classes, calibrated answers and the class loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo import augment
from zoo.calibration import Calibration, Scores
from zoo.data.examples import Examples
from zoo.errors import InputError
from zoo.keyed import Keys
from zoo.model import Model
from zoo.settings import Settings, choice

# Stands in for a log-likelihood or score that could not be computed: JSON has no −∞.
LOWEST = -1e30
_ROWS_AT_ONCE = 256
_LABEL_SMOOTHING = 0.01


@dataclass(frozen=True)
class RecognizerSettings(Settings):
    augment: bool = False
    """Train on distorted examples and, for speech, against impostors that belong to no class."""
    one_against_all: bool = False
    """Train each output to say yes or no by itself, in place of a softmax over the classes."""
    l2: float = 0.0


class Recognizer(Model):
    """A model that names the class of its input. Calling it gives the classes' probabilities."""

    settings_class = RecognizerSettings

    def __init__(self, classes: Sequence[str], example_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = tuple(str(name) for name in classes)
        self.example_shape = tuple(example_shape)
        if len(self.classes) < 2:
            raise InputError(f"A recogniser needs two classes or more, not {list(self.classes)}.")
        self.calibration = Calibration(dtype=self.dtype)
        self._augmenter = augment.for_preprocessor(self.preprocessor)

    def scores(self, x: tf.Tensor) -> Scores:
        """Uncalibrated scores for a batch of floats [B, *example_shape]."""
        raise NotImplementedError

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        return self.scores(x).logits

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self.calibration.scaled(self.logits(self.as_batch(x))))

    def answer(self, x: Any) -> dict[str, tf.Tensor]:
        """All that the model says about each row: the outputs of its serving signatures."""
        return self.in_chunks(self.graph(self.answer_batch), self.as_batch(x))

    def answer_batch(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = self.scores(x)
        logits = self.calibration.scaled(scores.logits)
        sound = tf.reduce_all(tf.math.is_finite(logits), axis=1)
        logits = tf.where(sound[:, None], logits, 0)
        answer = {
            "label": tf.gather(tf.constant(list(self.classes)), tf.argmax(logits, axis=1)),
            "probabilities": tf.nn.softmax(logits),
        }
        if scores.converged is None:
            return answer
        in_set_score = self.calibration.in_set_score(scores)
        sound &= scores.converged & tf.math.is_finite(in_set_score)
        return answer | {
            "log_likelihood": tf.where(sound, scores.log_likelihood, LOWEST),
            "class_log_likelihood": tf.where(sound[:, None], scores.class_log_likelihood, LOWEST),
            "in_set_score": tf.where(sound, in_set_score, LOWEST),
            "in_set": sound & (in_set_score >= self.calibration.threshold),
            "converged": sound,
        }

    def finalize(self, validation: Examples) -> None:
        self.check_weights()
        self.calibration.adapt(*self.scored(validation, self.scores))

    def scored(self, examples: Examples, method: Callable) -> tuple[Any, np.ndarray]:
        """What `method` returns for the examples that have a class and a finite score, and their labels."""
        assert examples.labels is not None
        batches = examples.batches(_ROWS_AT_ONCE)
        results = concatenate([self.graph(method)(self.as_batch(x)) for x in batches])
        keep = examples.labels >= 0
        for field in tf.nest.flatten(results):
            if field is not None:
                good = field if field.dtype == tf.bool else tf.math.is_finite(field)
                keep &= good.numpy().reshape(len(keep), -1).all(axis=1)
        if not keep.any():
            raise InputError("No validation example could be scored. Is it in the data's units?")
        kept = tf.nest.map_structure(lambda field: None if field is None else field[keep], results)
        return kept, examples.labels[keep]

    def training_rows(self, x: tf.Tensor, labels: tf.Tensor, keys: Keys) -> tuple[tf.Tensor, tf.Tensor]:
        """The batch that the class loss sees."""
        if not self.settings.augment:
            return x, labels
        if self.settings.one_against_all:
            x, labels = self._augmenter.add_impostors(x, labels, keys)
        return self._augmenter.distort(x, keys), labels

    def class_loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Cross-entropy for each row, plus the L2 penalty on the kernels."""
        targets = tf.one_hot(labels, len(self.classes), dtype=logits.dtype)
        if self.settings.one_against_all:
            targets += _LABEL_SMOOTHING * (1 - 2 * targets)
            loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), axis=1)
        else:
            loss = -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)
        if not self.settings.l2:
            return loss
        kernels = [weight for weight in self.trainable_weights if weight.name == "kernel"]
        return loss + self.settings.l2 * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, labels = self.unpack(data)
        probabilities = self(x)
        loss = keras.losses.sparse_categorical_crossentropy(labels, probabilities)
        self._loss_tracker.update_state(loss)
        if self._compile_metrics is not None:
            self._compile_metrics.update_state(labels, probabilities)
        return self.get_metrics_result()

    def unpack(self, data: Any) -> tuple[tf.Tensor, tf.Tensor]:
        x, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        if weights is not None:
            raise InputError("Sample and class weights are not supported. Resample the data.")
        return self.as_batch(x), tf.cast(tf.reshape(labels, [-1]), tf.int32)

    def as_batch(self, x: Any) -> tf.Tensor:
        """Floats [B, *example_shape]. The rows may come flat, or without a channel axis."""
        x = tf.cast(x, self.dtype)
        found = x.shape[1:]
        squeezed = [[n for n in shape if n != 1] for shape in (found, self.example_shape)]
        if squeezed[0] != squeezed[1] and found != [np.prod(self.example_shape)]:
            raise InputError(
                f"This model takes a batch of examples of shape {self.example_shape}, "
                f"not an array of shape {tuple(x.shape)}."
            )
        return tf.reshape(x, [-1, *self.example_shape])

    def examples(self, x: Any, y: Any = None) -> Examples:
        examples = super().examples(x, y)
        if examples.labels is None:
            raise InputError("A recogniser needs labels: pass y, or a dataset of (x, y) batches.")
        return examples

    def label_indices(self, labels: Any) -> np.ndarray:
        """From class names, indices or one-hot rows."""
        labels = np.asarray(labels)
        count = len(self.classes)
        labels = labels.argmax(1) if labels.shape[1:] == (count,) else labels.reshape(-1)
        if labels.dtype.kind in "USO":
            names = [choice("class", name, self.classes) for name in labels.astype(str)]
            return np.array([self.classes.index(name) for name in names], np.int32)
        if not np.isin(labels, np.arange(count)).all():
            raise InputError(f"Labels must be class names, or whole numbers from 0 to {count - 1}.")
        return labels.astype(np.int32)

    @staticmethod
    def in_chunks(function: Any, *batches: tf.Tensor) -> Any:
        """Applies `function` to a bounded number of rows at a time, where their count is known."""
        starts = range(0, batches[0].shape[0] or 1, _ROWS_AT_ONCE)
        if len(starts) == 1:
            return function(*batches)
        return concatenate([function(*(b[i : i + _ROWS_AT_ONCE] for b in batches)) for i in starts])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": list(self.classes)}


def concatenate(parts: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *p: None if p[0] is None else tf.concat(p, 0), *parts)
