"""Times the other things that users wait for, on small and large inputs.

python -m benchmarks.paths --data=SPEECH_COMMANDS [start reading serving generating steps wide scale]
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import export
import zoo
from benchmarks import clock, harness, speech
from trainers.stepper import Stepper
from zoo.core.examples import Examples
from zoo.core.products import without_tf32

RNG = np.random.default_rng(0)
_WIDE_LAYER = """
import sys, numpy as np, tensorflow as tf, zoo
from benchmarks import clock
layer = zoo.pbn.Dense(int(sys.argv[1]), prior="uniform")
x = tf.constant(np.random.default_rng(0).beta(0.3, 1, (64, 784)), tf.float32)
layer.build(x.shape)
@tf.function
def step():
    with tf.GradientTape() as tape:
        term = layer(x, likelihood=True)[1]
    return tape.gradient(term, layer.kernel)
print(clock.of_call(step))
"""


def start() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "zoo --help": ["--help"],
            "One step of the ring, with saving": [
                *("train", "d2gan", "--preset=ring", "--recipe=paper", "--steps=1", "--eval_every=0"),
                f"--model_dir={folder}/run",
            ],
            "100 digits to a picture": ["sample", "--model=d2gan_mnist", f"--output={folder}/digits.png"],
        }
        harness.table("Commands", ["", "s"], [[k, clock.of_zoo(*v).seconds] for k, v in commands.items()])


def reading() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as os.environ["ZOO_CACHE"]:
        for name in ("First time", "Second time"):
            began, data = time.perf_counter(), speech.dataset(())
            rows.append([name, len(data.train.x), time.perf_counter() - began])
    del os.environ["ZOO_CACHE"]
    harness.table("Reading clips", ["", "Clips", "s"], rows)


def serving() -> None:
    rows = []
    for name, signature, batch in (
        ("pbn_no_go", "from_waveform", lambda n: RNG.normal(size=(n, 16_000)).astype(np.float32)),
        ("pbn_keywords", "from_waveform", lambda n: RNG.normal(size=(n, 16_000)).astype(np.float32)),
        ("d2gan_mnist", "from_seed", np.arange),
    ):
        with tempfile.TemporaryDirectory() as folder:
            served = tf.saved_model.load(str(export.export_saved_model(zoo.load(name), folder)))
        one, many = (
            clock.of_call(served.signatures[signature], tf.constant(batch(n)), repeats=15) for n in (1, 256)
        )
        rows.append([name, signature, 1e3 * one, 256 / many])
    harness.table("SavedModels", ["Model", "Signature", "One row, ms", "Rows a second, in 256s"], rows)


def generating() -> None:
    tuned, paper = zoo.load("pbn_no_go"), zoo.PBN.from_preset("speech", "paper")
    x = tuned.sample(1000)
    cases = {
        "pbn_no_go.log_likelihood": lambda n: tuned.log_likelihood(x[:n]),
        "pbn_no_go.reconstruct": lambda n: tuned.reconstruct(x[:n]),
        "pbn_no_go.sample": tuned.sample,
        "The paper's PBN, untrained: sample, by MCMC": paper.sample,
        **{f"{name}.sample": zoo.load(name).sample for name in ("d2gan_ring", "d2gan_mnist")},
    }
    rows = [
        [name, *(1e3 * clock.of_call(call, n, repeats=1) for n in (1, 1000))] for name, call in cases.items()
    ]
    harness.table("Python", ["", "1 row, ms", "1,000 rows, ms"], rows)
    extractor, images = zoo.metrics.load_extractor(), RNG.integers(256, size=(32, 32, 32, 3), dtype=np.uint8)
    harness.table(
        "FID's features", ["Images a second"], [[len(images) / clock.of_call(extractor, images, repeats=1)]]
    )


@without_tf32()
def steps() -> None:
    """The paper's networks, in the trainers' loop on one device and on two, and in plain `fit`."""
    clips, points = speech.dataset(("no", "go")).train, Examples.of(RNG.normal(size=(102_400, 2)).astype("f"))
    both = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    cases = {
        "D2GAN ring": (lambda: zoo.D2GAN.from_preset("ring", "paper"), points, 512),
        "PBN as a DNN": (lambda: zoo.PBN.from_preset("speech", "paper", pretrain_steps=10**6), clips, 100),
        "PBN": (lambda: zoo.PBN.from_preset("speech", "paper", pretrain_steps=50), clips, 100),
    }
    rows = []
    for name, (build, data, batch) in cases.items():
        seconds = []
        for strategy in (both, tf.distribute.get_strategy()):
            with strategy.scope():
                model = build()
                model.compile()
            model.adapt(data)
            seconds.insert(
                0, clock.of_call(Stepper(model, strategy, data, batch, 100).run, 0, 100, repeats=1) / 100
            )
        chosen = data.subset(np.arange(200 * batch) % len(data))
        x = chosen.take(range(len(chosen)))
        seconds.append(clock.of_call(model.fit, x, chosen.labels, batch, 1, 0, repeats=1) / 200)
        rows.append([name, *1e3 * np.array(seconds)])
    harness.table("A training step, in ms", ["", "One device", "Two logical devices", "fit"], rows)
    square = {dtype: tf.ones([2048] * 2, dtype) for dtype in ("float32", "bfloat16")}
    rates = [2e-9 * 2048**3 / clock.of_call(tf.matmul, matrix, matrix) for matrix in square.values()]
    harness.table("Matrix products, GFLOP/s", list(square), [rates])


def wide() -> None:
    usages = {width: clock.of_python("-c", _WIDE_LAYER, width) for width in (64, 128, 256)}
    rows = [[width, 1e3 * float(usage.output), usage.megabytes] for width, usage in usages.items()]
    harness.table(
        "784 → M with the uniform prior: likelihood and gradient of 64 rows", ["M", "ms", "MB"], rows
    )


def scale() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            file = Path(folder, "digits.npy")
            sample = clock.of_zoo("sample", "--model=d2gan_mnist", f"--count={count}", f"--output={file}")
            predict = clock.of_zoo("predict", "--model=classifier_mnist", file)
            (images := Path(folder, str(count))).mkdir()
            for index, digit in enumerate(np.load(file, mmap_mode="r")):
                Image.fromarray(digit[..., 0]).save(images / f"{index}.png")
            options = ["--preset=images", "--width=4", "--steps=1", "--eval_every=0", f"--data={images}"]
            train = clock.of_zoo("train", "d2gan", *options, f"--model_dir={images}_run")
            rows.append([count, *train[:2], *sample[:2], *predict[:2]])
    header = ["Rows", "A folder to its first step, s", "MB", "sample, s", "MB", "predict, s", "MB"]
    harness.table("Ten times the digits", header, rows)


if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    harness.run({part.__name__: part for part in (start, reading, serving, generating, steps, wide, scale)})
