"""A PBN's layers: forwards to its outputs and its likelihood, and backwards to its input."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from numpy.typing import ArrayLike

from zoo.core.errors import InputError
from zoo.core.rows import where_rows
from zoo.keyed import Keys
from zoo.pbn import activations
from zoo.pbn.autoregressive import Autoregressive
from zoo.pbn.generative import Generated, RandomLayers
from zoo.pbn.layers import Projection
from zoo.pbn.output_prior import OutputPrior
from zoo.pbn.settings import PBNSettings
from zoo.pbn.sizing import SizedByData
from zoo.recognition.calibration import Scores


class Chain(SizedByData):
    """A PBN, but for its training. The arguments are those of `zoo.PBN`."""

    settings_class = PBNSettings
    settings: PBNSettings

    def __init__(
        self,
        projections: Sequence[Projection],
        classes: Sequence[str],
        example_shape: Sequence[int],
        standardize: str = "whole",
        **kwargs: Any,
    ) -> None:
        super().__init__(classes, example_shape, **kwargs)
        self.standardize = self.input_scaling(standardize)
        if self.settings.fixed_scale:
            self.standardize.set(*self.settings.fixed_scale)
        self.input_activation = activations.get(self.settings.input_activation)
        self.projections = list(projections)
        self.flows = [Autoregressive(n, dtype=self.dtype) for n in self.settings.autoregressive_widths]
        few = len(self.classes) <= self.settings.most_class_covariances
        self.output_prior = OutputPrior(self.settings.c, len(self.classes), few, dtype=self.dtype)
        shape: tuple[int, ...] = (1, *self.example_shape)
        for flow in self.flows:
            flow.build(shape)
        for layer in self.projections:
            if not layer.built:
                layer.build(shape)
            shape = layer.compute_output_shape(shape)
        self._check_architecture()
        self.built = True

    @property
    def depth(self) -> int:
        return len(self.projections)

    def invertible(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The first projection's input for the examples `x`, and the log of each element's slope."""
        x, log_slope = self.input_activation.forward(self.standardize(x))
        for flow in self.flows:
            x, more = flow(x)
            log_slope += more
        return x, log_slope

    def hidden(self, x: ArrayLike, keys: Keys | None = None) -> list[tf.Tensor]:
        """The first projection's input for `x`, and each one's output. With `keys`, dropout applies."""
        return self._projected(self.invertible(self.shaped(x))[0], keys)

    def _projected(self, first_input: tf.Tensor, keys: Keys | None) -> list[tf.Tensor]:
        values = [first_input]
        rates = (*self.settings.dropout, *[0] * self.depth)
        for depth, projection in enumerate(self.projections):
            output = projection(values[-1])
            values.append(output if keys is None else keys.fold(depth).dropout(output, rates[depth]))
        return values

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        return self.hidden(x)[-1]

    def scores(self, x: tf.Tensor) -> Scores:
        """Equation 1 for the examples `x`, in the data's units."""
        x, log_slope = self.invertible(x)
        total = tf.reduce_sum(log_slope, list(range(1, x.shape.rank))) + self.standardize.log_jacobian()
        converged = tf.constant(True)
        for projection in self.projections:
            x, log_p0_x, log_p0_z, log_jacobian, solved = projection.terms(x)
            total += log_p0_x - log_p0_z + log_jacobian
            converged &= solved
        return Scores(x, x, total[:, None] + self.output_prior(x), converged)

    def check_weights(self) -> None:
        for projection in self.projections:
            projection.check_rank()

    def reconstruct_batch(
        self, x: tf.Tensor, layer: int | None = None, random_layers: RandomLayers = 0, seed: int = 0
    ) -> Generated:
        depth = self.depth
        layer = depth if layer is None else layer
        if not 1 <= layer <= depth:
            raise InputError(f"`layer` must be from 1 to {depth} for this model, not {layer}.")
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
        self, a: tf.Tensor, layer: int, random_layers: RandomLayers, keys: Keys, slack: float = 0
    ) -> Generated:
        """From the pre-activation `a` of a layer down to the input, in float64 for its tails."""
        if isinstance(random_layers, int):
            random_layers = range(layer - random_layers + 1, layer + 1)
        a, found = tf.cast(a, tf.float64), tf.constant(True)
        for number in range(layer, 0, -1):
            chosen_keys = keys.fold(number) if number in random_layers else None
            x, solved = self.projections[number - 1].backward(a, chosen_keys, slack if number == 1 else 0)
            found &= solved
            for flow in reversed(self.flows) if number == 1 else ():
                x = flow.inverse(tf.cast(x, self.dtype))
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
