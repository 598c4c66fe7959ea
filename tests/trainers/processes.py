"""Real processes for tests. They fork from a server that has imported TensorFlow but never run it."""

import json
import multiprocessing
import os
import socket
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import tensorflow as tf
from threadpoolctl import threadpool_limits

from tests.trainers import jobs
from trainers import cli, d2gan_job
from trainers.stepper import Stepper

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["trainers.loop", "pytest"])
_PATIENCE_SECONDS = 120


def run(*actions, devices=1, patience=_PATIENCE_SECONDS):
    """Calls the actions in a new process with that many CPU devices. Returns (exit code, output).

    With `devices=None` it sees the machine's GPUs.
    """
    return _run_together([(actions, devices, {})], patience)[0]


def run_workers(*actions_of_each):
    """The same, in one process for each worker of a cluster on loopback."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in actions_of_each]
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in sockets]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(len(sockets))]
    return _run_together(
        [
            (actions, 1, {"TF_CONFIG": json.dumps(config), "no_grpc_proxy": "127.0.0.1"})
            for actions, config in zip(actions_of_each, configs, strict=True)
        ]
    )


def _run_together(plans, patience=_PATIENCE_SECONDS):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, str(index)) for index in range(len(plans))]
        children = [
            _CONTEXT.Process(target=_child, args=(output, *plan))
            for output, plan in zip(outputs, plans, strict=True)
        ]
        for child in children:
            child.start()
        try:
            for child in children:
                child.join(patience)
            return [(child.exitcode, out.read_text()) for child, out in zip(children, outputs, strict=True)]
        finally:
            for child in children:
                child.kill()


def _child(output, actions, devices, environment):
    os.environ.update(environment)
    with output.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # Idle BLAS threads spin, at the cost of the other processes.
    threadpool_limits(1)
    jobs.steady_adam()
    if devices:
        tf.config.set_visible_devices([], "GPU")
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
    try:
        for action in actions:
            action()
    finally:
        # A forked child ends far more abruptly than a program, which would cut off its last replies.
        time.sleep(1 if "TF_CONFIG" in environment else 0)


def command(name, folder, *arguments, **settings):
    """The action of `zoo train`, on one of the tiny jobs."""
    return partial(_train, name, settings, ["--preset=tiny", f"--model_dir={folder}", *arguments])


def _train(name, settings, arguments):
    d2gan_job.GANTrainer = lambda _, values: jobs.Tiny(name, values, **settings)
    cli.main(["train", "d2gan", *arguments])


def signal_after_step(step, *numbers):
    """The action that makes later training in its process send itself these signals."""
    return partial(_arm, step, numbers)


def _arm(step, numbers):
    usual = Stepper.run

    def run_then_signal(self, first_step, count):
        logs = usual(self, first_step, count)
        for number in numbers if first_step + count == step else ():
            os.kill(os.getpid(), number)
        return logs

    Stepper.run = run_then_signal
