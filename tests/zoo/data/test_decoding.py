"""A file as people really save it gives the result of the clean one."""

import contextlib
import io
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.zoo.data.media import RATE, picture, save_audio, save_image, word
from zoo.core.errors import InputError
from zoo.data.inputs import read_inputs
from zoo.kinds import LogMel, Pixels
from zoo.kinds.audio.decoding import read_audio
from zoo.kinds.images import decoding
from zoo.kinds.images.decoding import read_image

LOG_MEL, PIXELS = LogMel(), Pixels(24, 24, 3)
RGB = picture()
GREY = RGB[..., 0]


def model_input(path, preprocessor):
    (batch,) = read_inputs([str(path)], preprocessor)
    assert not batch.errors
    return batch.x[0].astype(float)


@pytest.mark.parametrize(
    ("name", "options", "rate", "gains", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_16"}, 16_000, [1], 0.01),
        ("a.wav", {"subtype": "PCM_24", "format": "WAVEX"}, 44_100, [0, 1], 0.02),
        ("a.WAV", {"subtype": "PCM_32", "endian": "BIG"}, 48_000, [1, 1], 0.02),
        ("a.wav", {"subtype": "DOUBLE", "format": "RF64"}, 16_000, [1e-6], 0.01),
        ("a.wav", {"format": "FLAC"}, 22_050, [1], 0.02),
        ("a.flac", {}, 16_000, [1, 0], 0.01),
        ("a.ogg", {}, 44_100, [1], 0.2),
        ("a.mp3", {}, 44_100, [1, 1], 0.2),
    ],
)
def test_audio_formats(tmp_path, name, options, rate, gains, tolerance):
    path = save_audio(tmp_path / name, word(rate=rate)[:, None] * gains, rate, **options)
    assert np.abs(model_input(path, LOG_MEL) - LOG_MEL(word()[None])[0]).mean() < tolerance


def test_wav_with_an_extra_chunk_before_its_format(tmp_path):
    clean = Path(save_audio(tmp_path / "clean.wav", word()))
    body = b"WAVE" + b"JUNK" + struct.pack("<I", 28) + bytes(28) + clean.read_bytes()[12:]
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    np.testing.assert_array_equal(model_input(tmp_path / "a.wav", LOG_MEL), model_input(clean, LOG_MEL))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options", "expected", "tolerance"),
    [
        ("a.png", RGB, {}, RGB, 0),
        ("a.JPG", RGB, {"format": "PNG"}, RGB, 0),
        ("a.webp", RGB, {"lossless": True}, RGB, 0),
        ("a.png", GREY, {}, GREY, 0),
        ("a.png", GREY.astype(np.uint16) * 257, {}, GREY, 0),
        ("a.png", GREY > 127, {}, 255 * (GREY > 127), 0),
        ("a.png", Image.fromarray(GREY).convert("P"), {}, GREY, 0),
        (
            "a.png",
            Image.fromarray(GREY).convert("P"),
            {"transparency": 0},
            GREY + 255 * (GREY == 0),
            0,
        ),
        ("a.png", np.dstack([0 * RGB, 255 - GREY]), {}, GREY, 0),
        ("a.png", np.rot90(RGB), turned(), RGB, 0),
        ("a.jpg", np.rot90(RGB), {"quality": 95, **turned()}, RGB, 3),
        ("a.jpg", Image.fromarray(RGB).convert("CMYK"), {"quality": 95}, RGB, 3),
        ("a.png", np.pad(RGB, [(0, 0), (9, 9), (0, 0)]), {}, RGB, 0),
    ],
)
def test_image_formats(tmp_path, name, image, options, expected, tolerance):
    pixels = model_input(save_image(tmp_path / name, image, **options), PIXELS)
    assert np.abs(pixels - np.atleast_3d(expected)).mean() <= tolerance


@pytest.mark.parametrize(("read", "name"), [(read_audio, "a.wav"), (read_image, "a.png")])
@pytest.mark.parametrize(
    ("content", "message"), [(None, "can't be opened"), (b"", "is empty"), (b"text", "is damaged")]
)
def test_bad_files_are_named(tmp_path, read, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} {message}"):
        read(str(tmp_path / name))


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        ([], RATE, "no sound"),
        ([0, np.nan], RATE, "NaN"),
        (np.zeros(2), 10, "Resample"),
        (np.zeros(121_000), 1000, "limit is 120 s"),
    ],
)
def test_unusable_sound(tmp_path, samples, rate, message):
    with pytest.raises(InputError, match=message):
        read_audio(save_audio(tmp_path / "a.wav", samples, rate, subtype="FLOAT"))


def test_an_image_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="limit of 100 pixels"):
        read_image(save_image(tmp_path / "a.png", RGB))


@given(st.sampled_from(["PNG", "JPEG", "WEBP", "WAV", "FLAC", "OGG"]), st.floats(0, 1))
def test_a_cut_off_file_is_read_or_refused_plainly(tmp_path_factory, kind, share):
    whole, is_image = io.BytesIO(), kind in decoding.IMAGE_FORMATS
    if is_image:
        Image.fromarray(RGB).save(whole, kind)
    else:
        soundfile.write(whole, word(), RATE, format=kind)
    path = tmp_path_factory.mktemp("cut") / "file"
    path.write_bytes(whole.getvalue()[: int(share * len(whole.getvalue()))])
    with contextlib.suppress(InputError):
        assert (read_image if is_image else read_audio)(str(path)).values.size


def test_real_formats(real_data):
    for preprocessor, count in ((LOG_MEL, 14), (PIXELS, 25)):
        (batch,) = read_inputs([str(real_data / "formats")], preprocessor)
        assert (len(batch.names), batch.errors) == (count, [])
    upright, rotated = (real_data / f"formats/jpeg/Landscape_{n}.jpg" for n in (1, 6))
    assert np.abs(model_input(upright, PIXELS) - model_input(rotated, PIXELS)).mean() < 3
