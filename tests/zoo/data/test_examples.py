import numpy as np

from zoo.core.examples import Examples

X = np.arange(20, dtype=np.float32).reshape(10, 2)


def test_take_accepts_indices_of_any_shape():
    examples = Examples.of(X).subset(np.array([9, 4, 7]))
    assert (len(examples), examples.shape) == (3, (2,))
    np.testing.assert_array_equal(examples.take([[0, 2], [1, 1]]), X[[[9, 7], [4, 4]]])


def test_subsets_keep_labels_with_their_rows():
    examples = Examples.of(X, np.arange(10)[:, None]).subset(slice(4, None)).subset([5, 0])
    np.testing.assert_array_equal(examples.labels, np.int32([9, 4]), strict=True)
    np.testing.assert_array_equal(examples.take([0, 1]), X[[9, 4]])


def test_batches_cover_everything_once():
    batches = list(Examples.of(X).batches(4))
    assert [len(batch) for batch in batches] == [4, 4, 2]
    np.testing.assert_array_equal(np.concatenate(batches), X)
