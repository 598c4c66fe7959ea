"""Small generated stand-ins for the data sets of the benchmarks."""

import numpy as np
import pandas as pd

import zoo
from tests.zoo import tones
from tests.zoo.data import media
from tests.zoo.metrics import small_inception

WORDS = ("three", "two", "no", "go", "bird", "bed")


def write(folder):
    rng = np.random.default_rng(0)
    _sounds(folder, rng)
    _images(folder, rng)
    _tables(folder, rng)


def _sounds(folder, rng):
    def save_word(name, pitch):
        word = np.pad(media.word(pitch * rng.uniform(0.9, 1.1)), 4800)
        media.save_audio(folder / name, word + rng.normal(0, 1e-3, len(word)))

    for speaker in range(30):
        name = f"{speaker:08x}_nohash_0.wav"
        for index, word in enumerate(WORDS):
            save_word(f"speech/{word}/{name}", 100 + 40 * index)
        for word, pitch in (("yes", 400), ("stop", 500)):
            save_word(f"spotter/commands/{word}/{name}", pitch)
        save_word(f"spotter/other_words/tree/{name}", 600)
    for digit, take in np.ndindex(10, 50):
        save_word(f"digits/{digit}_ann_{take}.wav", 100 + 30 * digit)
    for seed, name in enumerate(("talk/1-1.flac", "new_talk/2-1.flac", "noise/rain.ogg")):
        sound = tones.recording([("other", start) for start in range(19)], 20, hiss=0.01, seed=seed)
        media.save_audio(folder / "spotter" / name, sound)
    (folder / "spotter/talk/1.trans.txt").write_text("1-1 WHISTLING\n")
    tones.model().save(folder / "tones.keras")
    for label in tones.model().classes:
        media.save_audio(folder / f"tones/{label}/0.wav", tones.recording([(label, 0.3)], 1))


def _images(folder, rng):
    def save(name, x, y):
        np.savez(folder / name, x_train=x[100:], y_train=y[100:], x_test=x[:100], y_test=y[:100])

    generator = zoo.load("d2gan_mnist", compile=False)
    digits = np.stack([generator.sample(50, label=digit)[..., 0] for digit in range(10)], axis=1)
    save("mnist.npz", digits.reshape(-1, 28, 28), np.arange(500) % 10)
    save("photos.npz", rng.integers(256, size=(300, 32, 32, 3), dtype=np.uint8), np.arange(300) % 2)
    for index in range(20):
        media.save_image(folder / f"photos/{index}.png", rng.integers(256, size=(96, 96, 3), dtype=np.uint8))
    small_inception.write(folder)


def _tables(folder, rng):
    for part in ("train", "test"):
        age = rng.integers(18, 80, 300)
        income = np.where(age + rng.normal(0, 10, 300) > 50, "high", "low")
        frame = pd.DataFrame({"age": age, "sex": rng.choice(["f", "m"], 300), "income": income})
        frame.to_csv(folder / f"adult_{part}.csv", index=False)
    bills = {"bill_length_mm": rng.normal(44, 5, 150), "bill_depth_mm": rng.normal(17, 2, 150)}
    pd.DataFrame({"species": ["Adelie", "Chinstrap", "Gentoo"] * 50, **bills}).to_csv(folder / "penguins.csv")
    (folder / "novelty").mkdir()
    is_novel = np.arange(100) < 10
    test = rng.normal(size=(100, 3)) + 5 * is_novel[:, None]
    np.savez(folder / "novelty/blob.npz", normal=rng.normal(size=(200, 3)), test=test, is_novel=is_novel)
