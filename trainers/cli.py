"""`zoo COMMAND`. Flags are parsed before TensorFlow is imported, so help and typos answer at once.

A command is a module with a docstring, `define_flags(define)` and `run(values, arguments)`. It
imports `zoo` inside `run`.
"""

import contextlib
import gc
import importlib
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from absl import flags

from trainers import clock
from trainers.options import Definer

TRAINERS = {kind: f"trainers.{kind}" for kind in ("d2gan", "pbn", "classifier")}
COMMANDS = {
    "list": "trainers.commands.list",
    **{f"train {kind}": module for kind, module in TRAINERS.items()},
    "combine": "trainers.commands.combine",
    "evaluate": "trainers.commands.evaluate",
    "calibrate": "trainers.commands.calibrate",
    "compare": "trainers.commands.compare",
    "predict": "trainers.commands.predict",
    "spot": "trainers.commands.spot",
    "sample": "trainers.commands.sample",
    "reconstruct": "trainers.commands.reconstruct",
    "export": "trainers.commands.export",
}
_HELP = {"--help", "-h", "help", "--helpfull"}
# Keras imports these if it finds them, which is a third of its start, for features that no command uses.
_ONLY_FOR_KERAS_EXTRAS = ("matplotlib", "scipy.signal", "sklearn")


@contextlib.contextmanager
def _reader_may_leave() -> Iterator[None]:
    """A reader such as `head` closes the pipe once it has all it wants."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@_reader_may_leave()
def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command in `argv`, or else that of this process."""
    argv = list(sys.argv[1:] if argv is None else argv)
    name = " ".join(argv[: 2 if argv[:1] == ["train"] else 1])
    if name in COMMANDS:
        _run_command(name, argv[len(name.split()) :])
    elif not argv or _HELP.intersection(argv):
        print(_overview())
    elif argv[0] == "train":
        _fail(f"zoo train needs a model's name before its flags. Choose from: {', '.join(TRAINERS)}.")
    else:
        _fail(f"There is no command {name!r}. Choose from: {', '.join(COMMANDS)}.")


def _run_command(name: str, argv: Sequence[str]) -> None:
    clock.restart()
    command = importlib.import_module(COMMANDS[name])
    values = flags.FlagValues()
    command.define_flags(Definer(values))
    if (_HELP - {"help"}).intersection(argv):
        listed = "\n".join(_describe(values[flag]) for flag in values)
        print(f"zoo {name} {_arguments_of(command)}\n\n{command.__doc__}\n\n{listed}".strip())
        return
    try:
        arguments = values([name, *argv])[1:]
    except flags.Error as error:
        _fail(f"{_in_plain_words(error, values)} (See zoo {name} --help.)")
    if arguments and not _arguments_of(command):
        _fail(f"zoo {name} takes only flags, such as --name=value, and not {arguments[0]!r}.")
    if _arguments_of(command) and not arguments:
        _fail(f"zoo {name} needs {_arguments_of(command)} after its flags.")

    # A shell turns `--output *.npy` into this, and the first of the user's files would be replaced.
    if arguments and "--output" in argv and Path(values.output).exists():
        _fail(f"{values.output} exists. To replace it, write --output={values.output}, with the = sign.")

    _start_libraries(values)
    from trainers import devices
    from zoo.core.errors import InputError

    try:
        with devices.products_for(name):
            command.run(values, arguments)
    except BrokenPipeError:
        raise
    except (InputError, OSError, FloatingPointError) as error:
        _fail(_with_flags(str(error), values))
    except KeyboardInterrupt:
        sys.exit(130)


def _in_plain_words(error: flags.Error, values: flags.FlagValues) -> str:
    """Where absl asks for "a value other than None", this says what the flag is for."""
    missing = re.findall(r"--(\w+) must have a value other than None", str(error))
    return " ".join(f"--{name} is needed. {values[name].help}" for name in missing) or str(error)


def _start_libraries(values: flags.FlagValues) -> None:
    """Imports TensorFlow without its banners. Setting TF_CPP_MIN_LOG_LEVEL brings them back."""
    quiet = "TF_CPP_MIN_LOG_LEVEL" not in os.environ
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # By itself, TensorFlow uses oneDNN only on the newest CPUs, though its convolutions gain on others too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with _stderr_closed() if quiet else contextlib.nullcontext(), _uncollected():
        with _hidden(_ONLY_FOR_KERAS_EXTRAS):
            import keras
            import tensorflow as tf

        tf.config.list_physical_devices()
    # Keras would otherwise rewrite our error messages, adding each layer's arguments.
    keras.config.disable_traceback_filtering()
    if quiet:
        for library in ("tensorflow", "absl"):
            logging.getLogger(library).setLevel(logging.ERROR)
    handler = logging.StreamHandler()
    handler.format = lambda record: _with_flags(record.getMessage(), values)  # type: ignore[method-assign]
    for package in ("zoo", "export", "trainers"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)


@contextlib.contextmanager
def _hidden(modules: Sequence[str]) -> Iterator[None]:
    """Within the block, those of `modules` that are not imported yet seem not to be installed."""
    absent = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """What the libraries make as they load stays for good, so searching it for garbage only takes time."""
    if "keras" in sys.modules:
        yield
        return
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


@contextlib.contextmanager
def _stderr_closed() -> Iterator[None]:
    """TensorFlow's C++ prints its first lines before it reads any log level."""
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)


def _with_flags(message: str, values: flags.FlagValues) -> str:
    """The library names an argument in backticks, where a command's user knows it as a flag."""
    return re.sub(r"`(\w+)`", lambda name: f"--{name[1]}" if name[1] in values else name[0], message)


def _overview() -> str:
    summaries = {name: str(importlib.import_module(path).__doc__) for name, path in COMMANDS.items()}
    lines = [f"  zoo {name:<17}{summary.splitlines()[0]}" for name, summary in summaries.items()]
    return "\n".join(["D2GAN and the projected belief network.\n", *lines, "\nEach takes --help."])


def _arguments_of(command: ModuleType) -> str:
    return getattr(command, "ARGUMENTS", "")


def _describe(flag: flags.Flag) -> str:
    default = "" if flag.default in (None, False, []) else f" (default: {flag.default})"
    return f"  --{flag.name}\n{flags.text_wrap(flag.help + default, 100, ' ' * 6)}"


def _fail(message: str) -> NoReturn:
    print(f"zoo: {message}", file=sys.stderr)
    sys.exit(1)
