import numpy as np
from PIL import Image

from zoo.core import pictures


def test_only_our_own_pictures_are_known_as_ours(tmp_path):
    pixels = np.zeros((4, 4, 3), np.uint8)
    pictures.save(pixels, tmp_path / "ours.png")
    Image.fromarray(pixels).save(tmp_path / "theirs.png")
    (tmp_path / "text.png").write_text("no picture")
    names = ["ours.png", "theirs.png", "text.png", "absent.png"]
    assert [pictures.is_ours(tmp_path / name) for name in names] == [True, False, False, False]


def test_the_confusions_of_a_thousand_classes_fit_a_page():
    assert max(pictures.confusion(np.ones((1000, 1000), int), list(map(str, range(1000)))).shape) < 1700
