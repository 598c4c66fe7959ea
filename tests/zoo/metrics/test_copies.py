import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from zoo import metrics


def images(count, seed, shape=(6, 8, 3)):
    return np.random.default_rng(seed).integers(256, size=(count, *shape), dtype=np.uint8)


@given(st.integers(0, 99), st.integers(1, 7))
def test_the_neighbours_are_those_of_a_plain_search_in_any_batches(seed, batches):
    drawn, known = images(5, seed), images(30, seed + 100)
    views = [cdist(view.reshape(5, -1), known.reshape(30, -1)) for view in (drawn, drawn[:, :, ::-1])]
    found = metrics.nearest_images(drawn, np.array_split(known, batches))
    np.testing.assert_array_equal(found.indices, np.argsort(np.minimum(*views))[:, :10])
    np.testing.assert_allclose(found.distances, np.sort(np.minimum(*views))[:, :10], rtol=1e-4)


def test_noisy_and_mirrored_copies_count_and_new_or_plain_images_do_not():
    known = images(50, 0, (70, 50, 3))
    noisy = np.clip(known[:2] + np.random.default_rng(1).normal(0, 10, known[:2].shape), 0, 255)
    others = [*images(4, 2, known.shape[1:]), np.full(known.shape[1:], 128)]
    drawn = np.uint8([*noisy, known[2, :, ::-1], *others])
    assert metrics.nearest_images(drawn, [known]).copied == 3 / 8
