"""Where white lies in a picture of 16 bits. Scanners and cameras often fill only the lower ones."""

import tensorflow as tf

# With nothing above a quarter of the range, a picture may be dark or may have 14 bits or fewer.
_SURELY_16_BITS = 2**14
_TWELVE_BITS = (2**10, 2**12)


@tf.function(input_signature=[tf.TensorSpec([None, None, 1], tf.uint16)], autograph=False)
def grey_to_eight_bits(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Scales 16 bits, or 12 bits in 16, to 8.

    Args:
        values: uint16 [H, W, 1].

    Returns:
        uint8 [H, W, 1], and whether the depth was clear. If not, the pixels mean nothing.
    """
    peak = tf.cast(tf.reduce_max(values), tf.int32)
    # An 8-bit picture that was saved with 16 has each byte twice, however dark it is.
    full = (peak >= _SURELY_16_BITS) | tf.reduce_all(values % 257 == 0)
    twelve = (peak >= _TWELVE_BITS[0]) & (peak < _TWELVE_BITS[1])
    shift = tf.cast(tf.where(full, 8, 4), tf.uint16)
    return tf.cast(tf.bitwise.right_shift(values, shift), tf.uint8), full | twelve


def colour_is_plausible(high_bytes: tf.Tensor) -> tf.Tensor:
    """Whether the `high_bytes` [H, W, 3 or 4] of 16-bit colour hold the picture, or its alpha does."""
    alpha = high_bytes[..., 3:]
    bright = tf.reduce_max(high_bytes[..., :3]) >= _SURELY_16_BITS >> 8
    return bright | (tf.reduce_min(alpha) < tf.reduce_max(alpha))
