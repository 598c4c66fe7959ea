import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps

from tests.zoo.data.media import picture, save_image
from zoo.kinds import Pixels
from zoo.kinds.images.decoding import read_image

NOISE = np.random.default_rng(0).integers(0, 256, (48, 80, 4), np.uint8)
SIDES = st.integers(1, 9)


def run(layer, image):
    return layer(image[None]).numpy()[0]


@given(arrays(np.uint8, st.tuples(SIDES, SIDES, st.sampled_from([1, 3]))))
def test_an_image_that_fits_is_unchanged(image):
    np.testing.assert_array_equal(run(Pixels(*image.shape), image), image, strict=True)


@given(SIDES, SIDES, st.sampled_from([1, 3]), st.integers(0, 255))
def test_a_flat_image_of_any_shape_keeps_its_shade(height, width, channels, shade):
    image = np.full((height, width, channels), shade, np.uint8)
    np.testing.assert_array_equal(run(Pixels(3, 7, 4 - channels), image), shade)


@pytest.mark.parametrize("size", [(16, 16), (8, 20), (96, 96)])
def test_crops_and_resizes_like_pillow(size):
    image = Image.fromarray(NOISE[..., :3])
    crop = ImageOps.fit(image, (48, 48) if size[0] == size[1] else (80, 32))
    expected = crop.resize(size[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(run(Pixels(*size, 3), NOISE[..., :3]), expected, atol=1)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_goes_on_white_like_pillow(mode, channels):
    image = NOISE[..., :channels]
    white = Image.new("RGBA", (80, 48), "white")
    expected = Image.alpha_composite(white, Image.fromarray(image).convert("RGBA")).convert(mode)
    np.testing.assert_allclose(run(Pixels(48, 80, len(mode)), image), np.atleast_3d(expected), atol=1)


def test_tensorflow_decodes_to_the_same_pixels_in_one_graph(tmp_path):
    layer = Pixels(16, 16, 3)

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def served(data):
        # Despite its name, this op reads PNG too.
        return layer(tf.io.decode_jpeg(data, channels=0, dct_method="INTEGER_ACCURATE")[None])[0]

    images = {f"{c}.png": NOISE[..., :c].squeeze() for c in (1, 2, 3, 4)}
    images |= {"grey.jpg": NOISE[..., 0], "noise.jpg": NOISE[..., :3], "odd.jpg": picture(33, 47)}
    for name, image in images.items():
        path = save_image(tmp_path / name, image)
        np.testing.assert_array_equal(served(tf.io.read_file(path)), run(layer, read_image(path).values))


def test_unit_floats_and_missing_axes_give_the_same_pixels():
    layer, grey = Pixels(16, 16, 1), NOISE[None, ..., :1]
    for images in (grey / 255, grey[..., 0], grey[0], grey[0, ..., 0]):
        np.testing.assert_allclose(np.float32(layer(images)), layer(grey), atol=1)


def test_config_round_trip():
    config = keras.saving.serialize_keras_object(Pixels(4, 6, 1))
    assert keras.saving.deserialize_keras_object(config).example_shape == (4, 6, 1)
