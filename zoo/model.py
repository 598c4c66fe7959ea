"""What every model in the zoo has in common, and what a training loop may rely on."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from zoo import replicas
from zoo.data.arrays import as_pixels
from zoo.data.examples import Examples
from zoo.data.pixels import Pixels
from zoo.errors import InputError
from zoo.keyed import Keys
from zoo.schedule import CosinePhases
from zoo.settings import Settings

FORMAT_VERSION = 1
# How much of a tf.data.Dataset `fit` reads for `adapt` and `finalize`.
_STREAMED_EXAMPLES = 10_000


def require_known_format(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade d2gan-pbn-zoo."
        )


class Model(keras.Model):
    """A model owns its maths in three methods, which `fit` and the trainers both call.

    `adapt` takes statistics from the training data, `train_step` is a pure function of the batch,
    the seed and the step, and `finalize` fits whatever is fitted after training.
    """

    settings_class: ClassVar[type[Settings]] = Settings

    def __init__(self, preprocessor: keras.Layer | None = None, **kwargs: Any) -> None:
        settings = self.settings_class.pick(kwargs)
        super().__init__(**{key: value for key, value in kwargs.items() if key not in settings})
        self.settings: Any = self.settings_class(**settings)
        self.preprocessor = preprocessor
        self.step = self.add_weight((), "zeros", "int64", trainable=False, name="step")
        self._graphs = _Graphs()

    def adapt(self, train: Examples) -> None:
        """Takes statistics from the training data, before the first step."""

    def finalize(self, validation: Examples) -> None:
        """Calibrates or refits a trained model. A trainer calls this on a copy."""

    def check_weights(self) -> None:
        """Raises an error that says what is wrong, if the weights can't describe a model."""

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """As in Keras, but the model brings its own loss, and an optimizer if none is given."""
        kwargs.setdefault("jit_compile", self.settings.xla and replicas.count() == 1)
        super().compile(optimizer or self.default_optimizer(), **kwargs)
        if not self.optimizer.built:
            self.optimizer.build(self.optimized_weights())

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def default_optimizer(self) -> keras.Optimizer:
        return keras.optimizers.Adam(self.schedule(self.settings.learning_rate), beta_2=0.99)

    def schedule(self, rate: float) -> CosinePhases | float:
        return CosinePhases([(self.settings.steps, rate)]) if self.settings.cosine_decay else rate

    def optimized_weights(self) -> list[keras.Variable]:
        return self.trainable_weights

    def training_state(self) -> list[keras.Variable]:
        """Every variable that the next step depends on."""
        return [*self.weights, *self.optimizer.variables]

    def init_from(self, source: "Model") -> None:
        """Starts from as many of a trained model's weights as fit this one."""
        raise NotImplementedError

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Keras's `fit`, with `adapt` before a model's first step and `finalize` at the end.

        Without `validation_data` or `validation_split`, `finalize` gets the training data.
        """
        if not self.compiled:
            self.compile()
        train = validation = self.examples(x, y)
        given = kwargs.get("validation_data")
        if held_out := kwargs.pop("validation_split", 0):
            train_rows, validation_rows = np.split(np.arange(len(train)), [int(len(train) * (1 - held_out))])
            train, validation = train.subset(train_rows), train.subset(validation_rows)
            kwargs["validation_data"] = _arrays(validation)
        elif given is not None:
            validation = self.examples(*keras.utils.unpack_x_y_sample_weight(given)[:2])
            if not isinstance(given, tf.data.Dataset):
                kwargs["validation_data"] = _arrays(validation)
        if int(self.step.numpy()) == 0:
            self.adapt(train)
        if not isinstance(x, tf.data.Dataset):
            x, y = _arrays(train)
        history = super().fit(x, y, *args, **kwargs)
        self.finalize(validation)
        return history

    def examples(self, x: Any, y: Any = None) -> Examples:
        """Arrays, or the start of a batched tf.data.Dataset, in the form that the model takes."""
        if isinstance(x, tf.data.Dataset):
            head = x.unbatch().batch(_STREAMED_EXAMPLES)
            x, y, _ = keras.utils.unpack_x_y_sample_weight(next(head.as_numpy_iterator()))
        x = np.asarray(x)
        if isinstance(self.preprocessor, Pixels):
            x = as_pixels(x, "x")
        elif not np.isfinite(x).all():
            raise InputError("x holds NaN or infinite values. Remove or fill those rows.")
        return Examples.of(x, None if y is None else self.label_indices(y))

    def label_indices(self, labels: Any) -> np.ndarray | None:
        return None

    def step_keys(self, batch: tf.Tensor) -> Keys:
        """A key for each row, from the seed, the step and the row's place in the global batch."""
        return Keys.from_seeds(replicas.rows(batch)).fold(self.settings.seed).fold(self.step.value)

    def end_step(self, **shares: tf.Tensor) -> dict[str, tf.Tensor]:
        """Counts the step, and returns each replica's shares added up, for the log."""
        self.step.assign_add(1)
        return dict(zip(shares, tf.unstack(replicas.total(tf.stack([*shares.values()]))), strict=True))

    def graph(self, method: Callable) -> Callable:
        """`method` as a graph that is traced once for this model."""
        return self._graphs.of(method)

    def forget_graphs(self) -> None:
        self._graphs = _Graphs()

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "format_version": FORMAT_VERSION,
            "preprocessor": self.preprocessor,
            **asdict(self.settings),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        require_known_format(config.pop("format_version"), "This model")
        return cls.from_arguments(**keras.saving.deserialize_keras_object(config, custom_objects))

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        return cls(**arguments)


class _Graphs:
    """Traced methods, in an object that neither Keras nor TensorFlow looks into when saving."""

    def __init__(self) -> None:
        self._traced: dict[str, Callable] = {}

    def of(self, method: Callable) -> Callable:
        if method.__name__ not in self._traced:
            self._traced[method.__name__] = tf.function(method, autograph=False, reduce_retracing=True)
        return self._traced[method.__name__]


def copy_layers(targets: Sequence[keras.Layer], sources: Sequence[keras.Layer]) -> None:
    def shapes(layers: Sequence[keras.Layer]) -> list[tuple[int, ...]]:
        return [tuple(weight.shape) for layer in layers for weight in layer.weights]

    if shapes(targets) != shapes(sources):
        raise InputError(
            "The model of --init_from has other layers than this one. "
            "Use the preset, recipe and sizes that it was trained with."
        )
    for target, source in zip(targets, sources, strict=True):
        target.set_weights(source.get_weights())


def _arrays(examples: Examples) -> tuple[np.ndarray, np.ndarray | None]:
    return examples.take(np.arange(len(examples))), examples.labels
