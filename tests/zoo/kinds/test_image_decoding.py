"""An image file as people really save it gives the pixels of the clean one."""

import contextlib
import io
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.zoo.kinds.specimens import GREY, RGB, SAME_GREY, SAME_PICTURE, UNCLEAR_DEPTH, encoded, exif, png
from zoo.core.errors import InputError
from zoo.kinds import Pixels
from zoo.kinds.images.decoding import read_image

PIXELS = Pixels(*RGB.shape)
DEEP = GREY.astype(np.uint16)
PALETTE = Image.fromarray(GREY).convert("P")

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def saved_and_read(content, name="a.png"):
        (path := tmp_path_factory.mktemp("image") / name).write_bytes(content)
        return read_image(str(path))

    return saved_and_read


def distance(decoded, expected):
    return np.abs(PIXELS.prepare([decoded]).x[0].astype(float) - np.atleast_3d(expected)).mean()


@pytest.mark.parametrize("name", [*SAME_PICTURE, *SAME_GREY])
def test_odd_metadata_depths_and_backgrounds(read, name):
    content, expected = (SAME_GREY[name], GREY) if name in SAME_GREY else (SAME_PICTURE[name], RGB)
    assert distance(read(content), expected) <= (0 if content.startswith(b"\x89PNG") else 1.5)


@pytest.mark.parametrize(
    ("image", "format", "options", "expected", "tolerance"),
    [
        (RGB, "WEBP", {"lossless": True}, RGB, 0),
        (RGB, "TIFF", {"compression": "tiff_lzw"}, RGB, 0),
        (RGB, "PPM", {}, RGB, 0),
        (RGB, "JPEG2000", {}, RGB, 0),
        (Image.fromarray(RGB).convert("CMYK"), "JPEG", {"quality": 95}, RGB, 3),
        (GREY > 127, "PNG", {}, 255 * (GREY > 127), 0),
        (GREY > 127, "TIFF", {"compression": "group4"}, 255 * (GREY > 127), 0),
        (PALETTE, "PNG", {}, GREY, 0),
        (PALETTE, "PNG", {"transparency": 0}, GREY + 255 * (GREY == 0), 0),
        (DEEP * 257, "PNG", {"transparency": 0}, GREY + 255 * (GREY == 0), 0),
        (DEEP // 20 * 257, "PNG", {}, GREY // 20, 0),
        ((DEEP * 257).astype(">u2"), "TIFF", {}, GREY, 0),
        (DEEP * 16, "TIFF", {}, GREY, 0),
        (~(DEEP * 257), "TIFF", {"tiffinfo": {262: 0}}, GREY, 0),
        (DEEP.astype(np.int32) * 257, "TIFF", {}, GREY, 0),
        (GREY / np.float32(255), "TIFF", {}, GREY, 0),
        (GREY.astype(np.float32), "TIFF", {}, GREY, 0),
        (np.pad(RGB, [(0, 0), (9, 9), (0, 0)]), "PNG", {}, RGB, 0),
    ],
)
def test_formats(read, image, format, options, expected, tolerance):
    assert distance(read(encoded(image, format, **options)), expected) <= tolerance


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_photo_taken_sideways_is_turned_once(read, format):
    options = {} if format == "TIFF" else {"quality": 95}
    assert distance(read(encoded(np.rot90(RGB), format, exif=exif(6), **options)), RGB) < 4


@pytest.mark.parametrize("code", range(1, 9))
def test_every_orientation_is_pillows(read, code):
    content = encoded(RGB, exif=exif(code))
    np.testing.assert_array_equal(
        read(content).values, ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    )


def test_a_pale_page_with_clear_corners_stays_on_white(read):
    alpha = np.pad(np.full((22, 30), 255, np.uint8), 1)
    assert distance(read(encoded(np.dstack([0 * GREY + 240, alpha]))), np.where(alpha, 240, 255)) == 0


def test_a_name_in_latin_1(read):
    assert distance(read(encoded(RGB), os.fsdecode(b"caf\xe9.png")), RGB) == 0


BAD = {
    "empty": (b"", "is empty"),
    "text": (b"text", "is damaged"),
    "huge": (png(9000, 9000, 8, 0, []), "has more than the limit of 80,000,000 pixels"),
    "measurements": (encoded(GREY - np.float32(100), "TIFF"), "has 16 or 32 bits"),
    **{name: (content, "has 16 or 32 bits") for name, content in UNCLEAR_DEPTH.items()},
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_named(read, name):
    with pytest.raises(InputError, match=f"a.png {BAD[name][1]}"):
        read(BAD[name][0])


@given(
    st.sampled_from(["PNG", "JPEG", "WEBP", "TIFF", "AVIF", "HEIF"]), st.floats(0, 1), st.binary(max_size=4)
)
def test_a_damaged_file_is_read_or_refused_plainly(read, format, share, damage):
    whole = encoded(RGB, format, exif=exif(6))
    at = int(share * len(whole))
    with contextlib.suppress(InputError):
        assert read(whole[:at] + (damage and damage + whole[at + len(damage) :])).values.size


def test_real_formats(real_data):
    assert len([read_image(str(path)) for path in real_data.glob("formats/*g/*")]) == 25
    upright, rotated = (read_image(str(real_data / f"formats/jpeg/Landscape_{n}.jpg")) for n in (1, 6))
    assert distance(rotated, PIXELS.prepare([upright]).x[0]) < 3
