"""From the image files in a request to examples, with a row of NaN where a row has no answer."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from zoo.kinds.base import Preprocessor
from zoo.kinds.file_bytes import File, attempt, each_file, example_if
from zoo.kinds.images.depth import colour_is_plausible, grey_to_eight_bits
from zoo.kinds.images.orientation import orientation, upright

MAX_PIXELS = 32_000_000
_GREY, _PALETTE = 0, 3
_START_OF_SCAN = b"\xff\xda"
# Deflate expands at most a thousandfold, so this bounds what compressed text can grow to.
_LARGEST_COMPRESSED_TEXT = 1 << 16


def image_pixels(files: tf.Tensor, preprocessor: Preprocessor) -> tf.Tensor:
    """The examples that `zoo predict` makes of PNG and JPEG files.

    Args:
        files: string [B].
        preprocessor: The model's own.

    Returns:
        float32 [B, *example_shape]. A file that is empty, foreign, damaged or past a limit gives NaN.
    """

    def decode(file: File) -> tf.Tensor:
        image, exif, xmp = tf.cond(file.holds(0, b"\x89PNG"), lambda: _png(file), lambda: _jpeg(file))
        return example_if(
            tf.size(image) > 0,
            lambda: preprocessor(upright(image, orientation(exif, xmp))[None])[0],
            preprocessor.example_shape,
        )

    return each_file(decode, files, preprocessor.example_shape)


def _jpeg(file: File) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The pixels, of which a bad file has none, the EXIF block and the XMP packet."""
    measure = partial(tf.image.extract_jpeg_shape, output_type=tf.int64)
    pixels = tf.reduce_prod(attempt(measure, file.content, tf.zeros(3, tf.int64))[:2])
    fits = (pixels > 0) & (pixels <= MAX_PIXELS)

    def following(at: tf.Tensor) -> tf.Tensor:
        # Decoders pass over filling and stray bytes between segments.
        marker = file.integer(at, 2)
        after = tf.where((marker > 0xFF00) & (marker < 0xFFFF), at + 2 + file.integer(at + 2, 2), at + 1)
        return tf.where(file.holds(at, _START_OF_SCAN), file.size, after)

    segments = file.chunks(2, fits, following)

    def metadata(heading: bytes) -> tf.Tensor:
        at = file.first(segments, file.holds(segments, b"\xff\xe1") & file.holds(segments + 4, heading))
        return file.part(at + 4, file.integer(at + 2, 2) - 2)

    # The accurate method is Pillow's.
    image = _decoded(tf.io.decode_jpeg, tf.where(fits, file.content, b""), dct_method="INTEGER_ACCURATE")
    return image, metadata(b"Exif\0\0"), metadata(b"http://ns.adobe.com/xap/1.0/\0")


def _png(file: File) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The pixels, of which a bad file has none, the EXIF block and the XMP packet."""
    width, height, depth, colours = (file.integer(*field) for field in ((16, 4), (20, 4), (24, 1), (25, 1)))
    fits = file.holds(12, b"IHDR") & (height <= MAX_PIXELS // tf.maximum(width, 1))

    def following(at: tf.Tensor) -> tf.Tensor:
        return tf.where(file.holds(at + 4, b"IEND"), file.size, at + 12 + file.integer(at, 4))

    chunks = file.chunks(8, fits, following)

    def find(start: bytes) -> tf.Tensor:
        return file.first(chunks, file.holds(chunks + 4, start))

    def whole(name: bytes) -> tf.Tensor:
        return file.part(at := find(name), 12 + file.integer(at, 4))

    def after(start: bytes) -> tf.Tensor:
        """The rest of the chunk whose name and content begin so."""
        return file.part((at := find(start)) + 4 + len(start), file.integer(at, 4) + 4 - len(start))

    # libpng would inflate every profile and text, so it gets only the chunks that make the picture.
    data = find(b"IDAT")
    data_end = file.first(chunks, (chunks > data) & ~file.holds(chunks + 4, b"IDAT"))
    parts = [
        file.part(0, 33),
        whole(b"PLTE"),
        whole(b"tRNS"),
        file.part(data, data_end - data),
        whole(b"IEND"),
    ]
    content = tf.where(fits, tf.strings.join(parts), b"")
    image = _png_pixels(content, depth, colours, File(after(b"tRNS")))

    raw, xmp = b"Raw profile type exif\0", b"iTXtXML:com.adobe.xmp\0"
    as_text = tf.strings.join([after(b"tEXt" + raw), _inflated(after(b"zTXt" + raw + b"\0"))])
    exif = tf.where(find(b"eXIf") < file.size, after(b"eXIf"), _from_hexadecimal(as_text))
    return image, exif, tf.strings.join([after(xmp + b"\0"), _inflated(after(xmp + b"\1\0\0\0"))])


def _png_pixels(content: tf.Tensor, depth: tf.Tensor, colours: tf.Tensor, clear: File) -> tf.Tensor:
    """`clear` names a transparent colour. Asking for alpha honours it, but garbles depths below 8."""

    def plain() -> tf.Tensor:
        # Despite its name, this reads PNG too.
        return _decoded(tf.io.decode_jpeg, content)

    def with_alpha() -> tf.Tensor:
        return _decoded(tf.io.decode_png, content, channels=4)

    def few_shades() -> tf.Tensor:
        grey, shade = (
            plain()[..., :1],
            clear.integer(0, 2) * 255 // tf.maximum(2 ** tf.minimum(depth, 8) - 1, 1),
        )
        return tf.concat([grey, 255 * tf.cast(grey != tf.cast(shade, tf.uint8), tf.uint8)], axis=-1)

    def deep() -> tf.Tensor:
        return _from_16_bits(
            _decoded(tf.io.decode_png, content, channels=4, dtype=tf.uint16), colours == _GREY
        )

    opaque_or_palette = (clear.size == 0) | (colours == _PALETTE)
    way = tf.argmax([depth == 16, opaque_or_palette, depth == 8, True], output_type=tf.int32)
    return tf.switch_case(way, [deep, plain, with_alpha, few_shades])


def _decoded(decode: Callable[..., tf.Tensor], content: tf.Tensor, **options: object) -> tf.Tensor:
    nothing = tf.zeros([0, 0, 4], options.get("dtype", tf.uint8))
    return attempt(lambda data: decode(data, **options), content, nothing)


def _from_16_bits(rgba: tf.Tensor, is_grey: tf.Tensor) -> tf.Tensor:
    high_bytes = tf.cast(tf.bitwise.right_shift(rgba, 8), tf.uint8)

    def kept_if(plausible: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
        return image[: tf.where(plausible, tf.shape(image)[0], 0)]

    def grey() -> tf.Tensor:
        pixels, plausible = grey_to_eight_bits(rgba[..., :1])
        return kept_if(plausible, tf.concat([pixels, high_bytes[..., 3:]], axis=-1))

    return tf.cond(is_grey, grey, lambda: kept_if(colour_is_plausible(high_bytes), high_bytes))


def _inflated(text: tf.Tensor) -> tf.Tensor:
    size = tf.strings.length(text)
    inflate = partial(tf.io.decode_compressed, compression_type="ZLIB")
    usable = (size > 0) & (size <= _LARGEST_COMPRESSED_TEXT)
    return tf.cond(usable, lambda: attempt(inflate, text, tf.constant(b"")), lambda: tf.constant(b""))


def _from_hexadecimal(text: tf.Tensor) -> tf.Tensor:
    """The start of a profile as ImageMagick and GIMP write it, under three lines of heading."""
    start = tf.strings.substr(text, 0, _LARGEST_COMPRESSED_TEXT)
    letters = tf.strings.regex_replace(start, r"^(?:.*\n){3}|\s", "")
    codes = tf.cast(tf.io.decode_raw(letters, tf.uint8), tf.int32)
    digits = (codes % 16 + 9 * (codes // 64)) % 16
    values = 16 * digits[:-1:2] + digits[1::2]
    return tf.strings.reduce_join(tf.gather([bytes([value]) for value in range(256)], values))
