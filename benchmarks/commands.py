"""A spotter on speakers and sounds that it was not trained on.

python -m benchmarks.commands --data=CLIPS --talk=LIBRISPEECH --noise=SOUNDS --digits=FSDD [clips ...]
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from absl import flags
from scipy import signal

import zoo
from benchmarks import harness
from zoo.data.recordings import Recording, Word
from zoo.kinds.audio.front_end import NATIVE_RATE
from zoo.kinds.audio.noise import Noise
from zoo.recognition.spotting_evaluation import listen, picture

MODEL = flags.DEFINE_string("model", "pbn_commands", "The spotter.")
DATA = flags.DEFINE_string("data", None, "A folder of clips for each word. Others' than the model's too.")
TALK = flags.DEFINE_string("talk", None, "LibriSpeech's utterances, with their transcripts.")
NOISE = flags.DEFINE_string("noise", None, "A folder of everyday sounds, as Ogg files.")
DIGITS = flags.DEFINE_string("digits", None, "The recordings of the Free Spoken Digit Dataset.")
SPEAKERS = flags.DEFINE_list("speakers", "george,jackson,lucas,nicolas,yweweler", "Those of --digits.")
SOURCES = flags.DEFINE_list("sources", "pbn_commands,pbn_keywords", "The models that ten clips start from.")

_HOMOPHONES = ("know", "write", "rite", "wright")


def _files(words: tuple[str, ...]) -> list[Path]:
    return [path for word in words for path in sorted((Path(DATA.value) / word).iterdir())]


def clips() -> None:
    """Each clip as it is, and with a sound after the word whose peak is four times the word's."""
    model, rng = zoo.load(MODEL.value), np.random.default_rng(0)
    files = _files(model.classes)
    words = [soundfile.read(path, NATIVE_RATE, dtype="float32", fill_value=0)[0] for path in files]
    sounds = [_loudest_moment(path) for path in sorted(Path(NOISE.value).glob("*.ogg"))]

    def slam() -> np.ndarray:
        thud = signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.normal(size=NATIVE_RATE // 2))
        return thud * np.exp(-np.arange(len(thud)) / NATIVE_RATE / rng.uniform(0.03, 0.15))

    def followed_by(word: np.ndarray, make: Callable[[], np.ndarray]) -> np.ndarray:
        end = np.flatnonzero(np.abs(word) >= 0.1 * np.abs(word).max())[-1]
        sound, at, both = (
            make(),
            end + round(rng.uniform(0.1, 0.5) * NATIVE_RATE),
            np.pad(word, (0, NATIVE_RATE)),
        )
        both[at : at + len(sound)] += 4 * np.abs(word).max() * sound / np.abs(sound).max()
        return both

    rows, labels = [], [path.parent.name.encode() for path in files]
    for name, waveforms in [
        ("Nothing", words),
        ("A slam", [followed_by(word, slam) for word in words]),
        (
            "An everyday sound",
            [followed_by(word, lambda: sounds[rng.integers(len(sounds))]) for word in words],
        ),
    ]:
        answer = model.answer(np.stack(waveforms))
        right = answer["label"].numpy() == np.array(labels, object)
        rows.append([name, right.mean(), np.mean(right & answer["in_set"])])
    harness.table(f"{len(files)} clips", ["After the word", "Right", "Right and in set"], rows)


def _loudest_moment(path: Path) -> np.ndarray:
    sound, rate = soundfile.read(path, always_2d=True)
    sound, length = signal.resample_poly(sound[:, 0], NATIVE_RATE, rate), NATIVE_RATE // 2
    start = signal.fftconvolve(sound**2, np.ones(length), "valid").argmax()
    return sound[start : start + length] * signal.windows.tukey(length, 0.2)


def spotting() -> None:
    model = zoo.load(MODEL.value)
    words = tuple(folder.name for folder in sorted(Path(DATA.value).iterdir()))
    spoken = [Recording(str(path), [Word(path.parent.name)]) for path in _files(words)]
    commands = [each for each in spoken if each.words[0].label in model.classes]
    lines = [line for path in Path(TALK.value).rglob("*.trans.txt") for line in path.read_text().splitlines()]
    unwanted = {*model.classes, *_HOMOPHONES}
    harmless = {line.split()[0] for line in lines if not unwanted & {*line.lower().split()}}
    talk = {path.stem: Recording(str(path)) for path in sorted(Path(TALK.value).rglob("*.flac"))}
    sounds = [str(path) for path in sorted(Path(NOISE.value).glob("*.ogg"))]
    quiet = listen(model, spoken + [each for name, each in talk.items() if name in harmless])
    hearings = {
        "Quiet, and talk without the words": quiet,
        "10 dB of everyday noise": listen(model, commands, Noise(sounds, snr=10)),
        "All talk": listen(model, talk.values()),
        "The noise alone": listen(model, map(Recording, sounds)),
    }
    keys = (
        "threshold",
        "recall",
        "wrong_or_repeated_per_command",
        "other_words_let_in",
        "hours",
        "false_alarms",
    )
    rows = [[name, *map(hearing.figures().get, keys)] for name, hearing in hearings.items()]
    harness.table(f"{len(commands)} commands", ["", *keys], rows)
    harness.save(picture(quiet.curve(), quiet.figures()), "misses.png")


def ten_clips() -> None:
    """Five digits of one speaker at 8 kHz. That speaker's other clips of all ten digits are the test."""
    rows = []
    for source in SOURCES.value:
        each = [_ten_clips(source, speaker, seed) for seed, speaker in enumerate(SPEAKERS.value)]
        rows.append([source, *map(harness.spread, zip(*each, strict=True))])
    harness.table("Ten clips a word", ["From", "Right", "Right and in set", "Other words let in"], rows)


def _ten_clips(source: str, speaker: str, seed: int) -> tuple[float, float, float]:
    digits = np.random.default_rng([1, seed]).permutation(10).astype(str)
    files = np.array([[f"{DIGITS.value}/{digit}_{speaker}_{n}.wav" for n in range(50)] for digit in digits])
    folder = harness.path(f"ten_clips/{speaker}")
    for digit, own in zip(digits[:5], files[:5, -10:], strict=True):
        (folder / digit).mkdir(parents=True, exist_ok=True)
        for path in own:
            shutil.copy(path, folder / digit)
    name = f"ten_clips/{Path(source).stem}_{speaker}"
    model = zoo.load(harness.train("pbn", name, preset="speech", data=folder, init_from=source))
    known, others = model.answer(files[:5, :-10]), model.answer(files[5:])
    right = known["label"].numpy().astype(str) == np.repeat(digits[:5], 40)
    return right.mean(), np.mean(right & known["in_set"]), np.mean(others["in_set"])


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (clips, spotting, ten_clips)})
