"""What classifiers, PBNs and banks share: classes, calibrated answers and the class loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import products
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.feeding import Batch
from zoo.core.labels import balancing_weights, flat_labels, label_indices
from zoo.core.rows import ROWS_AT_ONCE, concatenate, in_chunks
from zoo.core.settings import Settings, choice
from zoo.core.standardize import Standardize
from zoo.fitting import ClassWeight
from zoo.keyed import Keys
from zoo.kinds import Preprocessor, Vectors
from zoo.model import Model
from zoo.recognition import background
from zoo.recognition.calibration import Calibration, Scores

# Stands in for a log-likelihood or score that could not be computed: JSON has no −∞.
LOWEST = -1e30
_LABEL_SMOOTHING = 0.01


@dataclass(frozen=True)
class RecognizerSettings(Settings):
    """What the class loss needs."""

    augment: bool = False
    """Train on distorted examples and, for speech, against impostors that belong to no class."""
    one_against_all: bool = False
    """Train each output to say yes or no by itself, in place of a softmax over the classes."""
    balance: bool = True
    """Every class counts alike in training and calibration, however many examples it has."""
    l2: float = 0.0
    """The weight of the penalty on the kernels' squares."""
    spot_threshold: float | None = None
    """The score that a word in a recording must reach, where it has been set on background sound."""
    in_set_threshold: float | None = None
    """Stands in for the calibrated threshold of `in_set`, where examples are too few to set one by."""


class Recognizer(Model):
    """A model that names the class of its input. Calling it gives the classes' probabilities.

    With one class it tells that class from novelties, and calling it gives the `in_set_score`.

    Args:
        classes: Their names, in the order of the outputs.
        example_shape: The shape of one example.
        preprocessor: The kind of data. By default it is plain numbers.
    """

    settings_class = RecognizerSettings
    settings: RecognizerSettings
    _one_hot: bool | None = None

    def __init__(
        self,
        classes: Sequence[str],
        example_shape: Sequence[int],
        preprocessor: Preprocessor | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(preprocessor or Vectors(example_shape), **kwargs)
        self.classes = tuple(str(name) for name in classes)
        self.example_shape = self.call_shape = tuple(example_shape)
        if not self.classes:
            raise InputError("A recogniser needs at least one class.")
        self.calibration = Calibration(len(self.classes), self.settings.balance, dtype=self.dtype)

    def compile(self, optimizer: keras.Optimizer | str | None = None, **kwargs: Any) -> None:
        super().compile(optimizer, **kwargs)
        self._one_hot = None

    def balances_classes(self) -> bool:
        return self.settings.balance

    def class_weights(self, train: Examples, given: ClassWeight | None) -> ClassWeight | None:
        balanced = given is None and self.settings.balance
        self.calibration.count_classes(train.labels if balanced else None)
        return balancing_weights(np.asarray(train.labels)) if balanced else given

    def adapt(self, train: Examples) -> None:
        self.calibration.count_classes(train.labels)

    def train_against(
        self, negatives: Sequence[str] = (), noise: Sequence[str] = (), skip_bad_files: bool = False
    ) -> None:
        """Has later training use background sound, which is not saved with the model.

        Args:
            negatives: Folders or files of other words and running talk, to be ignored. Some of the talk is
                held out, and sets `spot_threshold`.
            noise: Folders or files of noise, to be mixed in.
            skip_bad_files: Whether to leave out what can't be read.
        """
        background.attach(self, negatives, noise, skip_bad_files)

    def input_scaling(self, mode: str) -> Standardize:
        """A built `Standardize` of that `mode`. "natural" is the scale of this kind of data."""
        layer = Standardize(mode, dtype=self.dtype)
        layer.build((None, *self.example_shape))
        if mode == "natural":
            layer.set(*self.preprocessor.natural_scale)
        return layer

    def scores(self, x: tf.Tensor) -> Scores:
        """Uncalibrated scores for a batch of floats [B, *example_shape]."""
        raise NotImplementedError

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """The uncalibrated logits [B, classes] of the examples `x`."""
        return self.scores(x).logits

    def evidence(self, x: tf.Tensor) -> tf.Tensor:
        """Each class's log-odds against all else [B, classes], for the examples `x`. It skips any density."""
        return self.logits(x)

    @property
    def reader(self) -> Preprocessor:
        """The preprocessor for inputs that the model is asked about. The model may guide its choices."""
        return self.preprocessor.guided_by(self)

    def probabilities(self, x: tf.Tensor) -> tf.Tensor:
        """The calibrated probabilities [B, classes] of the examples `x`."""
        return tf.nn.softmax(self.calibration.scaled(self.logits(x)))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.predict_step(self.as_batch(x))

    def answer(self, x: ArrayLike, rate: int | None = None) -> dict[str, tf.Tensor]:
        """All that the model says about each example: the outputs of its serving signatures.

        Args:
            x: Examples, or what they are made from: file names, waveforms or images of any size. One
                alone gives an answer of one row.
            rate: The sampling rate of waveforms, in hertz, where it is not 16,000.

        Example:
            >>> zoo.load("pbn_no_go").answer("word.wav")["label"]
        """
        batch = self.as_batch(self.reader(x, rate=rate) if rate else x)
        with products.for_this_call():
            return in_chunks(self.frozen_graph(self.answer_batch, batch), batch)

    def answer_batch(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        """`answer` for one batch `x` of examples, as a graph can hold it."""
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
        background.calibrate(self)

    def scored[Results](
        self, examples: Examples, method: Callable[[tf.Tensor], Results]
    ) -> tuple[Results, np.ndarray]:
        """What `method` returns for the examples that have a class and a finite score, and their labels."""
        assert examples.labels is not None
        batches = examples.batches(ROWS_AT_ONCE)
        results = concatenate([self.graph(method)(self.shaped(x)) for x in batches])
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
            return self.preprocessor.augmenter.among_impostors(x, labels, keys, self.evidence)
        return self.preprocessor.augmenter.distort(x, keys), labels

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

    def validation_score(self, figures: Mapping[str, float]) -> float:
        """The model's own objective, from the `figures` of held-out data. Higher is better."""
        return -figures["cross_entropy"]

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, labels, weights = self.unpack(data)
        if len(self.classes) == 1:
            return self.running_means(loss=-weights * self.scores(x).log_likelihood)
        loss = keras.losses.sparse_categorical_crossentropy(labels, self.probabilities(x))
        return self.running_means(loss=weights * loss) | self.compiled_figures(data)

    def predict_step(self, data: Any) -> tf.Tensor:
        x = self.shaped(keras.utils.unpack_x_y_sample_weight(data)[0])
        return self.answer_batch(x)["in_set_score"] if len(self.classes) == 1 else self.probabilities(x)

    def compiled_figures(self, data: Any) -> dict[str, tf.Tensor]:
        """Adds the batch `data` to the metrics that `compile` was given, and returns them."""
        if len(self.metrics) == len(self.means):
            return {}
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        figures = self.compute_metrics(x, y, self.predict_step(data), weights)
        return {name: value for name, value in figures.items() if name not in self.means}

    def unpack(self, data: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The examples, class indices and weights of the batch `data`."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        labels = tf.argmax(y, axis=1) if len(y.shape) == 2 else y
        weights = tf.ones_like(labels) if weights is None else weights
        return self.shaped(x), tf.cast(labels, tf.int32), tf.cast(weights, self.dtype)

    def shaped(self, x: ArrayLike) -> tf.Tensor:
        """The examples `x` as floats [B, *example_shape]."""
        return tf.reshape(tf.cast(x, self.dtype), [-1, *self.example_shape])

    def as_batch(self, x: ArrayLike) -> tf.Tensor:
        """The same for whatever `answer` takes. Gradients flow back to a tensor of examples."""
        if tf.is_tensor(x) and np.prod(x.shape[1:]) == np.prod(self.example_shape):  # type: ignore[union-attr]
            return self.shaped(self.preprocessor.in_data_units(x))
        return self.shaped(self.reader.examples(x))

    def call_inputs(self, x: ArrayLike) -> np.ndarray:
        return self.reader.examples(x)

    def convert(self, batch: Batch, class_weight: ClassWeight | None = None) -> Batch:
        """Labels may be class names, indices or one-hot rows.

        Keras fixes a metric's meaning by the first labels that it sees, so all later ones take their form.
        """
        x = super().convert(batch).x
        if batch.y is None:
            batch = self._labelled(batch, len(x))
        y = np.asarray(batch.y)
        labels = self.class_indices(flat_labels(y, len(x), "y"))
        weights = np.ones(len(x)) if batch.weights is None else np.ravel(batch.weights)
        if weights.shape != labels.shape or not np.all((weights >= 0) & np.isfinite(weights)):
            raise InputError(f"`sample_weight` must be {len(x)} finite numbers, none of them negative.")
        by_class = np.ones(len(self.classes))
        for label, weight in (class_weight or {}).items():
            by_class[self.class_indices(np.array([label]))] = weight
        weights = weights * by_class[labels]
        if self._one_hot is None:
            self._one_hot = y.shape[1:] == (len(self.classes),) != (1,)
        y = (
            keras.utils.to_categorical(labels, len(self.classes)).astype(np.float32)
            if self._one_hot
            else labels
        )
        return Batch(x, y, weights.astype(np.float32))

    def _labelled(self, batch: Batch, count: int) -> Batch:
        """`batch` with the labels that its `count` examples hold themselves. One without has no weight."""
        if self.preprocessor.classes and (names := self.preprocessor.labels_in(batch.x)):
            labels = label_indices(names, self.classes)
            weights = (labels >= 0) * (1 if batch.weights is None else np.ravel(batch.weights))
            return Batch(batch.x, np.maximum(labels, 0), weights)
        if len(self.classes) > 1:
            raise InputError(
                f"A recogniser of {len(self.classes)} classes needs labels: pass `y`, or batches of (x, y). "
                "For a novelty detector, start from a PBN's preset and name no classes."
            )
        return batch._replace(y=np.zeros(count, np.int32))

    def class_indices(self, labels: np.ndarray) -> np.ndarray:
        """The indices of `labels`, which are class names or indices already."""
        if labels.dtype.kind == "U":
            for name in np.unique(labels).tolist():
                choice("class", name, self.classes)
            return label_indices(labels.tolist(), self.classes)
        if not np.isin(labels, np.arange(len(self.classes))).all():
            raise InputError(
                f"Labels must be class names, or whole numbers from 0 to {len(self.classes) - 1}."
            )
        return labels.astype(np.int32)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": list(self.classes)}
