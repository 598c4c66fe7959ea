"""The format version of what users store, and how what earlier releases stored is read."""

from typing import Any

from zoo.core.errors import InputError

FORMAT_VERSION = 2
_METRICS_OF_PRESETS = {"ring": "ring", "grid": "grid", "mnist": "digits", "mnist1k": "stacked_digits"}


def require_known_format(version: int, what: str) -> None:
    """Refuses `what`, a model or a run, if its format `version` is of a later release."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade d2gan-pbn-zoo."
        )


def migrated(config: dict[str, Any]) -> dict[str, Any]:
    """A model's stored `config`, as its constructor takes it today.

    A setting that an earlier release lacked needs nothing here if its default is what that release did.
    """
    config = dict(config)
    require_known_format(version := config.pop("format_version"), "This model")
    if version == 1 and "noise_size" in config:
        config["metric"] = _METRICS_OF_PRESETS.get(config["preset"], "")
    elif version == 1:
        config["balance"] = False
        if "projections" in config:
            config["most_class_covariances"] = len(config["classes"])
    return config


def migrated_run(config: dict[str, Any], what: str) -> dict[str, Any]:
    """The stored `config` of the run `what`, as today's trainers read it."""
    require_known_format(config["format_version"], what)
    if config["format_version"] == 1:
        config["source"]["split_version"] = 1
    if config["format_version"] == 1 and "settings" in config:
        config["settings"]["stacked"] = config["source"]["stacked"]
    return config
