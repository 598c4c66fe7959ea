"""TF32 on a CPU: graphs that are traced inside `emulated` round the operands of every float32 product."""

import contextlib

import pytest
import tensorflow as tf
from tensorflow.python.framework.func_graph import FuncGraph


def is_product(op):
    return "MatMul" in op or op == "Einsum" or op.startswith(("Conv2D", "Conv3D", "DepthwiseConv"))


def rounded(x):
    """To ten bits of mantissa. Gradients pass through, to be rounded by their own products."""
    bits = tf.bitwise.bitwise_and(tf.bitcast(tf.stop_gradient(x), tf.int32) + 2**12, -(2**13))
    return x + tf.stop_gradient(tf.bitcast(bits, tf.float32) - x)


@contextlib.contextmanager
def emulated():
    """It ignores TensorFlow's switch, as a server would. Yields the names of the products that it rounds."""
    create, products = FuncGraph._create_op_internal, []

    def create_rounded(graph, op, inputs, *arguments, **options):
        if is_product(op) and inputs[-1].dtype == tf.float32:
            products.append(f"{graph.get_name_scope()}/{op}")
            inputs = [rounded(x) if x.dtype == tf.float32 else x for x in inputs]
        return create(graph, op, inputs, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FuncGraph, "_create_op_internal", create_rounded)
        yield products
