"""Fetches the extractors' weights once, and gives up promptly where they can't be had."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import huggingface_hub as hub
import keras

from zoo.core.errors import InputError, first_line
from zoo.core.files import cache_folder

TIMM_REPOSITORY = "timm/inception_v3.tv_in1k"
TIMM_REVISION = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"
TIMM_FILE = "model.safetensors"
GRAPH_URL = "http://download.tensorflow.org/models/image/imagenet/inception-2015-12-05.tgz"
GRAPH_SHA256 = "f6b539e07358fc4622efdd40cdb5577672c46cd416bbfccf9d4d2438f9b93a1c"
TIMEOUT_SECONDS = 10


class ExtractorUnavailable(InputError):
    """An extractor's weights are not on this computer, and could not be downloaded."""


def timm_weights_file() -> Path:
    """The weights of torchvision's InceptionV3, from Hugging Face or its cache."""
    cached = hub.try_to_load_from_cache(TIMM_REPOSITORY, TIMM_FILE, revision=TIMM_REVISION)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # Without a network the download retries for minutes, so ask once first.
        url = hub.hf_hub_url(TIMM_REPOSITORY, TIMM_FILE, revision=TIMM_REVISION)
        hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
        return Path(hub.hf_hub_download(TIMM_REPOSITORY, TIMM_FILE, revision=TIMM_REVISION))
    except Exception as error:  # the hub passes on the errors of whichever HTTP client it uses
        raise ExtractorUnavailable(
            f"Could not download {TIMM_REPOSITORY} from Hugging Face ({first_line(error)}). "
            "Run once with a network, or set HF_HOME to a cache that holds it."
        ) from error


def graph_2015_archive() -> Path:
    """The archive of the 2015 graph. It comes over plain HTTP, so it is checked against its hash."""
    folder = str(cache_folder().absolute() / "extractors")
    try:
        with redirect_stdout(sys.stderr):  # Keras prints its progress where our results go.
            return Path(keras.utils.get_file(None, GRAPH_URL, file_hash=GRAPH_SHA256, cache_subdir=folder))
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise ExtractorUnavailable(
            f"Could not download {GRAPH_URL} ({first_line(error)}). "
            "Fetch it some other way, and give its path as the extractor."
        ) from error
