"""Files sent to a server get the answers that `zoo predict` gives, or an error that says what to send."""

import io
import struct

import numpy as np
import pytest
import soundfile
from PIL import Image

from tests.export.saved_files import as_bytes
from tests.export.shelf import IMAGE_CLASSIFIER, IMAGE_PBN, SPEECH_CLASSIFIER, SPEECH_PBN
from tests.zoo.data import media


def wav(samples, rate=media.RATE, subtype="PCM_16", format="WAV", **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **options)
    return file.getvalue()


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def with_chunk(file, at, name, content):
    chunk = name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
    return b"RIFF" + struct.pack("<I", len(file) + len(chunk) - 8) + file[8:at] + chunk + file[at:]


@pytest.fixture
def assert_served_as_predicted(shelf, serve, command, tmp_path):
    def check(name, signature, files):
        for file, content in files.items():
            (tmp_path / file).write_bytes(content)
        lines = command("predict", f"--model={shelf.saved(name)}", *(tmp_path / file for file in files))
        served = serve(name, signature, as_bytes(*files.values()))
        assert len(lines) == len(files) and served["converged"].all()
        for row, (file, line) in enumerate(zip(files, lines, strict=True)):
            assert served["label"][row].decode() == line["label"], file
            assert served["probabilities"][row] == pytest.approx(
                [*line["probabilities"].values()], abs=1e-4
            ), file
            for key in line.keys() - {"file", "label", "probabilities"}:
                assert served[key][row].item() == pytest.approx(line[key], rel=1e-4, abs=1e-2), file

    return check


@pytest.mark.parametrize("name", [SPEECH_PBN, SPEECH_CLASSIFIER])
def test_from_wav_equals_zoo_predict(assert_served_as_predicted, name):
    files = {"silence.wav": wav(np.zeros(8000)), "one_sample.wav": wav([0.5])}
    for rate in (8000, 11_025, 16_000, 22_050, 44_100, 48_000):
        left, right = (media.word(pitch, rate=rate) for pitch in (130, 210))
        files[f"mono_{rate}.wav"] = wav(left, rate)
        files[f"stereo_{rate}.wav"] = wav(np.stack([left, right / 2], axis=1), rate)
    files["long.wav"] = wav(np.pad(media.word(), (90_000, 50_000)))
    assert_served_as_predicted(name, "from_wav", files)


PLAIN = wav(media.word())
SAME_SOUND = {
    "JUNK in front": with_chunk(PLAIN, 12, b"JUNK", bytes(28)),
    "bext of odd size": with_chunk(PLAIN, 12, b"bext", bytes(603)),
    "LIST in front": with_chunk(PLAIN, 12, b"LIST", b"INFOICMT\x08\0\0\0fmt data"),
    "LIST before the data": with_chunk(PLAIN, 36, b"LIST", b"INFOISFT\x03\0\0\0ab\0"),
    "tags at the end": with_chunk(PLAIN, len(PLAIN), b"id3 ", b"loud!" * 99),
    "extensible header": wav(media.word(), format="WAVEX"),
    "written to a pipe": b"RIFF\xff\xff\xff\xff" + PLAIN[8:40] + b"\xff\xff\xff\xff" + PLAIN[44:],
    "cut within the last sample": PLAIN[:-1],
}


@pytest.mark.parametrize("variant", SAME_SOUND)
def test_what_surrounds_the_samples_changes_nothing(serve, variant):
    plain, other = serve(SPEECH_PBN, "from_wav", as_bytes(PLAIN, SAME_SOUND[variant]))["log_likelihood"]
    assert other == pytest.approx(plain, rel=1e-5)


def test_from_waveform_equals_from_wav(serve):
    samples, _ = soundfile.read(io.BytesIO(PLAIN), dtype="float32")
    expected = serve(SPEECH_PBN, "from_wav", as_bytes(PLAIN))["log_likelihood"]
    assert serve(SPEECH_PBN, "from_waveform", samples[None])["log_likelihood"] == pytest.approx(expected)


def test_a_wav_without_samples_is_silence(serve):
    files = as_bytes(wav(np.zeros(8000)), wav(np.zeros(0)), wav(np.zeros((0, 2)), 44_100))
    silence, *empty = serve(SPEECH_PBN, "from_wav", files)["log_likelihood"]
    assert empty == pytest.approx([silence] * 2)


UNREADABLE = {
    **{kind: wav(media.word(), subtype=kind) for kind in ("PCM_U8", "PCM_24", "PCM_32", "FLOAT", "ULAW")},
    **{kind: wav(media.word(), format=kind) for kind in ("FLAC", "AIFF", "RF64")},
    "extensible 24-bit": wav(media.word(), subtype="PCM_24", format="WAVEX"),
    "big-endian": wav(media.word(), endian="BIG"),
    "4 kHz": wav(media.word(), 4000),
    "no channels": PLAIN[:22] + bytes(2) + PLAIN[24:],
    "half a header": PLAIN[:30],
    "no data chunk": PLAIN[:36],
    "no bytes": b"",
}


@pytest.mark.parametrize("variant", UNREADABLE)
def test_other_audio_gets_told_what_to_send(serve, variant):
    with pytest.raises(RuntimeError, match=r"takes 16-bit PCM WAV.*ffmpeg"):
        serve(SPEECH_CLASSIFIER, "from_wav", as_bytes(PLAIN, UNREADABLE[variant]))


@pytest.mark.parametrize("name", [IMAGE_PBN, IMAGE_CLASSIFIER])
def test_from_image_equals_zoo_predict(assert_served_as_predicted, name):
    grain = np.random.default_rng(0).integers(60, size=(45, 70, 3), dtype=np.uint8)
    colour = Image.fromarray(media.picture(45, 70) // 4 * 3 + grain)
    grey, clear = colour.convert("L"), colour.copy()
    clear.putalpha(grey)
    files = {
        **{f"{mode}.png": encoded(clear.convert(mode)) for mode in ("1", "L", "LA", "RGB", "RGBA")},
        **{f"{mode}.jpg": encoded(colour.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")},
        "progressive.jpg": encoded(colour, "JPEG", progressive=True, subsampling=0),
        "palette.png": encoded(colour.quantize(16)),
        "clear_palette.png": encoded(clear.quantize(16)),
        "clear_shade.png": encoded(grey.point(lambda shade: shade // 64 * 64), transparency=64),
        "16_bit.png": encoded(Image.fromarray(np.asarray(grey, np.uint16) * 256 + 200)),
        "own_size.png": encoded(grey.resize((28, 28))),
        "one_pixel.png": encoded(grey.resize((1, 1))),
    }
    assert_served_as_predicted(name, "from_image", files)


@pytest.mark.parametrize("file", [b"", PLAIN, encoded(Image.new("L", (4, 4)), "WEBP")], ids=len)
def test_other_images_get_told_what_to_send(serve, file):
    with pytest.raises(RuntimeError, match="takes PNG or JPEG"):
        serve(IMAGE_CLASSIFIER, "from_image", as_bytes(file))
