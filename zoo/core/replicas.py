"""The global batch, as one replica of a tf.distribute strategy sees it."""

import tensorflow as tf


def count() -> int:
    """How many replicas share the global batch."""
    return tf.distribute.get_strategy().num_replicas_in_sync


def rows(local_batch: tf.Tensor) -> tf.Tensor:
    """Where the rows of this replica's `local_batch` stand in the global batch."""
    size = tf.shape(local_batch, tf.int64)[0]
    if count() == 1:
        return tf.range(size)
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.cast(replica, tf.int64) * size + tf.range(size)


def total(value: tf.Tensor) -> tf.Tensor:
    """The sum of `value` over the replicas. Each call is an all-reduce, so stack what can go together."""
    return value if count() == 1 else tf.distribute.get_replica_context().all_reduce("SUM", value)


def per_replica_mean(per_row: tf.Tensor) -> tf.Tensor:
    """This replica's part of the global mean of `per_row`. Optimizers add up the parts' gradients."""
    return tf.reduce_mean(per_row, axis=0) / count()


def gather(local_batch: tf.Tensor) -> tf.Tensor:
    """The global batch, from each replica's `local_batch`."""
    if count() == 1:
        return local_batch
    return tf.distribute.get_replica_context().all_gather(local_batch, axis=0)
