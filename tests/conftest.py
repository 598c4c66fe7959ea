import contextlib
import io
import json
import os
from pathlib import Path

import keras
import pytest
from hypothesis import settings

from trainers import cli

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A hook and not a fixture, so that fixtures of a wider scope get seeded weights too."""
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "ZOO_TEST_DATA" not in os.environ:
        pytest.skip("ZOO_TEST_DATA names no folder of real data")
    return Path(os.environ["ZOO_TEST_DATA"])


@pytest.fixture(scope="session")
def command():
    """Runs `zoo`, and returns its JSON lines."""

    def run(*arguments):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            cli.main([str(argument) for argument in arguments])
        return [json.loads(line) for line in printed.getvalue().splitlines()]

    return run
