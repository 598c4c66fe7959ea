import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from tests.export import saved_files
from tests.export.shelf import shared_shelf


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return shared_shelf(tmp_path_factory)


@pytest.fixture(scope="session")
def run_in_cpp():
    """(version folder, signature, batch or batches) -> outputs. ZOO_TEST_RUNTIME names another runtime."""
    libraries = Path(os.environ.get("ZOO_TEST_RUNTIME") or Path(tf.__file__).parent)
    if not (libraries / "libtensorflow_cc.so.2").exists():
        pytest.skip(f"{libraries} has no C++ library for Linux")
    command = [sys.executable, "-I", Path(__file__).with_name("runtime.py"), libraries]

    def run(folder, signature, batch):
        definition = saved_files.signatures(folder)[signature]
        batches = batch if isinstance(batch, dict) else dict.fromkeys(definition.inputs, batch)
        feeds, keys = {definition.inputs[k].name: x for k, x in batches.items()}, list(definition.outputs)
        pickle.dump((str(folder), feeds, [definition.outputs[k].name for k in keys]), process.stdin)
        process.stdin.flush()
        reply = pickle.load(process.stdout)
        if isinstance(reply, Exception):
            raise reply
        return dict(zip(keys, reply, strict=True))

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        run.pid = process.pid
        yield run


@pytest.fixture(scope="session")
def serve(shelf, run_in_cpp):
    return lambda name, signature, batch: run_in_cpp(shelf.exported(name), signature, batch)
