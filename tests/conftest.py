import contextlib
import gc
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
# Tracing makes millions of objects that live long, and the collector would search them again and again.
gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share what is slow to build go to one worker: those of a file, or of the shelf."""
    for item in items:
        uses_shelf = "shelf" in item.fixturenames or item.path.name == "test_saving.py"
        item.add_marker(pytest.mark.xdist_group("shelf" if uses_shelf else item.path.stem))
        if _is_slow_case(item):
            item.add_marker(pytest.mark.slow)


def _is_slow_case(item):
    names = {name for marker in item.iter_markers("slow_cases") for name in marker.args}
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(getattr(value, "__name__", str(value)) in names for value in values)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown():
    gc.collect()
    gc.freeze()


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
