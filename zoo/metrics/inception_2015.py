"""The frozen `inception-2015-12-05` graph, which published Inception scores and FIDs use."""

import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from scipy.special import softmax

from zoo.core.errors import InputError

GRAPH_IN_ARCHIVE = "classify_image_graph_def.pb"


def inception_2015(path: Path) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from uint8 RGB images to `pool_3` features and the 1008 classes' probabilities.

    As in the Inception score's original code, the logits leave out their bias.
    """
    try:
        graph_def = tf.compat.v1.GraphDef.FromString(_graph_bytes(path))
        # The graph's batch-norm op is retired, and runs only in a graph of its own old version.
        with tf.Graph().as_default() as graph:
            # Pixels enter before the graph's own bilinear resize, in place of its one-image batch.
            pixels = tf.compat.v1.placeholder(tf.float32, [None, None, None, 3])
            pool, logits = tf.import_graph_def(
                graph_def, {"ExpandDims:0": pixels}, ["pool_3:0", "softmax/logits/MatMul"]
            )
    except (OSError, EOFError, KeyError, ValueError, DecodeError, tarfile.TarError) as error:
        raise InputError(
            f"{path} is not the 2015 Inception graph ({error}). "
            f"Give inception-2015-12-05.tgz, or the {GRAPH_IN_ARCHIVE} in it."
        ) from error
    session = tf.compat.v1.Session(graph=graph)
    kernel = session.run(logits.inputs[1])

    def network(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = session.run(pool, {pixels: images}).reshape(len(images), -1)
        return features, softmax(features @ kernel, axis=1)

    return network


def _graph_bytes(path: Path) -> bytes:
    if path.suffix == ".pb":
        return path.read_bytes()
    with tarfile.open(path, "r:gz") as archive:
        member = archive.extractfile(GRAPH_IN_ARCHIVE)
        return member.read() if member else b""
