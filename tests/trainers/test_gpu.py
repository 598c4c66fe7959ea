"""That a step can be placed on a GPU, and that it trains there if there is one."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from tests.trainers import jobs, processes
from trainers import devices
from trainers.stepper import Stepper
from zoo.core.examples import Examples
from zoo.d2gan import D2GAN, presets
from zoo.keyed import Keys

needs_cuda_build = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="no GPU kernels are built in")


def step_graph(job, precision="float32", strategy_name="auto"):
    strategy = devices.Workers(strategy_name).strategy
    with strategy.scope():
        model = job.model.training_copy(precision)
    batch_size = 4 * strategy.num_replicas_in_sync
    return Stepper(model, strategy, job.dataset.train, batch_size, 2).graph().as_graph_def()


def bodies(graph):
    """The nodes of a graph, and of each function in it."""
    return [graph.node, *(function.node_def for function in graph.library.function)]


def assert_gpu_kernels(name, precision="float32", strategy_name="auto", expected_op="MatMul"):
    graph = step_graph(jobs.job(name), precision, strategy_name)
    distinct = {signature(node): node for body in bodies(graph) for node in body}
    assert expected_op in {node.op for node in distinct.values()}
    missing = [key for key, node in distinct.items() if not gpu_kernel(node)]
    assert not missing, missing
    assert not (on_the_host := draws_on_the_host(graph)), on_the_host


def gpu_kernel(node):
    def allows(constraint):
        given = node.attr[constraint.name]
        return {given.type, *given.list.type} - {0} <= {*constraint.allowed_values.list.type}

    fitting = [kernel for kernel in kernels_of(node.op) if all(map(allows, kernel.constraint))]
    return next((k for device in ("GPU", "DEFAULT") for k in fitting if k.device_type == device), None)


@cache
def kernels_of(op):
    return kernels.get_registered_kernels_for_op(op).kernel


def draws_on_the_host(graph):
    """The ops that take random numbers, or what was made of them, and leave their result in host memory."""
    found = set()
    for body in bodies(graph):
        consumers = defaultdict(list)
        for node in body:
            for name in node.input:
                consumers[name.split(":")[0]].append(node)
        # SplitMix64 is the only user of this op.
        waiting, seen = [node for node in body if node.op == "BitwiseXor"], set()
        while waiting:
            node = waiting.pop()
            if node.name in seen or node.op in ("Shape", "ShapeN", "Size", "Rank"):
                continue
            seen.add(node.name)
            waiting += consumers[node.name]
            outputs = {output.name for output in op_def_registry.get(node.op).output_arg}
            if outputs.intersection(gpu_kernel(node).host_memory_arg):
                found.add(signature(node))
    return found


def signature(node):
    codes = [code for _, value in sorted(node.attr.items()) for code in (value.type, *value.list.type)]
    types = [tf.as_dtype(code).name for code in codes if code]
    return f"{node.op}({', '.join(types)})"


@needs_cuda_build
@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "float32") for name in jobs.JOBS), *((name, "mixed_bfloat16") for name in jobs.CONVOLUTIONAL)],
)
def test_every_op_of_a_step_has_a_gpu_kernel_and_no_draw_leaves_the_device(name, precision):
    assert_gpu_kernels(name, precision)


@pytest.mark.slow
@needs_cuda_build
def test_so_has_every_op_that_joins_replicas():
    check = partial(assert_gpu_kernels, "pbn_speech", "float32", "mirrored", "CollectiveGatherV2")
    code, output = processes.run(check, devices=2)
    assert code == 0, output


@needs_cuda_build
def test_the_check_sees_a_missing_kernel_and_a_missing_dtype():
    with tf.Graph().as_default():
        ops = [tf.strings.lower("A"), tf.add("a", "b"), tf.add(1.0, 2.0)]
    assert [bool(gpu_kernel(result.op.node_def)) for result in ops] == [False, False, True]


@needs_cuda_build
@pytest.mark.parametrize(("dtype", "expected"), [("int32", {"Reshape(int32, int32)"}), ("int64", set())])
def test_the_check_sees_a_draw_that_goes_through_host_memory(dtype, expected):
    with tf.Graph().as_default() as graph:
        tf.reshape(tf.cast(Keys.for_rows(0, 2).uniform([4], 0, 9), dtype), [-1])
    assert draws_on_the_host(graph.as_graph_def()) == expected


def assert_few_all_reduces():
    """The networks of the cifar10 preset, made narrow."""
    narrow = replace(presets.find("cifar10").architecture, width=2)
    model = D2GAN.from_preset("cifar10", architecture=narrow)
    model.compile()
    images = Examples.of(np.zeros((8, *model.example_shape), np.uint8))
    job = SimpleNamespace(model=model, dataset=SimpleNamespace(train=images))
    nodes = [node for body in bodies(step_graph(job, strategy_name="mirrored")) for node in body]
    each = sum(node.op.startswith("CollectiveReduce") for node in nodes) / 2
    # Batch normalisation runs 18 times forwards and 15 backwards. Gradients take two, and the log one.
    assert 0 < each <= 36, each


def test_a_step_has_few_all_reduces():
    code, output = processes.run(assert_few_all_reduces, devices=2)
    assert code == 0, output


@pytest.mark.parametrize(("has_gpus", "expected"), [(True, "NCCL"), (False, "RING")])
def test_workers_with_gpus_use_nccl(monkeypatch, has_gpus, expected):
    monkeypatch.setattr(devices, "has_gpus", lambda: has_gpus)
    monkeypatch.setattr(devices, "_require_cluster", lambda: None)
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", SimpleNamespace)
    strategy = devices._make_strategy.__wrapped__("multi_worker")
    assert strategy.communication_options.implementation.name == expected


def test_a_command_takes_gpu_memory_on_demand(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    with devices.products_for("predict"):
        assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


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
