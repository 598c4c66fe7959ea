"""A sound file to samples, or to an error that names it."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile

from zoo.core.errors import InputError
from zoo.kinds.files import Decoded, unreadable

if TYPE_CHECKING:
    import av

MAX_SECONDS = 120
MIN_RATE, MAX_RATE = 1_000, 384_000
FORMATS = "WAV, FLAC, OGG, MP3, M4A, AIFF or CAF"
ENDINGS = frozenset(
    {".wav", ".wave", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".au"}
    | {".m4a", ".aac", ".mp4", ".caf", ".3gp", ".amr", ".wma", ".webm"}
)

# FFmpeg also follows playlists to other files and hosts, so it gets a list of plain containers.
_CONTAINERS = "wav,w64,flac,ogg,mp3,aiff,mov,aac,caf,au,amr,asf,matroska,nistsphere,ircam,voc"
# libsndfile gives this length to a stream that states none.
_UNKNOWN_LENGTH = 2**63 - 1
_VALUES_PER_BLOCK = 1 << 18
TAGS = (b"LIST", b"id3 ")

Block = tuple[np.ndarray, int]


def read_audio(path: str) -> Decoded:
    """Reads a clip whole.

    Args:
        path: A sound file. Its content tells its format.

    Returns:
        float32 [samples, channels], with full scale at 1, and the rate.

    Raises:
        InputError: If the file is unreadable, holds no sound, or lasts more than `MAX_SECONDS`.
    """
    blocks, samples = [], 0
    with closing(audio_blocks(path)) as stream:
        # A header's length can be missing or wrong, so the samples are counted as they come.
        for values, rate in stream:
            blocks.append(values)
            samples += len(values)
            check_clip_size(path, samples, rate)
    return Decoded(np.concatenate(blocks), rate)


def audio_blocks(path: str) -> Generator[Block]:
    """Reads a recording of any length, a block at a time.

    Args:
        path: A sound file. Its content tells its format.

    Yields:
        At least one block of float32 [samples, channels] and its rate. All have the same rate and channels.

    Raises:
        InputError: If the file is unreadable or holds no sound.
    """
    layouts = set()
    try:
        with Path(path).open("rb", buffering=0) as file:
            for values, rate in _decoded(file):
                layouts.add((rate, values.shape[1]))
                if len(layouts) > 1:
                    raise InputError(f"{path} changes its rate or channels midway. Save it again as WAV.")
                if not np.isfinite(values).all():
                    raise InputError(f"{path} holds NaN or infinite samples. Replace or remove it.")
                check_clip_size(path, 0, rate)
                yield values, rate
    except (OSError, soundfile.SoundFileError) as error:
        raise unreadable(path, FORMATS) from error
    if not layouts:
        raise InputError(f"{path} holds no sound: it has 0 samples. Replace or remove it.")


def check_clip_size(name: str, samples: int, rate: int) -> None:
    """Refuses a clip past the limits.

    Args:
        name: What to call the clip in the message.
        samples: How many samples a channel has, at least.
        rate: In hertz.
    """
    if not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(
            f"{name} is sampled at {rate:,} Hz, outside {MIN_RATE:,} to {MAX_RATE:,} Hz. "
            "Resample it to 16,000 Hz."
        )
    if samples > MAX_SECONDS * rate:
        raise InputError(
            f"{name} is too long: the limit is {MAX_SECONDS} s. Cut it into clips of one word each, "
            "or find the words in it with zoo spot."
        )


class _ForwardOnly(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, and libsndfile seeks inexactly in an MP3."""

    def seekable(self) -> bool:
        return False


def _decoded(file: BinaryIO) -> Iterator[Block]:
    """libsndfile reads what it can, and FFmpeg adds voice memos and files that state no length.

    FFmpeg alone won't do: it reads big-endian WAVs and 24 bits in 32 as noise, and it drops the end of
    some Ogg files.
    """
    sound = None
    with suppress(soundfile.SoundFileError):
        sound = _ForwardOnly(os.dup(file.fileno()))
    with nullcontext() if sound is None else sound:
        if sound is not None and 0 < sound.frames < _UNKNOWN_LENGTH:
            # Asking for more than there is would run into the tags after a FLAC's samples.
            left, most = sound.frames, _VALUES_PER_BLOCK // sound.channels
            while left and len(values := sound.read(min(left, most), "float32", always_2d=True)):
                left -= len(values)
                yield values, sound.samplerate
            return
    file.seek(0)
    yield from _by_ffmpeg(file)


def _by_ffmpeg(file: BinaryIO) -> Iterator[Block]:
    import av

    try:
        with av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.audio:
                return
            if container.format.name == "caf":
                # FFmpeg would trim the last packet twice, and lose up to a quarter of a second.
                container.streams.audio[0].codec_context.options = {"flags2": "+skip_manual"}
            for packet in container.demux(audio=0):
                # A WAV that is really empty may have tags where its samples would be.
                if packet.pts == 0 and bytes(packet).startswith(TAGS):
                    return
                yield from map(_as_floats, packet.decode())
    except av.FFmpegError as error:
        raise OSError(str(error)) from error


def _as_floats(frame: av.AudioFrame) -> Block:
    """FFmpeg's own converter would double the time that a short clip takes."""
    stored = frame.to_ndarray()
    values = stored.T if frame.format.is_planar else stored.reshape(frame.samples, -1)
    return full_scale(values), frame.sample_rate


def full_scale(stored: np.ndarray) -> np.ndarray:
    """The `stored` samples as float32, with silence at 0 and the range of integer PCM from −1 to 1."""
    values = stored.astype(np.float32)
    if stored.dtype.kind != "f":
        # No recorder has 64 bits: those are Python's integers, which would vanish at their own scale.
        values /= 2 ** (8 * min(stored.itemsize, 4) - 1)
    return values - 1 if stored.dtype.kind == "u" else values
