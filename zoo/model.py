"""What every model in the zoo has in common, and what a training loop may rely on."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from zoo.core import products, replicas
from zoo.core.adam import Adam
from zoo.core.errors import InputError
from zoo.core.frozen import weights_frozen
from zoo.core.schedule import CosinePhases
from zoo.core.settings import Settings
from zoo.fitting import Fitting
from zoo.formats import FORMAT_VERSION, migrated
from zoo.keyed import Keys
from zoo.kinds import Preprocessor


class Model(Fitting):
    """A model owns its maths in three methods, which `fit` and the trainers both call.

    `adapt` takes statistics from the training data, `train_step` is a pure function of the batch,
    the seed and the step, and `finalize` fits whatever is fitted after training.

    Args:
        preprocessor: The kind of data, which is saved with the model.
        **kwargs: Fields of the model's `settings_class`, and Keras's own arguments.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    settings: Settings

    def __init__(self, preprocessor: Preprocessor | None = None, **kwargs: Any) -> None:
        settings = self.settings_class.pick(kwargs)
        super().__init__(preprocessor, **{key: value for key, value in kwargs.items() if key not in settings})
        self.settings = self.settings_class(**settings)
        self._graphs = _Graphs()

    def check_weights(self) -> None:
        """Raises an error that says what is wrong, if the weights can't describe a model."""

    def init_from(self, source: Model) -> None:
        """Starts from as many of the weights of the trained model `source` as fit this one."""
        raise NotImplementedError

    def compile(self, optimizer: keras.Optimizer | str | None = None, **kwargs: Any) -> None:
        """As in Keras, but the model brings its own loss, and an `optimizer` if none is given."""
        kwargs.setdefault("jit_compile", self.settings.xla and replicas.count() == 1)
        super().compile(optimizer or self.default_optimizer(), **kwargs)
        if not self.optimizer.built:
            self.optimizer.build(self.optimized_weights())

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def default_optimizer(self) -> keras.Optimizer:
        """Adam, on the schedule of the model's settings."""
        return Adam(self.schedule(self.settings.learning_rate), beta_2=0.99)

    def schedule(self, rate: float) -> CosinePhases | float:
        """The learning rate over training, with `rate` at its peak."""
        return CosinePhases([(self.settings.steps, rate)]) if self.settings.cosine_decay else rate

    def optimized_weights(self) -> list[keras.Variable]:
        """The weights that `optimizer` moves."""
        return self.trainable_weights

    def training_state(self) -> list[keras.Variable]:
        """Every variable that the next step depends on."""
        return [*self.weights, *self.optimizer.variables]

    def mixed_precision_layers(self) -> list[keras.Layer]:
        """The layers and networks that may compute in 16 bits."""
        return []

    def training_copy(self, precision: str = "float32") -> Self:
        """A compiled copy in the current strategy's scope, whose networks compute in `precision`."""
        copy = self.from_config(keras.saving.serialize_keras_object(self)["config"])
        copy.preprocessor.augmenter = self.preprocessor.augmenter
        layers = copy.mixed_precision_layers()
        for layer in layers:  # The list grows by each network's own layers.
            layer.dtype_policy = precision
            layers += getattr(layer, "layers", [])
        copy.compile()
        copy.take_state(self)
        return copy

    def take_state(self, source: Model) -> None:
        """Takes the weights and optimizer state of `source`, which may be on other devices."""
        for variable, into in zip(source.training_state(), self.training_state(), strict=True):
            into.assign(variable.numpy())

    def step_keys(self, batch: tf.Tensor) -> Keys:
        """A key for each row of `batch`, from the seed, the step and its place in the global batch."""
        return Keys.from_seeds(replicas.rows(batch)).fold(self.settings.seed).fold(self.step.value)

    def end_step(self, batch: tf.Tensor, **parts: tf.Tensor) -> dict[str, tf.Tensor]:
        """Counts the step, and logs the means over the global `batch` whose `parts` this replica has."""
        self.step.assign_add(1)
        totals = tf.unstack(replicas.total(tf.stack([*parts.values()])))
        return self.running_means(tf.shape(batch)[0], **dict(zip(parts, totals, strict=True)))

    def graph(self, method: Callable) -> Callable:
        """`method` as a graph that is traced once for this model."""
        return self._graphs.of(method)

    def frozen_graph(self, method: Callable, batch: tf.Tensor) -> Callable:
        """`method` as a graph for any number of rows like those of `batch`, until a weight changes.

        What depends on the weights alone is computed once, and for a PBN that is most of a small call.
        """
        # Under a gradient tape, constants would hide a part of the weights' gradient.
        if not tf.executing_eagerly() or record.could_possibly_record():
            return self.graph(method)
        state = [zlib.crc32(np.ravel(weight.numpy())) for weight in self.weights]
        return self._graphs.frozen(method, tf.TensorSpec([None, *batch.shape[1:]], batch.dtype), state)

    def forget_graphs(self) -> None:
        """Drops what `graph` has traced, after a change to the networks or the preprocessor."""
        self._graphs = _Graphs()

    def get_config(self) -> dict[str, Any]:
        own = {"name": self.name, "format_version": FORMAT_VERSION, "preprocessor": self.preprocessor}
        return own | asdict(self.settings)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Self:
        arguments = keras.saving.deserialize_keras_object(migrated(config), custom_objects)
        return cls(*arguments.pop("networks", ()), **arguments)


class _Graphs:
    """Traced methods, in an object that neither Keras nor TensorFlow looks into when saving."""

    def __init__(self) -> None:
        self._traced: dict[tuple[str, bool], Callable] = {}
        self._frozen: dict[tuple[str, bool], tuple[list[int], Callable]] = {}

    def of(self, method: Callable) -> Callable:
        key = method.__name__, products.in_float32()
        if key not in self._traced:
            self._traced[key] = tf.function(method, autograph=False, reduce_retracing=True)
        return self._traced[key]

    def frozen(self, method: Callable, spec: tf.TensorSpec, state: list[int]) -> Callable:
        key = method.__name__, products.in_float32()
        if key not in self._frozen or self._frozen[key][0] != state:
            with weights_frozen():
                self._frozen[key] = state, tf.function(method, autograph=False).get_concrete_function(spec)
        return self._frozen[key][1]


def copy_layers(targets: Sequence[keras.Layer], sources: Sequence[keras.Layer]) -> None:
    """Gives each of `targets` the weights of its counterpart in `sources`."""

    def shapes(layers: Sequence[keras.Layer]) -> list[tuple[int, ...]]:
        return [tuple(weight.shape) for layer in layers for weight in layer.weights]

    if shapes(targets) != shapes(sources):
        raise other_layers()
    for target, source in zip(targets, sources, strict=True):
        target.set_weights(source.get_weights())


def other_layers() -> InputError:
    """The error for a model to start from whose weights do not fit."""
    return InputError(
        "The model of `init_from` has other layers than this one. "
        "Use the preset, recipe and sizes that it was trained with."
    )
