import hashlib
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
from scipy import special

from tests.zoo.metrics import small_inception
from zoo.core.errors import InputError
from zoo.metrics import Extractor, ExtractorUnavailable, downloads, load_extractor

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
CORNER = Extractor("corner", lambda images: (images[:, 0, 0], images[:, -1, -1]))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return small_inception.write(tmp_path_factory.mktemp("graph"))


@pytest.fixture
def download(archive, monkeypatch, tmp_path):
    """The file that stands in for the download. The test's own archive has the expected hash."""
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "GRAPH_URL", (file := tmp_path / "graph.tgz").as_uri())
    monkeypatch.setattr(downloads, "GRAPH_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    return file


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tolerance"), [("inception_v3_tv", 1e-3), ("inception_v3_tv_bfloat16", 0.06)]
)
def test_inception_v3_gives_the_outputs_of_timm(name, tolerance):
    try:
        extractor = load_extractor(name)
    except ExtractorUnavailable as error:
        pytest.skip(str(error))
    y, x = np.mgrid[:299, :299]
    pattern = np.stack([x * y % 256, (3 * x + y) % 256, (x // 20 + y // 20) % 2 * 255], axis=-1)
    (features,), (probabilities,) = extractor(pattern.astype(np.uint8)[None])

    # Recorded from timm 1.0.32.
    expected = [0.008204, 0.240428, 0.346831, 1.715780, 0.107570, 0.587921, 0.035932, 0.021551]
    assert features[::256] == pytest.approx(expected, abs=tolerance)
    assert probabilities[452] == pytest.approx(0.233868, abs=tolerance)
    assert extractor.name == name
    assert [output.shape for output in extractor(IMAGES[:2, ..., :1])] == [(2, 2048), (2, 1000)]


@pytest.mark.parametrize("file", ["inception.tgz", "classify_image_graph_def.pb"])
def test_the_2015_graph_resizes_for_itself_and_drops_its_bias(archive, file):
    extractor = load_extractor(str(archive.with_name(file)))
    features, probabilities = extractor(IMAGES)

    # Halving with TF1's bilinear resize takes every other pixel. The batch norm divides by 2.
    expected = (IMAGES[:, ::2, ::2].mean(axis=(1, 2)) - 128) / 128 / 2
    assert extractor.name == "inception_2015"
    np.testing.assert_allclose(features, expected, atol=1e-6)
    np.testing.assert_allclose(
        probabilities, special.softmax(expected @ small_inception.KERNEL, axis=1), rtol=1e-4
    )


def test_the_2015_graph_is_downloaded_once(archive, download):
    download.write_bytes(archive.read_bytes())
    first = load_extractor("inception_2015")
    download.unlink()
    assert load_extractor("inception_2015").name == first.name


def test_a_download_with_another_hash_is_never_run(archive, download):
    with pytest.raises(ExtractorUnavailable, match="give its path"):
        load_extractor("inception_2015")
    download.write_bytes(archive.read_bytes() + bytes(1))
    for _ in ("downloaded", "cached"):
        with pytest.raises(ExtractorUnavailable, match="hash"):
            load_extractor("inception_2015")


def test_an_unreachable_hub_is_reported_without_retrying(monkeypatch):
    ask, download = Mock(side_effect=ConnectionError("no route")), Mock()
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", Mock(return_value=None))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", ask)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(ExtractorUnavailable, match=r"timm/inception_v3\.tv_in1k.*no route"):
        load_extractor()
    assert (ask.call_count, download.call_count) == (1, 0)


@pytest.mark.parametrize("name", ["graph.pb", "graph.tgz"])
@pytest.mark.parametrize("content", [b"", b"not a graph"])
def test_a_file_that_is_not_the_graph_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not the 2015 Inception graph"):
        load_extractor(str(tmp_path / name))


def test_an_unknown_name_is_answered_with_the_choices():
    with pytest.raises(InputError, match=r"inception_v3_tv, .*inception_2015"):
        load_extractor("resnet")


def test_grey_images_are_repeated_over_the_channels():
    features, _ = CORNER(IMAGES[..., :1])
    np.testing.assert_array_equal(features, IMAGES[:, 0, 0, [0, 0, 0]])


@pytest.mark.parametrize("images", [IMAGES / 255, IMAGES[0], IMAGES[..., :2], IMAGES[:0]])
def test_only_batches_of_uint8_images_are_accepted(images):
    with pytest.raises(InputError, match="uint8"):
        CORNER(images)
