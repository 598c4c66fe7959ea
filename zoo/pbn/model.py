"""The projected belief network (Baggenstoss, 2020): a classifier that is also a density."""

from collections.abc import Collection, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo import replicas
from zoo.calibration import Scores
from zoo.data.examples import Examples
from zoo.errors import InputError
from zoo.keyed import Keys
from zoo.model import Model, copy_layers
from zoo.pbn import activations, convert, presets
from zoo.pbn.generative import Generated, GenerativeRecognizer, where_rows
from zoo.pbn.layers import Projection
from zoo.pbn.output_prior import OutputPrior
from zoo.pbn.presets import PBNSettings
from zoo.pbn.references import Fitted
from zoo.schedule import CosinePhases
from zoo.standardize import Standardize

_ADAPT_ROWS = 20_000
# Pretraining does not use the references, so it need not follow them as closely.
_PRETRAINING_TRACKS_EVERY = 8


@keras.saving.register_keras_serializable("zoo")
class PBN(GenerativeRecognizer):
    """A shrinking feed-forward network, whose likelihood is the paper's equation 1:

        log p(x | class) = Σ_layers [log p0(x_l) − log p0(z_l) + log |Jacobian_l|] + log g(y | class)

    `projections` are `zoo.pbn.Dense` and `zoo.pbn.Conv` layers, the last one linear with an output
    for each class. Other keywords are fields of `PBNSettings`.
    """

    settings_class = PBNSettings

    def __init__(
        self,
        projections: Sequence[Projection],
        classes: Sequence[str],
        example_shape: Sequence[int],
        standardize: str = "whole",
        **kwargs: Any,
    ) -> None:
        super().__init__(classes, example_shape, **kwargs)
        self.standardize = Standardize(standardize, dtype=self.dtype)
        self.input_activation = activations.get(self.settings.input_activation)
        self.projections = list(projections)
        self.output_prior = OutputPrior(self.settings.c, len(self.classes), dtype=self.dtype)
        shape: tuple[Any, ...] = (None, *self.example_shape)
        self.standardize.build(shape)
        for layer in self.projections:
            if not layer.built:
                layer.build(shape)
            shape = layer.compute_output_shape(shape)
        self._check_architecture()
        self.built = True

    @classmethod
    def from_preset(
        cls,
        name: str,
        recipe: str = "tuned",
        classes: Sequence[str] | None = None,
        example_shape: Sequence[int] | None = None,
        **overrides: Any,
    ) -> "PBN":
        """An untrained network. `overrides` are fields of `PBNPreset`."""
        return cls(**presets.find(name, recipe, **overrides).arguments(classes, example_shape))

    @classmethod
    def from_classifier(
        cls, classifier: keras.Model, classes: Sequence[str] | None = None, **settings: Any
    ) -> "PBN":
        """The PBN that classifies as `classifier` does. `fit` then makes it a good density too."""
        return convert.to_pbn(cls, classifier, classes, settings)

    @property
    def depth(self) -> int:
        return len(self.projections)

    def init_from(self, source: Model) -> None:
        """Takes the hidden layers of a PBN, or of a bank's first. The same classes bring the top too."""
        source = getattr(source, "members", [source])[0]
        if not isinstance(source, PBN):
            raise InputError(f"--init_from must be a PBN or a bank, not a {type(source).__name__}.")
        end = None if source.classes == self.classes else -1
        copy_layers(
            [self.standardize, *self.projections[:end]],
            [source.standardize, *source.projections[:end]],
        )

    def hidden(self, x: Any, keys: Keys | None = None) -> list[tf.Tensor]:
        """The standardised input and each layer's output. With `keys`, dropout applies."""
        values = [self.input_activation.forward(self.standardize(self.as_batch(x)))[0]]
        rates = (*self.settings.dropout, *[0] * self.depth)
        for depth, projection in enumerate(self.projections):
            output = projection(values[-1])
            values.append(output if keys is None else keys.fold(depth).dropout(output, rates[depth]))
        return values

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        return self.hidden(x)[-1]

    def scores(self, x: tf.Tensor) -> Scores:
        x, log_slope = self.input_activation.forward(self.standardize(x))
        total = tf.reduce_sum(log_slope, list(range(1, x.shape.rank))) + self.standardize.log_jacobian()
        converged = tf.constant(True)
        for projection in self.projections:
            x, term, solved = projection(x, likelihood=True)
            total, converged = total + term, converged & solved
        return Scores(x, x, total[:, None] + self.output_prior(x), converged)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """First as an ordinary classifier, for `pretrain_steps`, and then on the likelihood."""
        x, labels = self.unpack(data)
        keys, weights = self.step_keys(x), self.trainable_weights
        pretraining = self.step < self.settings.pretrain_steps
        distorted, distorted_labels = self.training_rows(x, labels, keys)
        natural = self._natural_rows(x, keys)

        def as_classifier() -> tf.Tensor:
            logits = self.hidden(distorted, keys.fold("dropout"))[-1]
            return replicas.share(self.class_loss(logits, distorted_labels))

        def as_density() -> tf.Tensor:
            loss = self._negative_log_likelihood(natural, labels)
            weight = self.settings.class_loss_weight
            return loss + weight * as_classifier() if weight else loss

        def with_gradients(loss_function: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
            with tf.GradientTape() as tape:
                loss = loss_function()
            sources = [weight.value for weight in weights]
            return loss, tape.gradient(loss, sources, unconnected_gradients="zero")

        loss, gradients = tf.cond(
            pretraining, lambda: with_gradients(as_classifier), lambda: with_gradients(as_density)
        )
        self.optimizer.apply(gradients, weights)
        self._track_references(natural, ~pretraining | (self.step % _PRETRAINING_TRACKS_EVERY == 0))
        return self.end_step(loss=loss)

    def _negative_log_likelihood(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Rows whose solve fails sit this step out. If all do, the loss says so with NaN."""
        scores = self.scores(x)
        own = tf.one_hot(labels, len(self.classes), dtype=x.dtype) * scores.class_log_likelihood
        loss = -replicas.share(tf.where(scores.converged, tf.reduce_sum(own, axis=1), 0))
        return tf.where(tf.reduce_any(scores.converged), loss, float("nan"))

    def _natural_rows(self, x: tf.Tensor, keys: Keys) -> tf.Tensor:
        """The batch that the likelihood sees."""
        if self.settings.augment:
            x = self._augmenter.jitter(x, keys)
        return self._augmenter.dither(x, keys)

    def _track_references(self, x: tf.Tensor, now: tf.Tensor) -> None:
        tracked = [
            (depth, projection)
            for depth, projection in enumerate(self.projections)
            if depth and isinstance(projection.reference, Fitted)
        ]
        values = self.hidden(x) if tracked else []
        for depth, projection in tracked:
            flat = tf.reshape(values[depth], [-1, projection.inputs_size])
            projection.reference.track(flat, now)

    def likelihood_sample(self, train: Examples) -> tuple[tf.Tensor, np.ndarray]:
        """Training rows as the likelihood sees them, and the example that each one came from."""
        count = min(_ADAPT_ROWS, len(train) * (20 if self.settings.augment else 1))
        origins = np.arange(count) * len(train) // count
        x = self.as_batch(train.take(origins))
        return self._natural_rows(x, Keys.for_rows(self.settings.seed, count)), origins

    def adapt(self, train: Examples) -> None:
        """Fits the input's scale and every layer's reference."""
        self.standardize.adapt(train)
        x, origins = self.likelihood_sample(train)
        held_out = np.unique(origins, return_inverse=True)[1] % 5 == 0
        for projection, inputs in zip(self.projections, self.hidden(x), strict=False):
            flat = inputs.numpy().reshape(len(origins), -1)
            projection.reference.adapt(flat, held_out)

    def finalize(self, validation: Examples) -> None:
        self.check_weights()
        scores, labels = self.scored(validation, self.scores)
        self.calibration.adapt(scores, labels)
        self.output_prior.adapt(scores.logits.numpy(), labels)

    def check_weights(self) -> None:
        for projection in self.projections:
            projection.check_rank()

    def schedule(self, rate: float) -> CosinePhases | float:
        settings = self.settings
        phases = [(settings.pretrain_steps, settings.pretrain_rate), (settings.steps, rate)]
        return CosinePhases(phases) if settings.cosine_decay else rate

    def reconstruct_batch(
        self, x: tf.Tensor, layer: int | None = None, random_layers: Any = 0, seed: int = 0
    ) -> Generated:
        depth = self.depth
        layer = depth if layer is None else layer
        if not 1 <= layer <= depth:
            raise InputError(f"--layer must be from 1 to {depth} for this model, not {layer}.")
        a = self.projections[layer - 1].pre_activation(self.hidden(x)[layer - 1])
        keys = Keys.from_seeds(tf.fill(tf.shape(x)[:1], tf.cast(seed, tf.int64)))
        return self._backward(a, layer, random_layers, keys)

    def synthesize(self, labels: tf.Tensor, keys: Keys, from_prior: bool = False) -> Generated:
        depth = self.depth
        draw = self.output_prior.draw if from_prior else self.output_prior.draw_typical
        # Whether a draw gets through does not depend on what the first layer then picks.
        from_top = range(1, depth) if from_prior else self.settings.random_layers
        random_layers = [depth + 1 - place for place in from_top]
        slack = 0 if from_prior else self.settings.slack
        return self._backward(draw(labels, keys.fold("logits")), depth, random_layers, keys, slack)

    def _backward(
        self, a: tf.Tensor, layer: int, random_layers: int | Collection[int], keys: Keys, slack: float = 0
    ) -> Generated:
        """From the pre-activation `a` of a layer down to the input, in float64 for its tails."""
        if isinstance(random_layers, int):
            random_layers = range(layer - random_layers + 1, layer + 1)
        a, found = tf.cast(a, tf.float64), tf.constant(True)
        for number in range(layer, 0, -1):
            chosen_keys = keys.fold(number) if number in random_layers else None
            x, solved = self.projections[number - 1].backward(a, chosen_keys, slack if number == 1 else 0)
            found &= solved
            a = (self.projections[number - 2].activation if number > 1 else self.input_activation).inverse(x)
        x = self.standardize.inverse(tf.cast(a, self.dtype))
        return Generated(where_rows(found, x, float("nan")), found)

    def _check_architecture(self) -> None:
        for below, above in zip(self.projections, self.projections[1:], strict=False):
            if above.prior is not below.activation.prior:
                raise InputError(
                    f"Layer {above.name} has the {above.prior.name} prior, but after the activation "
                    f"{below.activation_name} it needs {below.activation.prior.name}."
                )
        top = self.projections[-1]
        if top.out_shape != (len(self.classes),) or top.activation_name != "linear":
            raise InputError(f"The last layer must be linear, with {len(self.classes)} outputs.")

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "projections": list(self.projections),
            "example_shape": list(self.example_shape),
            "standardize": self.standardize.mode,
            "dtype": self.dtype,
        }
