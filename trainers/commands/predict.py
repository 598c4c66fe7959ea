"""Classifies files, folders, arrays and tables, and prints one JSON line for each input or row."""

import json
import sys
from typing import Any

from absl import flags

from trainers import options

ARGUMENTS = "FILE_OR_FOLDER..."
_PBN_FIELDS = ("log_likelihood", "in_set", "in_set_score", "converged")


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    options.define_model(define)


def run(values: flags.FlagValues, paths: list[str]) -> None:
    """Runs the command on `paths`, with the flags `values`."""
    from trainers.commands.loading import load_kind, usable_inputs
    from zoo.pbn import MixturePBN
    from zoo.recognition.recognizer import Recognizer

    model = load_kind(values.model, Recognizer, "zoo predict takes a classifier or a PBN")
    failures: list[str] = []
    for names, x in usable_inputs(paths, model, failures):
        answer = {key: tensor.numpy().tolist() for key, tensor in model.answer(x).items()}
        culprits = {}
        if isinstance(model, MixturePBN) and model.preprocessor.column_names:
            flagged = [row for row in range(len(x)) if answer["converged"][row] and not answer["in_set"][row]]
            culprits = dict(zip(flagged, model.unlikely_columns(x[flagged]), strict=True)) if flagged else {}
        for row, name in enumerate(names):
            line: dict[str, Any] = {"file": name}
            if len(model.classes) > 1:
                line["label"] = answer["label"][row].decode()
                line["probabilities"] = dict(zip(model.classes, answer["probabilities"][row], strict=True))
            line |= {key: answer[key][row] for key in _PBN_FIELDS if key in answer}
            print(json.dumps(line | ({"unlikely_columns": culprits[row]} if row in culprits else {})))
    if failures:
        sys.exit(1)
