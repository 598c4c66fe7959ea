"""The projected belief network (Baggenstoss, 2020): a classifier that is also a density."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.core import replicas
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.labels import NORMAL
from zoo.core.rows import in_chunks
from zoo.core.schedule import CosinePhases
from zoo.keyed import Keys
from zoo.kinds import Preprocessor
from zoo.model import Model, copy_layers
from zoo.pbn import convert, presets
from zoo.pbn.chain import Chain
from zoo.pbn.mixture_model import MixturePBN
from zoo.pbn.principal import start_from_components
from zoo.pbn.references import Fitted
from zoo.pbn.settings import MixturePreset
from zoo.recognition import background

_ADAPT_ROWS = 20_000
# Pretraining does not use the references, so it follows them loosely, and only in its last steps.
_PRETRAINING_TRACKS_EVERY, _PRETRAINING_TRACKS_LAST = 8, 6000


@keras.saving.register_keras_serializable("zoo")
class PBN(Chain):
    """A shrinking feed-forward network, whose likelihood is the paper's equation 1:

        log p(x | class) = Σ_layers [log p0(x_l) − log p0(z_l) + log |Jacobian_l|] + log g(y | class)

    Args:
        projections: `zoo.pbn.Dense` and `zoo.pbn.Conv` layers. The last is linear, with an output for
            each class.
        classes: Their names, in the order of the outputs.
        example_shape: The shape of one example.
        standardize: "whole" scales all values alike, "columns" each by itself, "natural" as suits the
            kind of data, and "given" not at all.
        **kwargs: A `preprocessor`, and fields of `PBNSettings`.

    Example:
        >>> pbn = zoo.PBN.from_preset("vectors", classes=["low", "high"], example_shape=(20,))
        >>> pbn.fit(x, y, epochs=200, validation_split=0.2)
        >>> pbn.answer(x)["in_set"], pbn.log_likelihood(x), pbn.sample(5, label="high")
    """

    logged = ("loss", "unsolved")

    @classmethod
    def from_preset(
        cls,
        name: str,
        recipe: str = "tuned",
        classes: Sequence[str] | None = None,
        example_shape: Sequence[int] | None = None,
        **overrides: Any,
    ) -> PBN | MixturePBN:
        """An untrained model. It is a `MixturePBN` for a table, for one class of anything but sound, and for
        vectors with no more columns than classes.

        Args:
            name: "speech", "mnist", "vectors" or "table".
            recipe: "tuned", or for speech "paper".
            classes: Their names. By default they are the preset's own, unless `fit` gets no labels.
            example_shape: For vectors, (number of columns,). Without it, `fit` takes the columns and any
                classes from the data.
            **overrides: Fields of the preset, such as `steps`, `widths` and `label_column`.

        Example:
            >>> detector = zoo.PBN.from_preset("vectors")
            >>> detector.fit(normal_rows)
            >>> detector.answer(new_rows)["in_set"]
        """
        named = None if classes is None else tuple(classes) or (NORMAL,)

        def plan(found: Sequence[str], kind: Preprocessor, count: int) -> tuple[type, dict[str, Any], int]:
            found = named or found
            preset = presets.suited(name, recipe, len(found), kind.example_shape, count, **overrides)
            return model_class(preset, cls), preset.arguments(found, preset.resized(kind)), preset.batch_size

        preset = presets.find(name, recipe, **overrides)
        chosen, arguments, _ = plan(preset.default_classes, preset.preprocessor(example_shape), 0)
        model = chosen(**arguments)
        model.plan = plan if len(named or ()) < 2 or not model.example_shape else None
        return model

    @classmethod
    def from_classifier(
        cls, classifier: keras.Model, classes: Sequence[str] | None = None, **settings: Any
    ) -> PBN:
        """The PBN that classifies as `classifier` does. `fit` then makes it a good density too.

        Args:
            classifier: A chain of shrinking dense or unpadded convolutional layers, with softplus or sigmoid.
            classes: Their names. By default, their numbers.
            **settings: Fields of `PBNSettings`.
        """
        return convert.to_pbn(cls, classifier, classes, settings)

    def init_from(self, source: Model) -> None:
        """Takes the hidden layers of a PBN, or of a bank's first. The same classes bring the top too."""
        source = getattr(source, "members", [source])[0]
        if not isinstance(source, PBN):
            raise InputError(f"`init_from` must be a PBN or a bank, not a {type(source).__name__}.")
        end = None if source.classes == self.classes else -1
        # New flows are the identity, so they can stand in front of any trained layers.
        flows = self.flows if source.flows else []
        copy_layers(
            [self.standardize, *flows, *self.projections[:end]],
            [source.standardize, *source.flows, *source.projections[:end]],
        )
        self.settings = self.settings.override(principal_start=False)

    def _pretraining_input(self, x: tf.Tensor) -> tf.Tensor:
        """Pretraining leaves the flows as they are, and saves their time while they are the identity."""
        plain = self.input_activation.forward(self.standardize(x))[0]
        if not self.flows:
            return plain
        return tf.stop_gradient(
            tf.cond(self.flows[0].is_identity(), lambda: plain, lambda: self.invertible(x)[0])
        )

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Descends, for the batch `data`,

            class loss                                       for the first `pretrain_steps`
            −log p(x | class) + weight · class loss          after them

        The class loss is the network's cross-entropy as an ordinary classifier. The paper's weight is 0.
        "unsolved" in the log is the share of rows whose saddle point was not found.
        """
        x, labels, weights = self.unpack(data)
        keys, figures = self.step_keys(x), self.compiled_figures(data)
        (distorted, targets), tracks = self.training_rows(x, labels, keys), self._tracks_now()
        natural = tf.cond(tracks, lambda: self._natural_rows(x, keys), lambda: x)

        def gradients(with_likelihood: bool) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
            loss, solved = tf.zeros_like(weights), tf.ones_like(weights, tf.bool)
            with tf.GradientTape() as tape:
                if with_likelihood:
                    _, _, log_likelihood, solved, _ = self.scores(natural)
                    own = tf.one_hot(labels, len(self.classes), dtype=x.dtype) * log_likelihood
                    # A row whose solve fails sits this step out. If all do, the loss says so with NaN.
                    failed = tf.where(tf.reduce_any(solved), tf.zeros_like(loss), float("nan"))
                    loss = tf.where(solved, -tf.reduce_sum(own, axis=1), failed)
                if weight := self.settings.class_loss_weight if with_likelihood else 1:
                    first = (
                        self.invertible(distorted)[0]
                        if with_likelihood
                        else self._pretraining_input(distorted)
                    )
                    logits = self._projected(first, keys.fold("dropout"))[-1]
                    loss += weight * self.class_loss(logits, targets)
                loss = replicas.per_replica_mean(weights * loss)
            sources = [variable.value for variable in self.trainable_weights]
            logs = {"loss": loss, "unsolved": replicas.per_replica_mean(tf.cast(~solved, loss.dtype))}
            return tape.gradient(loss, sources, unconnected_gradients="zero"), logs

        pretraining = self.step < self.settings.pretrain_steps
        descent, logs = tf.cond(pretraining, partial(gradients, False), partial(gradients, True))
        self.optimizer.apply(descent, self.trainable_weights)
        self._track_references(natural, tracks)
        return self.end_step(x, **logs) | figures

    def class_loss(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        loss, floor = super().class_loss(logits, labels), self.settings.least_singular_value
        if not floor:
            return loss
        # Constant or collinear columns leave directions on which only the L2 penalty acts. With this
        # barrier it shrinks them to `floor`, and not to zero, where the layer would lose rank.
        w = tf.cast(self.projections[0].matrix(), tf.float64)
        log_volume = tf.linalg.logdet(tf.matmul(w, w, transpose_a=True)) / 2
        return loss - self.settings.l2 * floor**2 * tf.cast(log_volume, loss.dtype)

    def _natural_rows(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """The batch that the likelihood sees."""
        if self.settings.augment:
            x = self.preprocessor.augmenter.jitter(x, keys)
        return self.preprocessor.augmenter.dither(x, keys)

    def _tracks_now(self) -> tf.Tensor:
        left = self.settings.pretrain_steps - self.step
        loosely = (left <= _PRETRAINING_TRACKS_LAST) & (self.step % _PRETRAINING_TRACKS_EVERY == 0)
        return (left <= 0) | loosely

    def _track_references(self, x: tf.Tensor, now: tf.Tensor) -> None:
        """If `now`, the fitted references of the upper layers follow the global batch of `x`."""
        references = {
            depth: projection.reference
            for depth, projection in enumerate(self.projections)
            if depth and isinstance(projection.reference, Fitted)
        }
        if not references:
            return
        x, weights = replicas.gather(x), [w for each in references.values() for w in (each.mean, each.root)]

        def moved() -> list[tf.Tensor]:
            flat = [tf.reshape(value, [-1, math.prod(value.shape[1:])]) for value in self.hidden(x)]
            return [new for depth, each in references.items() for new in each.tracked(flat[depth])]

        for weight, new in zip(
            weights, tf.cond(now, moved, lambda: [*map(tf.identity, weights)]), strict=True
        ):
            weight.assign(new)

    def likelihood_sample(self, train: Examples) -> tuple[tf.Tensor, np.ndarray]:
        """Training rows as the likelihood sees them, and the example that each one came from."""
        count = min(_ADAPT_ROWS, len(train) * (20 if self.settings.augment else 1))
        origins = np.arange(count) * len(train) // count
        x = self.shaped(train.take(origins))
        return self._natural_rows(x, Keys.for_rows(self.settings.seed, count)), origins

    def adapt(self, train: Examples) -> None:
        """Fits the input's scale and every layer's reference."""
        super().adapt(train)
        self.standardize.adapt(train)
        x, origins = self.likelihood_sample(train)
        if self.settings.principal_start and train.labels is not None:
            start_from_components(self.projections, self.invertible(x)[0], train.labels[origins])
            self.settings = self.settings.override(principal_start=False)
        held_out = np.unique(origins, return_inverse=True)[1] % 5 == 0
        for projection, inputs in zip(self.projections, in_chunks(self.hidden, x, 2000), strict=False):
            flat = inputs.numpy().reshape(len(origins), -1)
            if projection is self.projections[0] and (frames := self.settings.reference_frames):
                projection.reference.start_autoregressive(flat, held_out, frames * self.example_shape[-1])
            projection.reference.adapt(flat, held_out)

    def finalize(self, validation: Examples) -> None:
        self.check_weights()
        scores, labels = self.scored(validation, self.scores)
        self.calibration.adapt(scores, labels)
        if self.settings.in_set_threshold is not None:
            self.calibration.assume(self.settings.in_set_threshold)
        self.output_prior.adapt(scores.logits.numpy(), labels)
        background.calibrate(self)

    def validation_score(self, figures: Mapping[str, float]) -> float:
        if len(self.classes) == 1:
            return figures.get("log_likelihood", -math.inf)
        class_term = self.settings.class_loss_weight * super().validation_score(figures)
        return figures.get("own_class_log_likelihood", -math.inf) + class_term

    def schedule(self, rate: float) -> CosinePhases | float:
        settings = self.settings
        phases = [(settings.pretrain_steps, settings.pretrain_rate), (settings.steps, rate)]
        return CosinePhases(phases) if settings.cosine_decay else rate


def model_class(preset: Any, with_layers: type[PBN] = PBN) -> type[PBN] | type[MixturePBN]:
    """The class that `preset` describes. It is `with_layers`, unless that is a mixture."""
    return MixturePBN if isinstance(preset, MixturePreset) else with_layers
