"""A request's bytes become the examples that `zoo predict` makes of the same files, or a row of NaN."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.zoo.data.media import word
from tests.zoo.kinds import specimens
from tests.zoo.kinds.specimens import JPEG, PLAIN, PNG, RGB, batched_by_a_server, encoded, exif, png, wav
from zoo.keyed import Keys
from zoo.kinds import LogMel, Pixels

LOG_MEL, PIXELS = LogMel(), Pixels(12, 10, 3)

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")


@pytest.fixture(scope="module")
def served():
    signatures = LOG_MEL.raw_signatures(Keys.for_rows(0, 1)) | PIXELS.raw_signatures(Keys.for_rows(0, 1))

    def traced(signature):
        spec = tf.TensorSpec([None] * signature.example.shape.rank, signature.example.dtype)
        return tf.function(signature.function, input_signature=[spec], autograph=False)

    functions = {name: traced(signature) for name, signature in signatures.items()}
    return lambda name, batch: functions[name](batch).numpy()


def assert_served_as_read(served, signature, preprocessor, files, folder):
    for (name, content), found in zip(files.items(), served(signature, [*files.values()]), strict=True):
        (folder / "file").write_bytes(content)
        # From CMYK to RGB, TensorFlow rounds down and Pillow to the nearest level.
        tolerance = 1 if "cmyk" in name.lower() else 1e-3
        expected = preprocessor.examples(str(folder / "file"))[0]
        np.testing.assert_allclose(found, expected, 0, tolerance, err_msg=name)


def test_every_wav(served, tmp_path):
    files = specimens.SAME_SOUND | dict(specimens.every_wav_encoding())
    files |= {f"{rate} Hz": wav(word(rate=rate), rate) for rate in (1000, 8000, 11_025, 44_100, 384_000)}
    files |= {"silence": wav(np.zeros(8000)), "one sample": wav([0.5]), "a byte short": PLAIN[:-1]}
    files["six channels"] = wav(word()[:, None] * np.arange(6) / 6)
    assert_served_as_read(served, "from_wav", LOG_MEL, files, tmp_path)


def test_every_png_and_jpeg(served, tmp_path):
    grain = np.random.default_rng(0).integers(60, size=RGB.shape, dtype=np.uint8)
    colour = Image.fromarray(RGB // 4 * 3 + grain)
    grey, clear = colour.convert("L"), colour.copy()
    clear.putalpha(grey)
    two_bits = png(4, 4, 2, 0, [b"\x1b"] * 4)
    files = {
        **specimens.SAME_PICTURE,
        **specimens.SAME_GREY,
        **{f"orientation {code}": encoded(colour, "JPEG", exif=exif(code)) for code in range(1, 9)},
        **{f"{mode} PNG": encoded(clear.convert(mode)) for mode in ("1", "L", "LA", "RGB", "RGBA")},
        **{f"{mode} JPEG": encoded(colour.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")},
        **{f"clear {mode}": encoded(grey.convert(mode), transparency=0) for mode in ("1", "P")},
        "progressive": encoded(colour, "JPEG", progressive=True, subsampling=0),
        "palette": encoded(colour.quantize(16)),
        "palette with alpha": encoded(clear.quantize(16)),
        "clear shade": encoded(grey.point(lambda shade: shade // 64 * 64), transparency=64),
        "clear shade of 2 bits": two_bits[:33] + specimens.png_chunk(b"tRNS", b"\0\1") + two_bits[33:],
        "one pixel": encoded(grey.resize((1, 1))),
    }
    assert_served_as_read(served, "from_image", PIXELS, files, tmp_path)


def test_real_formats(served, real_data, tmp_path):
    for signature, preprocessor, pattern in ("from_wav", LOG_MEL, "wav/*"), ("from_image", PIXELS, "*g/*"):
        files = {path.name: path.read_bytes() for path in (real_data / "formats").glob(pattern)}
        assert_served_as_read(served, signature, preprocessor, files, tmp_path)


BAD = {"from_wav": specimens.BAD_WAVS, "from_image": specimens.BAD_IMAGES}


@pytest.mark.parametrize(
    ("signature", "good"), [("from_wav", PLAIN), ("from_image", JPEG)], ids=["wav", "image"]
)
def test_a_bad_file_fails_alone(served, signature, good):
    first, *bad, last = served(signature, [good, *BAD[signature].values(), good])
    assert [name for name, row in zip(BAD[signature], bad, strict=True) if not np.isnan(row).all()] == []
    np.testing.assert_array_equal([first, last], served(signature, [good])[[0, 0]])
    assert np.isfinite(first).all()


@given(st.sampled_from([PLAIN, PNG, JPEG]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_no_damage_reaches_another_row(served, good, at, damage):
    signature = "from_wav" if good is PLAIN else "from_image"
    _, neighbour = served(signature, [good[:at] + damage + good[at + len(damage) :], good])
    np.testing.assert_array_equal(neighbour, served(signature, [good])[0])


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from([0, 1, 2, 90, 5000])), min_size=2, max_size=4))
def test_a_servers_padding_changes_nothing(served, sizes):
    rng, trimmed = np.random.default_rng(0), word()[2000:5000]
    requests = [
        np.resize(trimmed, 3000 + more) + rng.normal(0, 0.01, (rows, 3000 + more)) for rows, more in sizes
    ]
    alone = np.concatenate([LOG_MEL(request) for request in requests])
    together = served("from_waveform", batched_by_a_server(requests).astype(np.float32))
    np.testing.assert_allclose(together, alone, atol=1e-3)


@pytest.mark.parametrize("length", [9000, 121 * 16_000])
def test_a_bad_waveform_fails_alone(served, length):
    rng = np.random.default_rng(0)
    spoilt = np.stack([word()] * 2)
    spoilt[0, 0] = np.nan
    requests = [spoilt, rng.normal(size=(1, length)), np.full((1, 9), np.nan), word()[None]]
    found = served("from_waveform", batched_by_a_server(requests).astype(np.float32))
    assert np.isnan(found).all(axis=(1, 2)).tolist() == [True, False, length > 9000, True, False]
    np.testing.assert_allclose(found[[1, 4]], LOG_MEL(np.stack([word()] * 2)), atol=1e-3)
    assert np.isnan(served("from_waveform", np.zeros((2, 0), np.float32))).all()
