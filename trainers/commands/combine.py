"""Joins trained PBNs into one bank, or mixes them with an ordinary classifier."""

import json
from dataclasses import asdict, replace

from absl import flags

from trainers import options


def define_flags(define: options.Definer) -> None:
    """Adds this command's flags through `define`."""
    define.list("models", None, "The PBNs, each with classes of its own.", required=True)
    define.string("classifier", None, "An ordinary classifier of all those classes, to mix in.")
    options.define_data(
        define, "Its validation part balances the models. It is split as the first one's was."
    )
    options.define_split(define)
    options.define_speaker_pattern(define)
    options.define_seed(define)
    define.string("model_dir", None, "The run folder to write.", required=True)


def run(values: flags.FlagValues, _: list[str]) -> None:
    """Runs the command with the flags `values`."""
    import zoo
    from trainers import provenance
    from trainers.commands.loading import load_kind
    from trainers.job import data_spec
    from trainers.run_folder import RunFolder
    from zoo import storage
    from zoo.data.listing import VALIDATION
    from zoo.recognition import evaluation

    members = [load_kind(name, zoo.PBN, "--models takes PBNs") for name in values.models]
    classifier = None
    if values.classifier:
        classifier = load_kind(
            values.classifier, (zoo.Classifier, zoo.PBN), "--classifier takes a classifier"
        )
    bank = zoo.Bank(members, classifier)
    spec = data_spec(values, labelled=True, classes=bank.classes)
    names = [*values.models, *filter(None, [values.classifier])]
    first = provenance.run_of(values.models[0])
    if first and (source := first.read_config()["source"])["data"] == spec.data:
        # A split flag that is left out is the first member's.
        shared = (
            "split",
            "speaker_pattern",
            "train_per_class",
            "validation_per_class",
            "validation_data",
            "seed",
        )
        spec = replace(
            spec, **{name: source[name] for name in shared if name in source and not values[name].present}
        )
    # Members of release 0.1.0 held out other examples, and the bank must validate on theirs.
    spec = replace(spec, split_version=min(map(provenance.split_version, names)))
    earlier = provenance.joined(provenance.seen_by(name, bank.preprocessor) for name in names)
    dataset = spec.load(bank.preprocessor, earlier=earlier)
    validation = dataset.validation
    parts = {"models": values.models, "classifier": values.classifier}
    config, folder = {"model": "bank", **parts, "source": asdict(spec)}, RunFolder(values.model_dir)
    with folder.claimed():
        folder.require_same_run(config)
        bank.finalize(validation)
        folder.write_config(config, dataset)
        storage.save(bank, folder.model_file)
    error = evaluation.evaluate(bank, validation)["error"]
    mixing = round(float(bank.mixing.numpy()), 2)
    print(
        json.dumps(
            {
                "model": str(folder.model_file),
                "mixing": mixing,
                "validation_error": error,
                "speakers": dataset.speakers(VALIDATION),
            }
        )
    )
