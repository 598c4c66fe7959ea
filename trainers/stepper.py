"""Runs many training steps in one graph call, on any tf.distribute strategy."""

from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.model import Model


class BatchOrder:
    """Which examples a step takes: epoch after shuffled epoch, as a function of seed and step.

    Args:
        examples: How many there are.
        batch_size: How many a step takes.
        seed: Decides the order.
        balanced_by: Their labels, if each class is to have the same share of an epoch.
    """

    def __init__(
        self, examples: int, batch_size: int, seed: int, balanced_by: np.ndarray | None = None
    ) -> None:
        self.examples, self.batch_size, self.seed = examples, batch_size, seed
        self._classes = (
            [] if balanced_by is None else [np.flatnonzero(balanced_by == n) for n in np.unique(balanced_by)]
        )
        self._shuffled = lru_cache(2)(self._epoch)

    def _epoch(self, number: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, number])
        if not self._classes:
            return rng.permutation(self.examples)
        share = -(-self.examples // len(self._classes))
        taken = [np.resize(rng.permutation(members), share) for members in self._classes]
        return rng.permutation(np.concatenate(taken))[: self.examples]

    def indices(self, first_step: int, steps: int) -> np.ndarray:
        """[steps, batch_size]"""
        start, count = first_step * self.batch_size, steps * self.batch_size
        pieces = [
            self._shuffled(epoch)[
                max(start - epoch * self.examples, 0) : start + count - epoch * self.examples
            ]
            for epoch in range(start // self.examples, (start + count - 1) // self.examples + 1)
        ]
        return np.concatenate(pieces).reshape(steps, self.batch_size)


class Stepper:
    """Feeds a model its batches.

    Args:
        model: Compiled in the scope of `strategy`.
        strategy: The devices.
        train: The training examples.
        batch_size: The examples in a step, over all devices.
        steps_per_call: The most steps in one graph call.
    """

    def __init__(
        self,
        model: Model,
        strategy: tf.distribute.Strategy,
        train: Examples,
        batch_size: int,
        steps_per_call: int,
    ) -> None:
        if batch_size % strategy.num_replicas_in_sync:
            raise InputError(
                f"--batch_size={batch_size} must be a multiple of the "
                f"{strategy.num_replicas_in_sync} devices."
            )
        self.model, self.strategy, self.train = model, strategy, train
        self.steps_per_call = steps_per_call
        self._order = BatchOrder(
            len(train), batch_size, model.settings.seed, train.labels if model.balances_classes() else None
        )
        self._names: list[str] = []
        self._steps = tf.function(self._many_steps, jit_compile=model.jit_compile, autograph=False)

    def run(self, first_step: int, count: int) -> dict[str, np.ndarray]:
        """Each logged value at each of `count` steps, which is `steps_per_call` at most."""
        table = self._steps(self._batches(first_step), tf.constant(count)).numpy()
        return {name: table[:count, column] for column, name in enumerate(self._names)}

    def graph(self) -> tf.Graph:
        """What `run` runs."""
        return self._steps.get_concrete_function(self._batches(0), tf.constant(1)).graph

    def _batches(self, first_step: int) -> Any:
        """Each replica's rows. They always have one shape, so the graph is built and compiled once."""
        indices = self._order.indices(first_step, self.steps_per_call)

        def own_rows(context: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, ...]:
            own = np.split(indices, context.num_replicas_in_sync, 1)[context.replica_id_in_sync_group]
            labels = [] if self.train.labels is None else [self.train.labels[own]]
            return tuple(map(tf.constant, [self.train.take(own), *labels]))

        return self.strategy.experimental_distribute_values_from_function(own_rows)

    def _many_steps(self, batches: Any, count: tf.Tensor) -> tf.Tensor:
        def on_replica(batches: tuple[tf.Tensor, ...], index: tf.Tensor) -> tf.Tensor:
            # A step returns means since the last reset, and the log wants each step's own figures.
            self.model.reset_metrics()
            logs = self.model.train_step(tuple(part[index] for part in batches))
            self._names = list(logs)
            return tf.stack(list(logs.values()))

        def one_step(index: tf.Tensor, table: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            logged = self.strategy.run(on_replica, (batches, index))
            return index + 1, table.write(index, self.strategy.experimental_local_results(logged)[0])

        table = tf.TensorArray(tf.float32, self.steps_per_call)
        return tf.while_loop(lambda i, _: i < count, one_step, (0, table), parallel_iterations=1)[1].stack()
