"""From a request's image files to pixels, with operations that a server has."""

import keras
import tensorflow as tf

from zoo.kinds.file_bytes import holds, integer

_PALETTE = 3
_SEND_IMAGE = "from_image takes PNG or JPEG. Convert the file, or send pixels to serving_default."


def image_pixels(image_bytes: tf.Tensor, preprocessor: keras.Layer) -> tf.Tensor:
    def one(data: tf.Tensor) -> tf.Tensor:
        return preprocessor(_decode_image(data)[None])[0]

    result = tf.TensorSpec(preprocessor.example_shape, tf.uint8)
    return tf.map_fn(one, image_bytes, fn_output_signature=result)


def _decode_image(data: tf.Tensor) -> tf.Tensor:
    """The pixels that Pillow gives `zoo predict`. For JPEG that takes the accurate method."""
    is_png = holds(data, 0, b"\x89PNG")
    with tf.control_dependencies([tf.Assert(is_png | holds(data, 0, b"\xff\xd8\xff"), [_SEND_IMAGE])]):
        data = tf.identity(data)
    # A PNG's transparent colour counts only if alpha is asked for, which garbles palettes and bitmaps.
    direct_colour = is_png & (integer(data, 24, 1) >= 8) & (integer(data, 25, 1) != _PALETTE)
    return tf.cond(
        direct_colour,
        lambda: tf.io.decode_png(data, channels=4),
        # Despite its name, this reads the other PNGs too.
        lambda: tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE"),
    )
