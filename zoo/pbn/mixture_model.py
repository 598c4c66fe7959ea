"""The PBN for tables, and for one class of rows or images: its reference density is a mixture."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core import products, replicas
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.rows import in_chunks, where_rows
from zoo.keyed import Keys
from zoo.model import Model
from zoo.pbn import em
from zoo.pbn.cells import Cells, Coded
from zoo.pbn.generative import Generated, RandomLayers
from zoo.pbn.mixture import StudentMixture, gumbel
from zoo.pbn.row_network import RowNetwork
from zoo.pbn.settings import MixtureSettings
from zoo.pbn.sizing import SizedByData
from zoo.recognition.calibration import KEPT_SHARE, Scores, best_cross_entropy, lower_bound

_MOST_ROWS, _MOST_CELLS = 50_000, 20_000_000
# The threshold comes from cross-validation in so many folds, which stops once it has scored enough rows.
_FOLDS, _ENOUGH_SCORES = 5, 1000
# Fewer validation rows than this would set a worse threshold than that.
_ENOUGH_TO_VALIDATE = 500
_ROWS_FOR_USUAL_SURPRISE = 256
_MIXINGS, _USUAL_MIXING = np.linspace(0, 1, 11), 0.3


@keras.saving.register_keras_serializable("zoo")
class MixturePBN(SizedByData):
    """An invertible layer, a projection if the rows are wide, and a mixture of Student-t for each class.

    Its likelihood is exact, also for rows with categories and missing cells. With one class it is a novelty
    detector, and needs no gradient steps. With more, a network on the same coded cells helps to choose:

        logits = (1 − mixing)·network + mixing·2·asinh((log p(x | class) − that of the likeliest class) / 2)

    `PBN.from_preset` makes one where the data calls for it.

    Args:
        classes: Their names.
        example_shape: The shape of one example.
        **kwargs: A `preprocessor`, and fields of `MixtureSettings`.

    Example:
        >>> detector = zoo.PBN.from_preset("table")
        >>> detector.fit(normal_rows)
        >>> detector.answer(new_rows)["in_set"], detector.unlikely_columns(new_rows)
    """

    settings_class = MixtureSettings
    settings: MixtureSettings

    def __init__(self, classes: Sequence[str], example_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(classes, example_shape, **kwargs)
        self.built = True
        if not self.example_shape:
            return
        kind, settings, count = self.preprocessor, self.settings, len(self.classes)
        self.columns = math.prod(self.example_shape)
        categories = np.resize(kind.categories, self.columns).tolist()
        self.cells = Cells(categories, kind.has_missing_cells, kind.limits is not None, dtype=self.dtype)
        sizes = len(self.cells.numeric), int(self.cells.sizes.sum())
        self.mixture = StudentMixture(*sizes, count, max(settings.components, 2 * count), dtype=self.dtype)
        widths = (*settings.hidden_widths, count)
        self.network = (
            RowNetwork(*sizes, widths, settings.hidden_dropout, dtype=self.dtype) if count > 1 else None
        )
        self.usual_surprise = self.add_weight(sizes[:1], "zeros", trainable=False, name="usual_surprise")
        self.mixing = self.add_weight((), "zeros", trainable=False, name="mixing")
        self.mixing.assign(_USUAL_MIXING)

    @property
    def depth(self) -> int:
        return 1

    def init_from(self, source: Model) -> None:
        raise InputError("`init_from` is of no use here: a mixture is fitted anew, in seconds.")

    def coded(self, x: tf.Tensor) -> tuple[Coded, tf.Tensor]:
        """The examples `x` after the invertible layer, and their slots in one-hot form."""
        coded = self.cells(tf.reshape(x, [-1, self.columns]))
        return coded, self.cells.one_hot(coded.slots)

    def scores(self, x: tf.Tensor) -> Scores:
        """A missing number counts towards `in_set_score` as a usual one would, so that units don't matter."""
        coded, one_hot = self.coded(x)
        by_class = self.mixture.by_class(self._by_component(coded, one_hot))
        logits = tf.zeros_like(by_class)
        if self.network:
            logits = self._mixed(self.network(coded.numbers, one_hot), by_class, self.mixing)
        by_class += tf.reduce_sum(coded.log_slopes, axis=1, keepdims=True)
        scores = Scores(logits, logits, by_class, tf.reduce_all(tf.math.is_finite(by_class), axis=1))
        stand_ins = tf.where(coded.missing, self.usual_surprise + tf.math.log(self.cells.spread), 0)
        return scores._replace(in_set_score=scores.log_likelihood - tf.reduce_sum(stand_ins, axis=1))

    def surprise(self, x: ArrayLike) -> np.ndarray:
        """How unlikely each cell of the rows `x` is, given the rest of its row, in nats [B, *example_shape].

        A number is measured against what is usual for its column, and a category by −log of its chance.
        """
        with products.for_this_call():
            return in_chunks(self.graph(self.surprise_batch), self.as_batch(x), 32).numpy()

    def surprise_batch(self, x: tf.Tensor) -> tf.Tensor:
        """`surprise` for one batch `x` of examples, as a graph can hold it."""
        of_numbers, of_slots = self._surprises(x)
        beyond_usual = tf.where(
            self.coded(x)[0].missing, tf.zeros_like(of_numbers), of_numbers - self.usual_surprise
        )
        total = self.cells.by_column(beyond_usual) + (of_slots if self.cells.has_missing_cells else 0)
        return self.shaped(total)

    def unlikely_columns(self, x: ArrayLike, most: int = 3) -> list[list[str]]:
        """For each row of `x`, its `most` surprising columns by name, but none far behind the first."""
        surprise, names = self.surprise(x).reshape(-1, self.columns), self.preprocessor.column_names
        ranked = np.argsort(-surprise, axis=1, kind="stable")[:, :most]
        return [
            [names[place] for place in places if row[place] >= min(row.max() / 2, row.max())]
            for row, places in zip(surprise, ranked, strict=True)
        ]

    def adapt(self, train: Examples) -> None:
        """Fits the density, and sets the in-set threshold by cross-validation."""
        super().adapt(train)
        assert train.labels is not None
        if len(train) < 2:
            raise InputError(f"It takes at least 2 examples to learn what is normal, not {len(train)}.")
        rng = np.random.default_rng(self.settings.seed)
        most = min(_MOST_ROWS, _MOST_CELLS // self.columns)
        chosen = rng.permutation(em.spread_over_classes(train.labels, most, rng))
        x, labels = self.shaped(train.take(chosen)).numpy(), train.labels[chosen]
        dither = self.cells.adapt(x.reshape(len(x), -1))
        numbers, missing, _, slots = (part.numpy() for part in self.cells(x.reshape(len(x), -1)))
        if self.network:
            self.network.adapt(numbers[: _ENOUGH_SCORES * 10])
        numbers = em.filled_in(numbers, missing, rng)

        def fit(rows: np.ndarray | slice) -> None:
            self.mixture.adapt(numbers[rows], dither, slots[rows], self.cells.sizes, labels[rows], rng)

        held_out: list[float] = []
        for fold in np.array_split(np.arange(len(x)), min(_FOLDS, len(x))):
            fit(np.delete(np.arange(len(x)), fold))
            if not held_out:
                self._note_usual_surprise(x[fold[:_ROWS_FOR_USUAL_SURPRISE]])
            held_out += in_chunks(self.graph(self.scores), x[fold]).in_set_score.numpy().tolist()
            if len(held_out) >= _ENOUGH_SCORES:
                break
        self.calibration.threshold.assign(lower_bound(np.array(held_out), 1 - KEPT_SHARE))
        fit(slice(None))

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Descends the network's class loss on the batch `data`. With one class it logs −log p(x)."""
        x, labels, weights = self.unpack(data)
        if not self.network:
            return self.end_step(x, loss=replicas.per_replica_mean(-weights * self.scores(x).log_likelihood))
        (coded, one_hot), figures = self.coded(x), self.compiled_figures(data)
        with tf.GradientTape() as tape:
            logits = self.network.logits(coded.numbers, one_hot, self.step_keys(x))
            loss = replicas.per_replica_mean(weights * self.class_loss(logits, labels))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return self.end_step(x, loss=loss) | figures

    def fit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """With one class `adapt` does all the work, so each `fit` starts afresh and takes one epoch."""
        if self.network:
            return options
        self.step.assign(0)
        return options | {"epochs": 1, "initial_epoch": 0}

    def finalize(self, validation: Examples) -> None:
        if self.network:
            (network, by_class), labels = self.scored(validation, self._halves)

            def loss(mixing: float) -> float:
                logits = self._mixed(network, by_class, mixing).numpy()
                prior = (mixing - _USUAL_MIXING) ** 2 * 4 / len(labels)
                return best_cross_entropy(logits, labels, self.settings.balance) + prior

            self.mixing.assign(min(_MIXINGS.tolist(), key=loss))
        cross_validated = self.calibration.threshold.numpy()
        super().finalize(validation)
        if len(validation) < _ENOUGH_TO_VALIDATE:
            self.calibration.threshold.assign(cross_validated)

    def finalize_on_training_data(self, train: Examples) -> None:
        """Both halves know these rows too well to calibrate on them, and `adapt` has set the threshold."""

    def validation_score(self, figures: Mapping[str, float]) -> float:
        return super().validation_score(figures) if self.network else figures.get("log_likelihood", -math.inf)

    def reconstruct_batch(
        self, x: tf.Tensor, layer: int | None = None, random_layers: RandomLayers = 0, seed: int = 0
    ) -> Generated:
        """The rows with their missing numbers filled in, and without what the projection discards."""
        if layer not in (None, 1) or random_layers:
            raise InputError("A mixture has one `layer`, and no `random_layers`.")
        coded, one_hot = self.coded(x)
        slots = coded.slots
        if self.cells.has_missing_cells:
            slots = tf.where(self.cells.categories > 0, slots, self.cells.firsts)
        rebuilt = self.cells.inverse(self.mixture.projected(self._completed(coded, one_hot)), slots)
        return Generated(self.shaped(rebuilt), tf.reduce_all(tf.math.is_finite(coded.numbers), axis=1))

    def synthesize(self, labels: tf.Tensor, keys: Keys, from_prior: bool = False) -> Generated:
        numbers, log_chances, found = self.mixture.draw(labels, keys)
        slots = tf.zeros([tf.size(labels), 0], tf.int32)
        if self.cells.has_missing_cells:
            noisy = log_chances + gumbel(keys.fold("slots"), log_chances.shape[1], self.dtype)
            each = tf.split(noisy, self.cells.sizes, axis=1)
            slots = self.cells.firsts + tf.stack([tf.argmax(own, 1, tf.int32) for own in each], axis=1)
        return Generated(where_rows(found, self.shaped(self.cells.inverse(numbers, slots)), np.nan), found)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "example_shape": list(self.example_shape), "dtype": self.dtype}

    def _by_component(self, coded: Coded, one_hot: tf.Tensor) -> tf.Tensor:
        return self.mixture(coded.numbers, coded.missing if self.cells.has_missing_cells else None, one_hot)

    def _halves(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        assert self.network
        coded, one_hot = self.coded(x)
        return self.network(coded.numbers, one_hot), self.mixture.by_class(self._by_component(coded, one_hot))

    @staticmethod
    def _mixed(network: tf.Tensor, by_class: tf.Tensor, mixing: tf.Tensor | float) -> tf.Tensor:
        """A density is far too sure of the class, and asinh tempers it."""
        behind = by_class - tf.reduce_max(by_class, axis=1, keepdims=True)
        return (1 - mixing) * network + mixing * 2 * tf.asinh(behind / 2)

    def _completed(self, coded: Coded, one_hot: tf.Tensor) -> tf.Tensor:
        if not self.cells.has_missing_cells:
            return coded.numbers
        likeliest = tf.argmax(self._by_component(coded, one_hot), axis=1)
        return self.mixture.completed(coded.numbers, coded.missing, likeliest)

    def _surprises(self, x: tf.Tensor) -> tuple[tf.Tensor, ...]:
        coded, one_hot = self.coded(x)
        return self.mixture.surprises(self._completed(coded, one_hot), coded.slots, one_hot)

    def _note_usual_surprise(self, x: np.ndarray) -> None:
        surprises = in_chunks(self.graph(self._surprises), x, 32)[0].numpy()
        present = np.ma.masked_array(surprises, self.coded(x)[0].missing.numpy())
        self.usual_surprise.assign(np.ma.median(present, axis=0).filled(0) if present.size else [])
