"""Wrote format_1.tar.xz. It runs only in a checkout of release 0.1.0 (d6de93e).

The archive holds tiny data, a run folder of every model class, models of a user's own making, and
what that release answered for each. The presets are shrunk first, so they are also unlike any later ones.
"""

import contextlib
import io
import json
import shutil
import sys
import tarfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np

import zoo
from tests.zoo.data import media
from trainers import cli
from zoo.d2gan import networks
from zoo.d2gan.presets import PRESETS
from zoo.pbn.references import Fitted

GAN = "d2gan --batch_size=8"
PBN = "pbn --batch_size=8 --pretrain_steps=2"
RUNS = {
    "d2gan_ring": f"{GAN} --preset=ring",
    "d2gan_points": f"{GAN} --preset=ring --data=DATA/rows.npz",
    "d2gan_mnist": f"{GAN} --preset=mnist --data=DATA/images --width=1 --eval_every=0",
    "d2gan_mnist1k": f"{GAN} --preset=mnist1k --data=DATA/images --width=1 --eval_every=0",
    "d2gan_images": f"{GAN} --preset=images --data=DATA/images --width=1 --precision=float32",
    "gan": f"{GAN} --preset=ring --recipe=paper --objective=gan",
    "unrolled": f"{GAN} --preset=ring --recipe=paper --objective=unrolled",
    "pbn_speech": f"{PBN} --preset=speech --data=DATA/clips --widths=1,2,3 --clip_seconds=0.5",
    "pbn_paper": f"{PBN} --preset=speech --recipe=paper --data=DATA/clips --widths=1,6,4",
    "pbn_images": f"{PBN} --preset=mnist --data=DATA/images --widths=3",
    "pbn_ab": f"{PBN} --preset=vectors --data=DATA/rows.npz --classes=a,b",
    "pbn_cd": f"{PBN} --preset=vectors --data=DATA/rows.npz --classes=c,d --split=random --seed=3",
    "classifier_images": "classifier --preset=mnist --data=DATA/images --widths=2,2 --precision=float32",
    "classifier_speech": "classifier --preset=speech --data=DATA/clips --widths=2,2 --batch_size=8",
}


def command(line):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        cli.main(line.split())
    return json.loads(printed.getvalue())


def shrink_presets():
    small = {
        ("ring", "tuned"): networks.Sharp(4, cells=4, sinusoids=4, discriminator_widths=(4,)),
        ("ring", "paper"): networks.FullyConnected(4, 0.3, (4,), (4,)),
        ("mnist", "tuned"): networks.Glyphs(2, cells=2),
        ("mnist1k", "tuned"): networks.StackedGlyphs(6, code_size=2),
        ("images", "tuned"): networks.DCGAN(2, 0.3, kernel_size=4),
    }
    for (name, recipe), architecture in small.items():
        preset = PRESETS[name][recipe]
        brief = {"refit_steps": min(preset.refit_steps, 3), "steps_per_call": 2, "xla": False}
        PRESETS[name][recipe] = replace(preset, architecture=architecture, **brief)
    usual = Fitted.adapt

    def adapt(self, x, held_out):
        # A full covariance of a spectrogram would take megabytes.
        usual(self, x, held_out)
        self.root.assign(np.triu(self.root.numpy(), -1 if x.shape[1] > 99 else -99))

    Fitted.adapt = adapt


def write_data(folder):
    rng = np.random.default_rng(0)
    for index in range(20):
        name = ("low", "high")[index % 2]
        sound = media.word((120, 300)[index % 2] * rng.uniform(0.9, 1.1), 0.1, 8000)
        file = folder / "clips" / name / f"{index // 2}_nohash_0.wav"
        media.save_audio(file, sound, 8000, subtype="PCM_U8")
    for index in range(40):
        image = rng.integers(120, size=(4, 4)) + 120 * (index % 2)
        media.save_image(folder / "images" / ("dark", "light")[index % 2] / f"{index}.png", np.uint8(image))
    labels = np.r_[np.arange(80) % 4, [0] * 20]
    x = rng.normal(size=(100, 6)) + 3 * np.eye(6)[labels] + 10
    np.savez(folder / "rows.npz", x=np.float32(x), y=np.array(list("abcd"))[labels])


def own_models(data):
    def network(inputs, *layers):
        return keras.Sequential([keras.Input(inputs), *layers])

    def critic(shape):
        return network(shape, keras.layers.Flatten(), keras.layers.Dense(1))

    rows = np.load(data / "rows.npz")
    x, y = rows["x"], rows["y"]
    flat = network((2,), keras.layers.Dense(6, "tanh"))
    hidden = network((6,), keras.layers.Dense(5, "softplus"), keras.layers.Dense(4))
    models = {
        "own_points": (zoo.D2GAN(network((2,), keras.layers.Dense(6)), critic((6,)), critic((6,))), [x]),
        "own_pixels": (zoo.GAN(flat, critic((6,))), [np.uint8(10 * x)]),
        "own_classifier": (zoo.Classifier(network((6,), keras.layers.Dense(4)), "abcd"), [x, y]),
        "own_pbn": (zoo.PBN.from_classifier(hidden, "abcd"), [x, y]),
    }
    for name, (model, arrays) in models.items():
        model.fit(*arrays, verbose=0)
        yield name, model


def answers(path):
    """The inputs, and what the model in `path` makes of them."""
    model = zoo.load(path)
    if hasattr(model, "noise_size"):
        return {"sample": model.sample(2, seed=1).tolist()}
    low, high = {1: (8, 13), 2: (-11, 0), 3: (0, 256)}[len(model.example_shape)]
    x = np.random.default_rng(0).integers(low, high, (2, *model.example_shape))
    found = {key: value.numpy().tolist() for key, value in model.answer(x).items() if key != "label"}
    drawn = {"sample": model.sample(2, seed=1).tolist()} if hasattr(model, "sample") else {}
    return {"inputs": x.tolist(), "answer": found, **drawn}


def main(archive, folder):
    shrink_presets()
    write_data(data := folder / "data")
    expected = {}
    for name, flags in RUNS.items():
        run, train = folder / name, f"train {flags} --checkpoint_every=4".replace("DATA", str(data))
        command(f"{train} --steps=2 --model_dir={run}")
        longer = shutil.copytree(run, folder / "longer")
        command(f"{train} --steps=4 --model_dir={longer}")
        resumed = answers(max(longer.glob("checkpoints/*")))
        expected[name] = {"flags": flags, "resumed": resumed}
        shutil.rmtree(longer)
    for name, model in own_models(data):
        model.save(folder / f"{name}.keras")
        expected[f"{name}.keras"] = {}
    members = f"--models={folder}/pbn_ab,{folder}/pbn_cd --data={data}/rows.npz"
    for name, more in (("bank", ""), ("mixture", f"--classifier={folder}/own_classifier.keras")):
        command(f"combine {members} {more} --model_dir={folder / name}")
        expected[name] = {}
    for name, entry in expected.items():
        entry |= answers(folder / name)
        if not name.endswith(".keras") and name != "d2gan_images":
            entry["evaluate"] = command(f"evaluate --model={folder / name} --count=200")
    for config in folder.glob("*/config.json"):
        config.write_text(config.read_text().replace(str(folder), "FOLDER"))
    for bulky in ("*/samples", "*/tensorboard"):
        for path in folder.glob(bulky):
            shutil.rmtree(path)
    for path in (*folder.glob("*/*.png"), *folder.glob("*/.lock")):
        path.unlink()
    (folder / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(folder, ".")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
