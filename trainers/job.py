"""From a command's flags, and what its run folder holds, to all that the training loop needs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from absl import flags

import zoo
from trainers import options, provenance
from trainers.run_folder import Config, RunFolder
from zoo.core.errors import InputError
from zoo.core.settings import RunDefaults, Settings
from zoo.data.dataset import Dataset
from zoo.data.spec import DataSpec, absolute
from zoo.kinds import Preprocessor
from zoo.model import Model

Validate = Callable[[Any], dict[str, float]]


@dataclass(frozen=True)
class Job:
    """A run, as it stands at its first or its next step."""

    model: Model
    """Compiled, in float32 and on one device."""
    run: RunDefaults
    dataset: Dataset
    config: Config
    validate: Validate
    """Figures for the log. The model with the highest "score" among them is kept."""
    picture: Callable[[Any], np.ndarray]

    def evaluates_at(self, step: int) -> bool:
        """Whether the model is validated at `step`. Pretraining is not, unless the run ends with it."""
        every, settings = self.run.eval_every, self.model.settings
        in_main_phase = step > settings.total_steps - settings.steps
        return bool(every) and (step == settings.total_steps or (in_main_phase and step % every == 0))

    def finalize(self, copy: Model) -> None:
        """Fits what is fitted after training, in a `copy` of the model."""
        copy.finalize(self.dataset.train if copy.finalize_trains else self.dataset.validation)

    def rescheduled(self, schedule: dict[str, int]) -> Job:
        """This job before its first step, with the phases and the `eval_every` of `schedule`."""
        self.model.settings = self.model.settings.override(**self.model.settings.pick(schedule))
        self.model.compile()
        config = self.config | {"settings": self.config["settings"] | schedule, "fitted": schedule}
        return replace(self, run=_run_defaults(config["settings"]), config=config)


class Trainer[Preset: Settings]:
    """What differs between the `zoo train` commands. `values` are the command's flags."""

    def __init__(self, name: str, values: flags.FlagValues) -> None:
        self.name, self.values = name, values

    def preset(self) -> Preset:
        """Today's preset, with the flags that were given."""
        raise NotImplementedError

    def source(self, settings: Config) -> DataSpec:
        """The data that the flags name, for a run with these `settings`."""
        raise NotImplementedError

    def preprocessor(self, preset: Any, start: Model | None) -> tuple[Preprocessor, bool]:
        """That of `preset`, for weights from `start`, and whether it has yet to take sizes from the data."""
        own = preset.preprocessor()
        if start and preset.sized_by_data and type(start.preprocessor) is type(own):
            # Weights fit only the sizes that they were trained with.
            return own.sized_like(start.preprocessor), False
        return own, preset.sized_by_data

    def sized(self, preset: Preset, dataset: Dataset) -> Preset:
        """`preset`, with the budget that suits `dataset`."""
        return preset

    def build(self, preset: Preset, dataset: Dataset, start: Model | None) -> Model:
        """An untrained model of `preset` for `dataset`, which will take its weights from `start`."""
        raise NotImplementedError

    def equip(self, model: Any) -> None:
        """Gives `model` what it trains with beside its data, and does not save."""

    def monitors(self, dataset: Dataset) -> tuple[Validate, Callable[[Any], np.ndarray]]:
        """The job's `validate` and `picture`, on `dataset`."""
        raise NotImplementedError

    def job(self, folder: RunFolder) -> Job:
        """Goes on from the newest checkpoint in `folder`, or else starts from the preset."""
        if self.values.data and Path(absolute(self.values.data)) == folder.path.resolve():
            raise InputError(f"--model_dir and --data are both {folder.path}. Give the run its own folder.")
        model = folder.newest_model()
        return self._resumed(folder, model) if model else self._new(folder)

    def _new(self, folder: RunFolder) -> Job:
        preset: Any = self.preset()
        if not preset.total_steps:
            raise InputError("`steps` must be at least 1.")
        spec = self.source(asdict(preset))
        start = zoo.load(self.values.init_from, compile=False) if self.values.init_from else None
        preprocessor, sized_by_data = self.preprocessor(preset, start)
        earlier = start and provenance.seen_by(self.values.init_from, start.preprocessor)
        record = folder.read_record() if folder.has_results() else None
        dataset = spec.load(preprocessor, sized_by_data, record, earlier)
        folder.require_same_data(dataset)
        stored = folder.read_config() if folder.has_results() and folder.config_file.exists() else {}
        # A run that was killed before its first checkpoint keeps the schedule that was fitted to its time.
        fitted = stored.get("fitted", {}) if stored.get("flags") == self._given() else {}
        preset = self.sized(preset, dataset).override(**fitted)
        settings = asdict(preset)
        config = self._config(settings, spec, dataset, fitted)
        folder.require_same_run(config)
        keras.utils.set_random_seed(preset.seed)
        model = self.build(preset, dataset, start)
        if start:
            model.init_from(start)
        self.equip(model)
        model.adapt(dataset.train)
        model.compile()
        return Job(model, _run_defaults(settings), dataset, config, *self.monitors(dataset))

    def _resumed(self, folder: RunFolder, model: Model) -> Job:
        """The run's own settings and networks count, since the presets change between releases."""
        stored, given = folder.read_config(), self._given()
        folder.require_same_flags(given)
        spec = replace(self.source(stored["settings"]), split_version=stored["source"]["split_version"])
        folder.require_same_run(asdict(spec) | {"classes": stored["source"]["classes"]})
        dataset = spec.load(model.preprocessor, record=folder.read_record(), earlier=folder.read_inherited())
        folder.require_same_data(dataset)
        # A budget that was given before and is left out now goes back to the preset's.
        budget = {
            name: getattr(self.sized(self.preset(), dataset), name)
            for name in ("steps", "eval_every")
            if given.get(name) != stored.get("flags", {}).get(name)
        }
        settings = stored["settings"] | budget
        config = self._config(settings, spec, dataset, {} if budget else stored.get("fitted", {}))
        # Release 0.1.0 counted test examples that are copies, and has only the counts to tell a change by.
        folder.require_same_run(config | {"examples": dataset.counts(with_copies=True)})
        model.settings = model.settings.override(steps=settings["steps"])
        if (step := int(model.step.numpy())) > model.settings.total_steps:
            raise InputError(f"{folder.path} is at step {step} already, past what `steps` asks for.")
        self.equip(model)
        model.compile()
        model.load_weights(folder.checkpoint_file(step))
        return Job(model, _run_defaults(settings), dataset, config, *self.monitors(dataset))

    def _given(self) -> Config:
        given = options.present(self.values)
        given |= {name: absolute(given[name]) for name in ("data", "validation_data") if name in given}
        return given | {
            name: [*map(absolute, given[name])] for name in ("negatives", "noise") if name in given
        }

    def _config(self, settings: Config, spec: DataSpec, dataset: Dataset, fitted: Config) -> Config:
        return {
            "model": self.name,
            "settings": {**settings, "data": spec.data},
            "source": {**asdict(spec), "classes": dataset.classes},
            "examples": dataset.counts(),
            **{name: self.values[name].value for name in ("recipe", "init_from")},
            "flags": self._given(),
            "fitted": fitted,
        }


def data_spec(values: flags.FlagValues, **known: Any) -> DataSpec:
    """The data that the flags `values` name, with the fields that are `known` otherwise."""
    chosen: Config = {
        field.name: values[field.name].value for field in fields(DataSpec) if field.name in values
    }
    return DataSpec(**chosen | known).absolute()


def _run_defaults(settings: Config) -> RunDefaults:
    return RunDefaults(**{f.name: settings.get(f.name, f.default) for f in fields(RunDefaults)})
