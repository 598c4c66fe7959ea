import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, spatial

from zoo.core.errors import InputError
from zoo.metrics import Moments, distances, frechet_distance, precision_recall


def cloud(seed, count, width=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, width)) @ (np.eye(width) + rng.normal(0, 0.3, (width, width)))


def fid(a, b):
    return frechet_distance(Moments().update(a), Moments().update(b))


@given(st.integers(1, 40), st.sampled_from([0, 1e7]))
def test_moments_depend_on_neither_batching_nor_offset(batches, offset):
    rows, moments = cloud(0, 40), Moments()
    for batch in np.array_split(rows + offset, batches):
        moments.update(batch)
    assert moments.count == 40
    np.testing.assert_allclose(moments.mean - offset, rows.mean(axis=0), atol=1e-7)
    np.testing.assert_allclose(moments.covariance, np.cov(rows.T), atol=1e-7)


def test_frechet_distance_agrees_with_a_general_matrix_root():
    a, b = cloud(0, 200), cloud(1, 300) + 1
    first, second = np.cov(a.T), np.cov(b.T)
    spread = np.trace(first + second - 2 * linalg.sqrtm(first @ second))
    assert fid(a, b) == pytest.approx(np.sum((a.mean(axis=0) - b.mean(axis=0)) ** 2) + spread)


@given(st.integers(2, 10), st.floats(0, 3))
def test_frechet_distance_of_a_scaled_copy_with_fewer_samples_than_features(count, scale):
    rows = cloud(0, count, width=64)
    exact = (1 - scale) ** 2 * (np.sum(rows.mean(axis=0) ** 2) + np.cov(rows.T).trace())
    assert fid(rows, scale * rows) == pytest.approx(exact, abs=1e-4)
    assert fid(scale * rows, rows) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("block", [1, 500, 10**6])
@pytest.mark.parametrize("k", [1, 3])
def test_precision_and_recall_agree_with_brute_force(monkeypatch, block, k):
    def share_on_manifold(samples, members):
        radii = spatial.KDTree(members).query(members, k + 1)[0][:, -1]
        return (spatial.distance.cdist(samples, members) <= radii).any(axis=1).mean()

    monkeypatch.setattr(distances, "DISTANCES_PER_BLOCK", block)
    real, generated = np.float32(cloud(0, 70) + 1e4), np.float32(cloud(1, 90) + 1e4)
    expected = share_on_manifold(generated, real), share_on_manifold(real, generated)
    assert precision_recall(real, generated, k) == expected


def test_a_dropped_mode_costs_recall_and_not_precision():
    kept = cloud(0, 50)
    assert precision_recall(np.vstack([kept, kept + 100]), kept) == (1, 0.5)


@pytest.mark.parametrize("measure", [fid, precision_recall])
@pytest.mark.parametrize("bad", [cloud(0, 1), cloud(0, 9, width=5), cloud(0, 9) * np.nan])
def test_too_few_mismatched_or_broken_features_are_refused(measure, bad):
    with pytest.raises(InputError):
        measure(cloud(0, 9), bad)
