"""Times each job in Python, as a SavedModel and as a LiteRT file, on one row and on a batch.

python -m benchmarks.interfaces [speech images tables]
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from sklearn.datasets import load_breast_cancer

import export
import zoo
from benchmarks import clock, harness
from zoo.model import Model

_BATCH, _REPEATS = 256, 9
_HEADER = [
    *(
        f"{form}: {figure}"
        for form in ("Python", "SavedModel")
        for figure in ("one row, ms", "rows a second")
    ),
    *("LiteRT: one row, ms", "Export, s"),
]


def line(model: Model, in_python: Callable, signature: str, batch: np.ndarray) -> list[float | None]:
    """`in_python` does what `signature` does for the rows of `batch`."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        version = export.export_saved_model(model, folder)
        export_seconds, served = time.perf_counter() - start, tf.saved_model.load(str(version))
    cells: list[float | None] = []
    for call, rows in ((in_python, batch), (served.signatures[signature], tf.constant(batch))):
        one, all_rows = (clock.of_call(call, x, repeats=_REPEATS) for x in (rows[:1], rows))
        cells += [1e3 * one, len(batch) / all_rows]
    on_device = (
        None if model.preprocessor.has_missing_cells else _litert_milliseconds(model, signature, batch)
    )
    return [*cells, on_device, export_seconds]


def _litert_milliseconds(model: Model, signature: str, batch: np.ndarray) -> float:
    with tempfile.TemporaryDirectory() as folder:
        interpreter = Interpreter(model_content=export.export_litert(model, folder).read_bytes())
    run = interpreter.get_signature_runner(signature)
    ((name, details),) = run.get_input_details().items()
    return 1e3 * clock.of_call(partial(run, **{name: np.resize(batch, details["shape"])}), repeats=_REPEATS)


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((harness.size(_BATCH, 2), *shape), np.float32)


def speech() -> None:
    rows = []
    for name in harness.size(["pbn_no_go", "pbn_commands"], ["pbn_no_go"]):
        model = zoo.load(name, compile=False)
        rows.append([name, *line(model, model.answer, "from_waveform", _normal(16_000))])
    harness.table("A second of sound", ["", *_HEADER], rows)


def images() -> None:
    rows = []
    for name in harness.size(["d2gan_mnist", "d2gan_cifar10"], ["d2gan_mnist"]):
        model = zoo.load(name, compile=False)
        noise = _normal(model.noise_size)
        rows.append([name, *line(model, lambda z, gan=model: gan.sample(len(z)), "serving_default", noise)])
    harness.table("Drawing an image. A SavedModel also encodes it as a PNG", ["", *_HEADER], rows)


def tables() -> None:
    """scikit-learn's breast cancer table, with 569 rows of 31 columns."""
    frame = load_breast_cancer(as_frame=True).frame.iloc[:, : harness.size(None, 2)]
    gan, detector = zoo.D2GAN.from_preset("table"), zoo.PBN.from_preset("table")
    for model in (gan, detector):
        model.fit(frame, verbose=0)
    cells = detector.preprocessor.examples(frame[:_BATCH])
    rows = [
        ["Drawing", *line(gan, lambda seeds: gan.sample(len(seeds)), "from_seed", np.arange(len(cells)))],
        ["Flagging", *line(detector, lambda x: detector.answer(frame[: len(x)]), "serving_default", cells)],
    ]
    harness.table("Rows of a table", ["", *_HEADER], rows)


if __name__ == "__main__":
    harness.run({part.__name__: part for part in (speech, images, tables)})
