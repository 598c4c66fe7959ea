"""What a model was made from, as far as its run folder or the package has a record of it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from trainers.run_folder import RunFolder
from zoo import storage
from zoo.core.errors import InputError
from zoo.data.dataset import Dataset
from zoo.data.record import Record
from zoo.data.spec import DataSpec
from zoo.kinds import Preprocessor


def run_of(model: str) -> RunFolder | None:
    """The run folder that `model` names, or whose model or checkpoint it is."""
    file = storage.locate(model)
    in_checkpoints = file.parent.name == "checkpoints"
    run = RunFolder(file.parents[in_checkpoints] if len(file.parents) > in_checkpoints else Path())
    return run if (in_checkpoints or file.name == "model.keras") and run.config_file.is_file() else None


def own_dataset(run: RunFolder, preprocessor: Preprocessor) -> Dataset:
    """The splits that `run` had, by `preprocessor`, as far as their examples are still there."""
    config, record = run.read_config(), run.read_record()
    dataset = DataSpec(**config["source"]).load(preprocessor, record=record, earlier=run.read_inherited())
    counts = dataset.counts(with_copies=True)
    if record is None and config.get("examples", counts) != counts:
        raise InputError(
            f"{config['source']['data']} has changed since {run.path} was trained, and that release kept no "
            "record of its splits. Restore the data, or pass new examples as --data."
        )
    return dataset


def seen_by(model: str, preprocessor: Preprocessor) -> Record | None:
    """All that `model`, which has this `preprocessor`, was trained or validated on, if that is known."""
    run, shipped = run_of(model), storage.locate(model).with_suffix(".npz")
    if run is None:
        return Record.read(shipped) if shipped.parent == storage.PRETRAINED and shipped.is_file() else None
    record = run.read_record()
    if record is None:
        with suppress(InputError):  # A run of release 0.1.0 has only its data to go by, which may be gone.
            record = own_dataset(run, preprocessor).record
    return joined([record and record.seen(), run.read_inherited()])


def split_version(model: str) -> int:
    """The version of the rule that split the data of `model`."""
    run = run_of(model)
    return run.read_config()["source"]["split_version"] if run else min(storage.format_version(model), 2)


def joined(records: Iterable[Record | None]) -> Record | None:
    """Those of `records` that are known, in one."""
    known = [record for record in records if record is not None]
    return Record.joined(known) if known else None
