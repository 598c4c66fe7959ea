"""A stand-in for the 2015 Inception graph."""

import tarfile

import numpy as np
import tensorflow as tf

KERNEL = np.random.default_rng(1).normal(size=(3, 1008)).astype(np.float32)


def write(folder):
    """A small graph with the 2015 graph's node names, batch of one and retired batch-norm op."""
    with tf.Graph().as_default() as graph:
        image = tf.cast(tf.io.decode_jpeg(b"", channels=3, name="DecodeJpeg"), tf.float32)
        x = tf.expand_dims(image, 0, name="ExpandDims")
        x = tf.compat.v1.image.resize_bilinear(x, (4, 4), name="ResizeBilinear")
        x = tf.multiply(x - 128, 1 / 128, name="Mul")
        x = tf.identity(x, name="conv/batchnorm")
        tf.zeros(3, name="zeros"), tf.ones(3, name="ones")
        x = tf.nn.avg_pool2d(x, 4, 1, "VALID", name="pool_3")
        x = tf.reshape(x, (1, 3), name="pool_3/_reshape")
        x = tf.matmul(x, tf.constant(KERNEL, name="softmax/weights"), name="softmax/logits/MatMul")
        tf.nn.bias_add(x, KERNEL[0], name="softmax/logits")
    graph_def = graph.as_graph_def()
    # Today's TensorFlow refuses to build that op, so it is written in afterwards.
    graph_def.ClearField("versions")
    (norm,) = (node for node in graph_def.node if node.name == "conv/batchnorm")
    norm.op = "BatchNormWithGlobalNormalization"
    norm.input.extend(["zeros", "ones", "zeros", "ones"])
    norm.attr["variance_epsilon"].f, norm.attr["scale_after_normalization"].b = 3.0, False

    file = folder / "classify_image_graph_def.pb"
    file.write_bytes(graph_def.SerializeToString())
    with tarfile.open(folder / "inception.tgz", "w:gz") as tar:
        tar.add(file, file.name)
    return folder / "inception.tgz"
