"""From a preset and from data to a GAN's networks, classes and sizes."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Self

import keras
import numpy as np
from numpy.typing import ArrayLike

from zoo import kinds
from zoo.core import feeding
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.feeding import Batch
from zoo.core.labels import NO_LABEL, flat_labels, label_indices, sorted_classes
from zoo.d2gan import presets, row_networks
from zoo.d2gan.presets import GANPreset, GANSettings
from zoo.d2gan.sampling import Sampling
from zoo.fitting import ClassWeight
from zoo.kinds.base import Decoded
from zoo.model import Model, other_layers
from zoo.tabular.coding import RowCoding
from zoo.tabular.statistics import RowStatistics

log = logging.getLogger(__name__)


class Building(Sampling):
    """Builds `Players`, whose arguments it takes, and fits them to their data before the first step."""

    _source: Callable[[], Model] | None = None

    @classmethod
    def from_preset(
        cls, name: str, recipe: str = "tuned", classes: Sequence[str] = (), **overrides: Any
    ) -> Self:
        """An untrained model.

        Args:
            name: A key of `zoo.d2gan.presets.PRESETS`, such as "table", "ring", "mnist" or "images".
            recipe: "tuned" or "paper".
            classes: The classes to condition on. The recipe for rows finds them in `fit` too.
            **overrides: Fields of `GANPreset`, such as `steps` or `label_column`, and `width`.
        """
        preset = presets.find(name, recipe, **overrides)
        return cls.from_settings(preset, preset.preprocessor((preset.columns,)), classes)

    @classmethod
    def from_settings(
        cls,
        preset: GANPreset,
        preprocessor: kinds.Preprocessor,
        classes: Sequence[str] = (),
        like: Model | None = None,
    ) -> Self:
        """An untrained model of `preset`, for the data of `preprocessor` in `classes`.

        Its networks are the preset's, or else of the sort that the model `like` has, to start from that.
        """
        architecture, networks = preset.architecture, []
        settings = GANSettings.pick(asdict(preset))
        if architecture and isinstance(like, Sampling):
            architecture = like.architecture
            if not architecture:
                networks, classes = cls._copies_of(like, preprocessor, classes), like.classes
                settings["noise_size"] = like.generator_noise
        if architecture:
            networks = architecture.networks(
                preprocessor.example_shape, len(classes), cls.discriminator_count
            )
        return cls(
            *networks, preprocessor=preprocessor, classes=classes, architecture=architecture, **settings
        )

    @classmethod
    def _copies_of(
        cls, model: Sampling, preprocessor: kinds.Preprocessor, classes: Sequence[str]
    ) -> list[keras.Model]:
        """A user's own networks, or those of release 0.1.0, which we can't build for other data."""
        model.require_networks()
        fits = model.example_shape == preprocessor.example_shape and model.classes in ((), tuple(classes))
        if model.coding or model.discriminator_count != cls.discriminator_count or not fits:
            raise other_layers()
        if classes and not model.classes:
            log.info("The networks of `init_from` take no class, so the data's classes are ignored.")
        return [each.from_config(each.get_config()) for each in (model.generator, *model.discriminators)]

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Keras's `fit`. Given neither `batch_size` nor `epochs`, the recipe for rows chooses both.

        Args:
            x: An array or a DataFrame, or a Dataset, PyDataset or generator of batches.
            y: Class names, indices or one-hot rows. Unconditional networks ignore them.
            *args: As in Keras.
            **kwargs: As in Keras.
        """
        if not self.has_networks:
            head, data = feeding.peek(Batch(x, y))
            x = data.x
            self.preprocessor = self.preprocessor.sized_for([_original(head[0].x)])
            if head[0].y is not None and not self.classes:
                self.classes = sorted_classes(name for batch in head for name in _names(batch))
            if self.preprocessor.classes and head[0].y is not None:
                raise InputError("Pass either `y` or a `label_column`, and not both.")
        if not isinstance(x, feeding.Stream) and not args and (not self.has_networks or self.coding):
            kwargs = self._planned(int(len(x) * (1 - kwargs.get("validation_split", 0))), kwargs)
        return super().fit(x, y, *args, **kwargs)

    def _planned(self, rows: int, options: dict[str, Any]) -> dict[str, Any]:
        """Fills in the `options` of `fit`, and lets a new model's schedule end with them."""
        batch_size = options.get("batch_size") or presets.ROW_BATCH
        batches = options.get("steps_per_epoch") or math.ceil(max(rows, 1) / batch_size)
        whole_recipe = math.ceil(self.settings.for_examples(rows, batch_size).steps / batches)
        epochs = options.get("epochs", 1 if "batch_size" in options else whole_recipe)
        if not self.has_networks and self.settings.most_epochs:
            self.settings = self.settings.override(steps=epochs * batches, most_epochs=0)
        return options | {"batch_size": batch_size, "epochs": epochs}

    def size_for(self, x: ArrayLike) -> None:
        is_plain = self.has_networks and not (self.coding or self.standardize or self.preprocessor.limits)
        if is_plain and np.asarray(x).dtype == np.uint8:
            self.preprocessor = kinds.for_generator(self.example_shape, pixels=True)
            self.forget_graphs()

    def convert(self, batch: Batch, class_weight: ClassWeight | None = None) -> Batch:
        if batch.weights is not None or class_weight:
            raise InputError("A GAN takes no `sample_weight` or `class_weight`. Repeat rows to weigh them.")
        x = super().convert(batch).x
        if not self.classes or self.preprocessor.classes:
            return Batch(x)
        if batch.y is None:
            raise InputError("This generator is conditioned on classes, so pass each example's class as `y`.")
        names = _names(batch)
        labels = label_indices(names, self.classes)
        if NO_LABEL in labels:
            labels = label_indices(names, [str(index) for index in range(len(self.classes))])
        if NO_LABEL in labels:
            raise InputError(f"`y` must hold the classes {', '.join(self.classes)}, or their indices.")
        return Batch(x, labels)

    def init_from(self, source: Model) -> None:
        if self.has_networks:
            super().init_from(source)
        else:
            self._source = lambda: source

    def adapt(self, train: Examples) -> None:
        if not self.has_networks:
            self._build_for_rows(train)
        elif self.conditions and not self.coding and train.labels is not None:
            count = len(self.classes)
            self.conditions.adapt(np.bincount(train.labels, minlength=count), np.arange(count))
        if self.standardize:
            self.standardize.adapt(train)

    def _build_for_rows(self, train: Examples) -> None:
        """Measures the rows, and makes networks that start from what was measured."""
        if train.shape != self.preprocessor.example_shape:
            self.preprocessor = self.preprocessor.sized_for([Decoded(train.take(0))])
        x, kind = train.array().astype(np.float32, copy=False), self.preprocessor
        labels = train.labels if self.classes else None
        if kind.classes:
            self.classes, labels = (
                kind.classes,
                np.nan_to_num(x[:, kind.label_element], nan=NO_LABEL).astype(int),
            )
        statistics = RowStatistics.fit(
            x, labels, kind.categories, self.settings.seed, kind.label_element, self.settings.most_clusters
        )
        with self.distribute_strategy.scope():
            generator, *discriminators = row_networks.networks(
                statistics, self.discriminator_count, self.settings
            )
            self.take_networks(generator, discriminators, coding=RowCoding.of(statistics))
        assert self.conditions
        self.conditions.adapt(statistics.mixture.sizes, statistics.mixture.labels)
        if self._source:
            self.init_from(self._source())
            self._source = None


def _names(batch: Batch) -> list[str]:
    return [str(label) for label in flat_labels(np.asarray(batch.y), len(batch.x), "y").tolist()]


def _original(x: Any) -> Decoded:
    return Decoded(x if hasattr(x, "columns") else np.asarray(x)[0])
