"""Times the other things that users wait for, on small and large inputs.

python -m benchmarks.paths --data=SPEECH_COMMANDS [start training reading generating features ...]
"""

import os
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import keras
import numpy as np
import tensorflow as tf
from absl import flags

import zoo
from benchmarks import clock, harness, speech
from trainers.stepper import Stepper
from zoo.core.examples import Examples
from zoo.core.products import without_tf32

EXTRACTOR = flags.DEFINE_string("extractor", "inception_v3_tv", "The network behind FID.")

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
    """Whole commands on next to no data, so most of the time is their start."""
    clip = min(Path(speech.DATA.value, "no").iterdir())
    no_go = ["--preset=speech", f"--data={speech.DATA.value}", "--classes=no,go", "--pretrain_steps=1"]
    with tempfile.TemporaryDirectory() as folder:
        one_step = ["--eval_every=0", f"--model_dir={folder}/run"]
        commands = {
            "zoo --help": ["--help"],
            "zoo predict, on one clip": ["predict", "--model=pbn_no_go", clip],
            "zoo spot, on one clip": ["spot", "--model=pbn_commands", clip],
            "zoo sample, 100 digits": ["sample", "--model=d2gan_mnist", f"--output={folder}/digits.png"],
            "One step of the ring": [
                "train",
                "d2gan",
                "--preset=ring",
                "--recipe=paper",
                "--steps=1",
                *one_step,
            ],
            "One step of no–go": ["train", "pbn", *no_go, "--steps=0", *one_step],
        }

        def seconds(*arguments: object) -> float:
            shutil.rmtree(f"{folder}/run", ignore_errors=True)
            return clock.of_zoo(*arguments).seconds

        rows = [
            [title, median(seconds(*arguments) for _ in range(harness.size(3, 1)))]
            for title, arguments in commands.items()
        ]
    rows.append(["Importing Keras", clock.of_python("-c", "import keras").seconds])
    harness.table("Commands", ["", "s"], rows)


def training() -> None:
    """The default PBN on no–go, from the command's start to its end."""
    options = ["--preset=speech", f"--data={speech.DATA.value}", "--classes=no,go"]
    options += harness.size([], ["--pretrain_steps=1", "--steps=1"])
    rows = []
    for seed in range(harness.SEEDS.value):
        with tempfile.TemporaryDirectory() as run:
            usage = clock.of_zoo("train", "pbn", *options, f"--seed={seed}", f"--model_dir={run}")
            rows.append([seed, *usage[:2], harness.evaluate(run)["accuracy"]])
    harness.table("Training no–go", ["Seed", "s", "MB", "Test accuracy"], rows)


def reading() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as os.environ["ZOO_CACHE"]:
        for name in ("First time", "Second time"):
            began, data = time.perf_counter(), speech.dataset(())
            rows.append([name, len(data.train.x), time.perf_counter() - began])
    del os.environ["ZOO_CACHE"]
    harness.table("Reading clips", ["", "Clips", "s"], rows)


def generating() -> None:
    tuned, paper = zoo.load("pbn_no_go"), zoo.PBN.from_preset("speech", "paper")
    x = tuned.sample(many := harness.size(1000, 2))
    cases = {
        "pbn_no_go.log_likelihood": lambda n: tuned.log_likelihood(x[:n]),
        "pbn_no_go.reconstruct": lambda n: tuned.reconstruct(x[:n]),
        "pbn_no_go.sample": tuned.sample,
        "The paper's PBN, untrained: sample, by MCMC": paper.sample,
        "d2gan_ring.sample": zoo.load("d2gan_ring").sample,
    }
    rows = [
        [name, *(1e3 * clock.of_call(call, n, repeats=1) for n in (1, many))] for name, call in cases.items()
    ]
    harness.table("Python", ["", "1 row, ms", f"{many:,} rows, ms"], rows)


def features() -> None:
    images = RNG.integers(256, size=(harness.size(32, 2), 32, 32, 3), dtype=np.uint8)
    rate = len(images) / clock.of_call(zoo.metrics.load_extractor(EXTRACTOR.value), images, repeats=1)
    harness.table("FID's features", ["Images a second"], [[rate]])


class _EpochTimer(keras.callbacks.Callback):
    """Keeps the last epoch's time, which has neither the tracing nor the calibration that ends `fit`."""

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self.start = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self.seconds = time.perf_counter() - self.start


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
    rows, count = [], harness.size(1000, 2)
    for name, (build, data, batch) in cases.items():
        seconds = []
        for strategy in (both, tf.distribute.get_strategy()):
            with strategy.scope():
                model = build()
                model.compile()
            model.adapt(data)
            stepper = Stepper(model, strategy, data, batch, count)
            seconds.insert(0, clock.of_call(stepper.run, 0, count, repeats=1))
        chosen = data.subset(np.arange(count * batch) % len(data))
        model.fit(chosen.array(), chosen.labels, batch, 2, 0, callbacks=[timer := _EpochTimer()])
        rows.append([name, *1e3 * np.array([*seconds, timer.seconds]) / count, timer.seconds / seconds[0]])
    header = ["", "One device", "Two logical devices", "fit", "fit over one device"]
    harness.table("A training step, in ms", header, rows)
    side = harness.size(2048, 64)
    square = {dtype: tf.ones([side] * 2, dtype) for dtype in ("float32", "bfloat16")}
    rates = [2e-9 * side**3 / clock.of_call(tf.matmul, matrix, matrix) for matrix in square.values()]
    harness.table("Matrix products, GFLOP/s", list(square), [rates])


def wide() -> None:
    usages = {
        width: clock.of_python("-c", _WIDE_LAYER, width) for width in harness.size((64, 128, 256), (8,))
    }
    rows = [[width, 1e3 * float(usage.output), usage.megabytes] for width, usage in usages.items()]
    harness.table(
        "784 → M with the uniform prior: likelihood and gradient of 64 rows", ["M", "ms", "MB"], rows
    )


if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    harness.run(
        {part.__name__: part for part in (start, training, reading, generating, features, steps, wide)}
    )
