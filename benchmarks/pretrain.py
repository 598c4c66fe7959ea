"""Rebuilds the pretrained models in zoo/pretrained. Their cards are then to be updated.

python -m benchmarks.pretrain --speech=SOURCE --mnist=SOURCE --cifar10=SOURCE --commands=FOLDER [NAME...]
"""

import tempfile
import zipfile
from functools import partial
from pathlib import Path

from absl import flags

import zoo
from benchmarks import harness
from trainers import provenance
from zoo import storage

SPEECH = flags.DEFINE_string("speech", None, "Speech Commands. Without it, it is downloaded.")
MNIST = flags.DEFINE_string("mnist", None, "MNIST. Without it, it is downloaded.")
CIFAR10 = flags.DEFINE_string("cifar10", None, "CIFAR-10. Without it, it is downloaded.")
COMMANDS = flags.DEFINE_string("commands", None, "A folder with the data of the card of pbn_commands.")

_PAIRS = ("three,two", "no,go", "bird,bed")


def pair(classes: str) -> str:
    name = f"pretrained/pbn_{classes.replace(',', '_')}"
    return harness.train("pbn", name, preset="speech", data=SPEECH.value, classes=classes)


def keywords() -> str:
    data = SPEECH.value or zoo.pbn.presets.find("speech").data
    words, run = ",".join(_PAIRS), harness.path("pretrained/pbn_keywords")
    dnn = harness.train(
        "classifier", "pretrained/classifier_speech", preset="speech", data=data, classes=words
    )
    harness.command("combine", models=",".join(map(pair, _PAIRS)), classifier=dnn, data=data, model_dir=run)
    return str(run)


def commands() -> str:
    folder, run = Path(COMMANDS.value), harness.path("pretrained/pbn_commands")
    sound = {"negatives": f"{folder}/other_words,{folder}/talk", "noise": folder / "noise"}
    trained = harness.train(
        "pbn", "pretrained/spotter", preset="speech", data=folder / "commands", pretrain_steps=70_000, **sound
    )
    talk = {"negatives": folder / "new_talk", "false_alarms_per_hour": 3}
    harness.command("calibrate", model=trained, data=folder / "commands", model_dir=run, **talk)
    return str(run)


def of_preset(kind: str, preset: str) -> str:
    data = None if preset == "ring" else MNIST.value
    return harness.train(kind, f"pretrained/{kind}_{preset}", preset=preset, data=data)


def photos() -> str:
    options = {"preset": "cifar10", "data": CIFAR10.value, "steps": 48_000, "eval_every": 0}
    return harness.train("d2gan", "pretrained/d2gan_cifar10", **options)


RECIPES = {
    "pbn_no_go": partial(pair, "no,go"),
    "pbn_bird_bed": partial(pair, "bird,bed"),
    "pbn_keywords": keywords,
    "pbn_commands": commands,
    "d2gan_cifar10": photos,
    "classifier_mnist": partial(of_preset, "classifier", "mnist"),
    **{f"d2gan_{name}": partial(of_preset, "d2gan", name) for name in ("ring", "mnist", "mnist1k")},
}


def package(name: str) -> None:
    """Without optimizers, and compressed, since half of a fitted reference is zeros."""
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch) / "model.keras"
        target = harness.size(storage.PRETRAINED, harness.path("pretrained")) / f"{name}.keras"
        model = zoo.load(run := RECIPES[name](), compile=False)
        model.save(plain)
        # MNIST has a test split of its own, and its record would take a megabyte.
        if name.startswith("pbn"):
            provenance.seen_by(run, model.preprocessor).write(target.with_suffix(".npz"))
        with zipfile.ZipFile(plain) as source, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as packed:
            for member in source.namelist():
                packed.writestr(member, source.read(member))
    print(f"{target}: {target.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    harness.run({name: partial(package, name) for name in RECIPES})
