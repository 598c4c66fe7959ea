"""A sound file as people really save it gives the samples of the clean one."""

import contextlib
import io
import os

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.zoo.data.media import RATE, word
from tests.zoo.kinds.specimens import EMPTY_WITH_TAGS, PLAIN, SAME_SOUND, by_ffmpeg, every_wav_encoding, wav
from zoo.core.errors import InputError
from zoo.kinds import LogMel
from zoo.kinds.audio import decoding
from zoo.kinds.audio.decoding import audio_blocks, read_audio

LOG_MEL = LogMel()
FLAC, MP3 = wav(word(), format="FLAC"), wav(word(), subtype="MPEG_LAYER_III", format="MP3")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def saved_and_read(content, name="a.wav"):
        (path := tmp_path_factory.mktemp("clip") / name).write_bytes(content)
        return read_audio(str(path))

    return saved_and_read


def by_libsndfile(content):
    return soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)


def test_what_libsndfile_reads_keeps_its_values(read):
    others = [
        ("FLAC", "PCM_16"),
        ("FLAC", "PCM_24"),
        ("AIFF", "PCM_S8"),
        ("AIFF", "FLOAT"),
        ("CAF", "PCM_16"),
    ]
    others += [
        ("AU", "ULAW"),
        ("NIST", "PCM_16"),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
        ("MP3", "MPEG_LAYER_III"),
    ]
    files = {(kind, sub): wav(word()[:, None] * [1, 0.5], subtype=sub, format=kind) for kind, sub in others}
    for name, content in (files | dict(every_wav_encoding())).items():
        (found, rate), (expected, expected_rate) = read(content), by_libsndfile(content)
        assert rate == expected_rate
        rounding = 1e-6 if "MP3" in name else 0
        np.testing.assert_allclose(found, expected, 0, rounding, err_msg=str(name), strict=True)


@pytest.mark.parametrize(
    "content",
    [
        *SAME_SOUND.values(),
        FLAC[:21] + bytes([FLAC[21] & 0xF0]) + bytes(20) + FLAC[42:],
        FLAC + b"TAG" + bytes(125),
    ],
    ids=[*SAME_SOUND, "streamed FLAC", "FLAC with an ID3 tag"],
)
def test_what_surrounds_the_samples_changes_nothing(read, content):
    np.testing.assert_allclose(read(content).values, by_libsndfile(PLAIN)[0], atol=2**-15)


@pytest.mark.parametrize(
    ("content", "tolerance"),
    [
        pytest.param(by_ffmpeg(word(rate=44_100), 44_100, "ipod", "aac"), 0.2, id="M4A"),
        pytest.param(by_ffmpeg(word(rate=48_000), 48_000, "ipod", "alac"), 0.02, id="lossless M4A"),
        pytest.param(by_ffmpeg(word(), RATE, "adts", "aac"), 0.2, id="AAC"),
        pytest.param(by_ffmpeg(word(rate=48_000), 48_000, "webm", "libopus"), 0.3, id="WebM"),
        pytest.param(by_ffmpeg(word(), RATE, "caf", "alac"), 0.02, id="lossless CAF"),
        pytest.param(by_ffmpeg(word(), RATE, "ogg", "flac"), 0.02, id="FLAC in Ogg"),
        pytest.param(MP3 + b"LYRICSBEGIN" + b"la " * 900, 0.2, id="MP3 with lyrics"),
        pytest.param(
            wav(word(rate=44_100)[:, None] * [0, 1], 44_100, "PCM_24"), 0.02, id="one silent channel"
        ),
        pytest.param(wav(1e-6 * word(), subtype="DOUBLE"), 0.01, id="very quiet"),
    ],
)
def test_a_voice_memo_gives_the_features_of_its_sound(read, content, tolerance):
    assert np.abs(LOG_MEL.prepare([read(content)]).x - LOG_MEL(word()[None])).mean() < tolerance


@pytest.mark.parametrize("content", [PLAIN, wav(word(), subtype="VORBIS", format="OGG")], ids=["WAV", "OGG"])
def test_a_name_in_latin_1(read, content):
    assert len(read(content, os.fsdecode(b"caf\xe9: 100%.wav")).values) == len(word())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"text", "is damaged"),
        (FLAC[: len(FLAC) // 2], "is damaged"),
        (wav([]), "holds no sound"),
        (EMPTY_WITH_TAGS, "holds no sound"),
        (wav([0, np.nan], subtype="FLOAT"), "holds NaN"),
        (wav(np.zeros(2), 10), "is sampled at 10 Hz"),
        (wav(np.zeros(121_000), 1000), "is too long: the limit is 120 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(read, content, message):
    with pytest.raises(InputError, match=f"a.wav {message}"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.wav can't be opened"):
        read_audio(str(tmp_path / "a.wav"))


def test_a_playlist_is_not_followed(tmp_path):
    (tmp_path / "b.wav").write_bytes(PLAIN)
    (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile b.wav\n")
    with pytest.raises(InputError, match="is damaged"):
        read_audio(str(tmp_path / "a.wav"))


def test_blocks_have_no_limit_on_length(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_VALUES_PER_BLOCK", 30_000)
    (tmp_path / "a.wav").write_bytes(wav(np.zeros(200_000), 1000))
    lengths = [len(values) for values, _ in audio_blocks(str(tmp_path / "a.wav"))]
    assert sum(lengths) == 200_000 > max(lengths)


@given(
    st.sampled_from(
        [
            PLAIN,
            FLAC,
            MP3,
            wav(word(), subtype="VORBIS", format="OGG"),
            by_ffmpeg(word(), RATE, "ipod", "aac"),
        ]
    ),
    st.floats(0, 1),
    st.binary(max_size=4),
)
def test_a_damaged_file_is_read_or_refused_plainly(read, whole, share, damage):
    at = int(share**3 * len(whole))
    with contextlib.suppress(InputError):
        assert read(whole[:at] + (damage and damage + whole[at + len(damage) :])).values.size


def test_real_formats(real_data):
    for path in (real_data / "formats/wav").iterdir():
        np.testing.assert_array_equal(read_audio(str(path)).values, by_libsndfile(path.read_bytes())[0])
