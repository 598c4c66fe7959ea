"""A training step of `zoo train --recipe=paper`, beside the textbook implementation's.

python -m benchmarks.speed --speech=SPEECH_COMMANDS --cifar10=SOURCE [--repeats=N] [pbn ring cifar10]
"""

import json
import tempfile
from statistics import median

from absl import flags

from benchmarks import clock, harness

SPEECH = flags.DEFINE_string("speech", "tfds:speech_commands_all_words", "Speech Commands.")
CIFAR10 = flags.DEFINE_string("cifar10", "tfds:cifar10", "CIFAR-10.")
REPEATS = flags.DEFINE_integer("repeats", 3, "How often each side runs, in turn.")


def compare(name: str, few: int, many: int, *train: str) -> None:
    """Our step is the difference between a long and a short run, so it includes input and logging."""

    few, many = harness.size((few, many), (1, 2))

    def trained(steps: int) -> clock.Usage:
        with tempfile.TemporaryDirectory() as folder:
            options = ["--recipe=paper", "--eval_every=0", f"--steps={steps}", f"--model_dir={folder}"]
            return clock.of_zoo("train", *train, *options)

    # Also fills the data cache, which only the first run would otherwise pay for.
    trained(few)
    short, rows = trained(few), []
    for _ in range(REPEATS.value):
        baseline, long = (
            clock.of_python("-m", "benchmarks.textbook", name, *harness.size([], [1])),
            trained(many),
        )
        theirs = json.loads(baseline.output)["ms_per_step"]
        ours = 1e3 * (long.seconds - short.seconds) / (many - few)
        rows.append([theirs, ours, theirs / ours, baseline.megabytes, long.megabytes])
    cells = [f"{median(c):.4g} ({min(c):.4g} to {max(c):.4g})" for c in zip(*rows, strict=True)]
    header = ["Textbook, ms", "Ours, ms", "Ratio", "Textbook, MB", "Ours, MB"]
    harness.table(f"{name}: median (and range) of {len(rows)}", header, [cells])


if __name__ == "__main__":
    harness.run(
        {
            "pbn": lambda: compare(
                "pbn", 100, 2100, "pbn", "--preset=speech", f"--data={SPEECH.value}", "--classes=no,go"
            ),
            "ring": lambda: compare("ring", 500, 10_000, "d2gan", "--preset=ring"),
            "cifar10": lambda: compare(
                "cifar10", 1, 31, "d2gan", "--preset=cifar10", f"--data={CIFAR10.value}"
            ),
        }
    )
