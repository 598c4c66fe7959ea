import pytest
import tensorflow as tf

from zoo.core.lone_rows import paired


@pytest.mark.parametrize(("rows", "seen"), [(0, 0), (1, 2), (3, 3)])
@pytest.mark.parametrize("any_count", [False, True])
def test_a_network_never_sees_one_row_and_each_row_gets_its_answer(rows, seen, any_count):
    def network(inputs):
        return inputs[0] - inputs[1] + 100 * tf.size(inputs[0])

    specs = [tf.TensorSpec([None if any_count else rows], tf.int32)] * 2
    function = tf.function(lambda x, y: paired(network, [x, y]), input_signature=specs, autograph=False)
    found = function(3 * tf.range(rows), tf.range(rows))
    assert found.numpy().tolist() == [2 * row + 100 * seen for row in range(rows)]
