"""Runs `zoo` commands for a benchmark. Runs are kept, so a second call only reads their results."""

import contextlib
import io
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

from trainers import cli
from zoo.core import pictures

OUTPUT = flags.DEFINE_string("output", "runs/benchmarks", "The folder for runs and figures.")
SEEDS = flags.DEFINE_integer("seeds", 1, "How many seeds, where a part can repeat.", lower_bound=1)
EXTRA = flags.DEFINE_multi_string("train_flag", [], "Passed to each training, such as --steps=100.")
TOY = flags.DEFINE_boolean("toy", False, "Shrinks all sizes to check that it runs. The figures mean nothing.")

_TOY_STEPS, _TOY_WIDTH, _TOY_SAMPLES = 2, 2, 200


def size[T](full: T, toy: T) -> T:
    return toy if TOY.value else full


def command(*words: Any, **options: Any) -> dict[str, Any]:
    """The JSON that a command prints. Options that are None are left out."""
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        cli.main([*map(str, words), *given])
    return json.loads(printed.getvalue())


def path(name: str) -> Path:
    """Toy results are kept apart, or a later real run would reuse them."""
    return Path(OUTPUT.value, size("", "toy"), name)


def train(kind: str, name: str, **options: Any) -> str:
    """The run folder, once it has finished."""
    extra = dict(flag.removeprefix("--").split("=", 1) for flag in EXTRA.value)
    # What tells this run from its siblings wins, and so does a phase that it leaves out.
    kept = {key: value for key, value in options.items() if key not in extra or value == 0}
    if kind != "pbn":
        extra.pop("pretrain_steps", None)
    options = extra | kept
    command("train", kind, model_dir=path(name), **size(options, _shrunk(kind, options)))
    return str(path(name))


def _shrunk(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    phases = ("steps", "pretrain_steps") if kind == "pbn" else ("steps",)
    shrunk = {phase: min(int(options.get(phase, _TOY_STEPS)), _TOY_STEPS) for phase in phases}
    # The paper's fully connected networks have no width to set.
    dense = options.get("recipe") == "paper" and options["preset"] in ("ring", "mnist")
    if kind == "d2gan" and not (dense or options.get("init_from")):
        shrunk["width"] = _TOY_WIDTH
    return options | shrunk | {"max_minutes": None}


def evaluate(model: str, **options: Any) -> dict[str, Any]:
    """Kept in the run folder until its model changes, since an Inception score takes minutes."""
    options = size(options, {"count": _TOY_SAMPLES, **options})
    kept = Path(model) / f"scores_{zlib.crc32(json.dumps(options, default=str).encode()):08x}.json"
    if not kept.exists() or kept.stat().st_mtime < (Path(model) / "model.keras").stat().st_mtime:
        kept.write_text(json.dumps(command("evaluate", model=model, **options)))
    return json.loads(kept.read_text())


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return f"{value:.3f}" if abs(value) < 100 else f"{value:.0f}"
        return "" if value is None else str(value)

    lines = [" | ".join(map(cell, row)) for row in (header, ["---"] * len(header), *rows)]
    print(f"\n{title}\n", *(f"| {line} |" for line in lines), sep="\n", flush=True)


def spread(values: Sequence[float], digits: int = 3) -> str:
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{deviation}"


def save(picture: Figure | np.ndarray, name: str) -> None:
    pictures.save(pictures.render(picture) if isinstance(picture, Figure) else picture, path(name))
    print(f"\nDrew {path(name)}", flush=True)


def run(parts: dict[str, Callable[[], None]]) -> None:
    """Runs the parts that the command line names, or all of them."""

    def main(argv: list[str]) -> None:
        if unknown := set(argv[1:]) - set(parts):
            raise app.UsageError(f"There is no part {unknown.pop()}. Choose from: {', '.join(parts)}.")
        for name in argv[1:] or parts:
            parts[name]()

    app.run(main)
