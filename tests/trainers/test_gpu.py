"""That a step can be placed on a GPU, and that it trains there if there is one."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from tests.trainers import jobs, processes
from trainers import devices
from trainers.stepper import Stepper

needs_cuda_build = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="no GPU kernels are built in")


def assert_gpu_kernels(name, precision="float32", strategy_name="auto", expected_op="MatMul"):
    job, strategy = jobs.job(name), devices.Workers(strategy_name).strategy
    with strategy.scope():
        model = job.model.training_copy(precision)
    batch_size = 4 * strategy.num_replicas_in_sync
    graph = Stepper(model, strategy, job.dataset.train, batch_size, 2).graph().as_graph_def()
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    distinct = {signature(node): node for node in nodes}
    assert expected_op in {node.op for node in nodes}
    missing = [key for key, node in distinct.items() if not has_gpu_kernel(node)]
    assert not missing, missing


def has_gpu_kernel(node):
    def allows(constraint):
        given = node.attr[constraint.name]
        return {given.type, *given.list.type} - {0} <= {*constraint.allowed_values.list.type}

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


def signature(node):
    codes = [code for _, value in sorted(node.attr.items()) for code in (value.type, *value.list.type)]
    types = [tf.as_dtype(code).name for code in codes if code]
    return f"{node.op}({', '.join(types)})"


@needs_cuda_build
@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "float32") for name in jobs.JOBS), *((name, "mixed_bfloat16") for name in jobs.CONVOLUTIONAL)],
)
def test_every_op_of_a_step_has_a_gpu_kernel(name, precision):
    assert_gpu_kernels(name, precision)


@needs_cuda_build
def test_so_has_every_op_that_joins_replicas():
    check = partial(assert_gpu_kernels, "pbn_speech", "float32", "mirrored", "CollectiveGatherV2")
    code, output = processes.run(check, devices=2)
    assert code == 0, output


@needs_cuda_build
def test_the_check_sees_a_missing_kernel_and_a_missing_dtype():
    with tf.Graph().as_default():
        ops = [tf.strings.lower("A"), tf.add("a", "b"), tf.add(1.0, 2.0)]
    assert [has_gpu_kernel(result.op.node_def) for result in ops] == [False, False, True]


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="TensorFlow sees no GPU")
@pytest.mark.parametrize("precision", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("name", jobs.TRAINERS)
def test_training_on_the_gpus_follows_the_cpu(name, precision, tmp_path):
    batch_size = 8 * len(tf.config.list_physical_devices("GPU"))
    for folder, cpus in ("cpu", 1), ("gpu", None):
        train = processes.command(name, tmp_path / folder, f"--precision={precision}", batch_size=batch_size)
        code, output = processes.run(train, devices=cpus)
        assert code == 0, output
    assert jobs.lines(tmp_path / "gpu")[-1] == pytest.approx(jobs.lines(tmp_path / "cpu")[-1], 0.05, 0.05)
    assert all(np.isfinite(values).all() for values in jobs.arrays(tmp_path / "gpu/model.keras").values())
