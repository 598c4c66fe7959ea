"""Classifies files, folders and arrays, and prints one JSON line for each input."""

import json
import sys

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
    from zoo.recognition.recognizer import Recognizer

    model = load_kind(values.model, Recognizer, "zoo predict takes a classifier or a PBN")
    failures: list[str] = []
    for names, x in usable_inputs(paths, model, failures):
        answer = {key: tensor.numpy().tolist() for key, tensor in model.answer(x).items()}
        for row, name in enumerate(names):
            line = {
                "file": name,
                "label": answer["label"][row].decode(),
                "probabilities": dict(zip(model.classes, answer["probabilities"][row], strict=True)),
                **{key: answer[key][row] for key in _PBN_FIELDS if key in answer},
            }
            print(json.dumps(line))
    if failures:
        sys.exit(1)
