"""Fetches the extractors' weights once, and gives up promptly where they can't be had."""

import gzip
import shutil
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import Path

from zoo.errors import InputError
from zoo.files import atomic_write, cache_folder

TIMM_REPOSITORY = "timm/inception_v3.tv_in1k"
TIMM_REVISION = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"
TIMM_FILE = "model.safetensors"
GRAPH_URL = "http://download.tensorflow.org/models/image/imagenet/inception-2015-12-05.tgz"
TIMEOUT_SECONDS = 10


class ExtractorUnavailable(InputError):
    """An extractor's weights are not on this computer, and could not be downloaded."""


def timm_weights_file() -> Path:
    import huggingface_hub as hub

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
            f"Could not download {TIMM_REPOSITORY} from Hugging Face ({_reason(error)}). "
            "Run once with a network, or set HF_HOME to a cache that holds it."
        ) from error


def graph_2015_archive() -> Path:
    path = cache_folder() / "extractors" / "inception-2015-12-05.tgz"
    if path.exists():
        return path
    try:
        with (
            urllib.request.urlopen(GRAPH_URL, timeout=TIMEOUT_SECONDS) as response,
            atomic_write(path) as partial,
        ):
            with partial.open("wb") as file:
                shutil.copyfileobj(response, file)
            # A download that was cut short, or a proxy's login page, must not be kept.
            with gzip.open(partial) as archive:
                archive.read()
    except (OSError, EOFError, HTTPException, zlib.error) as error:
        raise ExtractorUnavailable(
            f"Could not download {GRAPH_URL} ({_reason(error)}). "
            "Fetch it some other way, and give its path as the extractor."
        ) from error
    return path


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
