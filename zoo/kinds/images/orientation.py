"""Which way is up, by a picture's EXIF or XMP. `zoo predict` and a server both ask here."""

import tensorflow as tf

from zoo.kinds.file_bytes import File

_ORIENTATION_TAG = 0x0112
_ENTRY_SIZE = 12
# Editing histories of many megabytes come after the picture's own properties.
_XMP_SEARCHED = 1 << 20
_BYTE, _SHORT, _SIGNED_SHORT = 1, 3, 8


@tf.function(input_signature=[tf.TensorSpec([], tf.string)] * 2, autograph=False)
def orientation(exif: tf.Tensor, xmp: tf.Tensor) -> tf.Tensor:
    """Reads that one tag, so that no odd tag beside it matters.

    Args:
        exif: An EXIF block, which may be empty or damaged.
        xmp: An XMP packet, which counts only where the EXIF block is silent.

    Returns:
        EXIF's code, from 1 for upright to 8.
    """
    block = File(tf.strings.regex_replace(exif, r"^(Exif\x00\x00)+", ""))
    big_endian = block.holds(0, b"MM")

    def number(at: tf.Tensor | int, size: int) -> tf.Tensor:
        return block.integer(at, size, big_endian)

    directory = number(4, 4)
    entries = directory + 2 + _ENTRY_SIZE * tf.range(number(directory, 2))
    entry = block.first(entries, number(entries, 2) == _ORIENTATION_TAG)
    kind = number(entry + 2, 2)
    is_short = (kind == _SHORT) | (kind == _SIGNED_SHORT)
    size_4_or_1 = tf.where(kind == _BYTE, number(entry + 8, 1), number(entry + 8, 4))
    by_exif = tf.where(is_short, number(entry + 8, 2), size_4_or_1)

    # With a default at its end, the text always holds a match.
    text = tf.strings.join([tf.strings.substr(xmp, 0, _XMP_SEARCHED), " tiff:Orientation>1"])
    digit = tf.strings.regex_replace(text, r"""^\C*?tiff:Orientation(?:=["']|>)([0-9])\C*$""", r"\1")
    has_tag = (big_endian | block.holds(0, b"II")) & (entry < block.size)
    code = tf.where(has_tag, by_exif, tf.strings.to_number(digit, tf.int64))
    return tf.where((code >= 1) & (code <= 8), code, 1)


def upright(image: tf.Tensor, code: tf.Tensor) -> tf.Tensor:
    """Turns and mirrors `image` [H, W, C] as the EXIF `code` says."""
    turned = tf.cond(code > 4, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flip_rows = (code == 3) | (code == 4) | (code >= 7)
    flip_columns = (code == 2) | (code == 3) | (code == 6) | (code == 7)
    return tf.reverse(turned, tf.where(tf.stack([flip_rows, flip_columns]))[:, 0])
