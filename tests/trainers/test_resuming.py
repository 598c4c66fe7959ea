"""Whatever ends a run, the same command finishes it as if nothing had happened."""

import errno
import itertools
import os
import resource
import shutil
import signal
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from tests.trainers import jobs, processes
from zoo.core.errors import InputError

# The best model, at step 4, falls between checkpoints. A PBN's pretraining ends at step 2.
SETTINGS, FLAG = {"steps": 6, "eval_every": 2}, "--checkpoint_every=3"


def train(folder, name="gan", **settings):
    jobs.train(name, folder, FLAG, **SETTINGS | settings)


def command(folder, name="gan"):
    return processes.command(name, folder, FLAG, **SETTINGS)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    @cache
    def folder_of(name="gan"):
        folder = tmp_path_factory.mktemp(name)
        code, output = processes.run(command(folder, name))
        assert code == 0, output
        return folder

    return folder_of


def test_a_kill_at_any_write_loses_nothing(tmp_path, monkeypatch):
    """A copy of the folder at some moment is what a kill at that moment would leave."""
    whole, moments, usual = tmp_path / "whole", [], os.fsync

    def copy_the_folder(descriptor):
        moments.append(shutil.copytree(whole, tmp_path / str(len(moments))))
        usual(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_the_folder)
        train(whole)
    half_written = {path.name for moment in moments for path in moment.rglob(".partial-*/*")}
    assert {"config.json", "model.keras", "step_000000003.keras", "step_000000006.keras"} <= half_written
    for moment in moments:
        train(moment)
        jobs.assert_same_run(moment, whole)


def die_halfway_through(file_name, time):
    usual, times = Path.replace, itertools.count(1)

    def replace(source, target):
        if source.name == file_name and next(times) == time:
            os.truncate(source, source.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        return usual(source, target)

    Path.replace = replace


@pytest.mark.slow_cases("d2gan_images", "d2gan_points", "pbn_speech")
@pytest.mark.parametrize(
    ("name", "kill"),
    [
        ("d2gan_images", partial(die_halfway_through, "step_000000006.keras", 1)),
        ("d2gan_points", processes.signal_after_step(4, signal.SIGKILL)),
        ("classifier", partial(die_halfway_through, "model.keras", 2)),
        ("pbn_speech", processes.signal_after_step(6, signal.SIGKILL)),
    ],
)
def test_each_trainer_outlives_kill_9(name, kill, tmp_path, unbroken):
    assert processes.run(kill, command(tmp_path, name))[0] == -signal.SIGKILL
    code, output = processes.run(command(tmp_path, name))
    assert code == 0 and "from step 3" in output, output
    jobs.assert_same_run(tmp_path, unbroken(name))


def test_a_pbn_resumes_before_at_and_after_the_end_of_pretraining(tmp_path):
    def train_pbn(folder):
        jobs.train("pbn_vectors", folder, "--checkpoint_every=1", steps=2)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("trainers.run_folder._KEPT_CHECKPOINTS", 4)
        train_pbn(tmp_path / "whole")
    for step in 1, 2, 3:
        folder = shutil.copytree(tmp_path / "whole", tmp_path / str(step))
        for later in jobs.checkpoints(folder)[step:]:
            later.unlink()
        train_pbn(folder)
        jobs.assert_same_run(folder, tmp_path / "whole")


@pytest.mark.parametrize("numbers", [[signal.SIGINT], [signal.SIGTERM, signal.SIGTERM]])
def test_a_signal_saves_and_exits(numbers, tmp_path, unbroken):
    code, output = processes.run(processes.signal_after_step(4, *numbers), command(tmp_path))
    assert code == 128 + numbers[0] and "saved at step 4" in output, output
    assert jobs.step_of(jobs.checkpoints(tmp_path)[-1]) == 4
    assert processes.run(command(tmp_path))[0] == 0
    jobs.assert_same_run(tmp_path, unbroken())


def test_a_second_ctrl_c_does_not_wait_to_save(tmp_path):
    code, _ = processes.run(processes.signal_after_step(4, signal.SIGINT, signal.SIGINT), command(tmp_path))
    assert code == 130 and jobs.step_of(jobs.checkpoints(tmp_path)[-1]) == 3


def test_a_stop_between_lines_splits_one_mean_in_two(tmp_path):
    stopped, whole = tmp_path / "stopped", tmp_path / "whole"
    processes.run(processes.signal_after_step(2, signal.SIGTERM), processes.command("gan", stopped, steps=6))
    processes.run(*(processes.command("gan", folder, steps=6) for folder in (stopped, whole)))
    jobs.assert_same_weights(stopped, whole)
    assert [line["step"] for line in jobs.lines(stopped)] == [2, 6]
    mean = np.average([line["generator_loss"] for line in jobs.lines(stopped)], weights=[2, 4])
    assert mean == pytest.approx(jobs.lines(whole)[0]["generator_loss"])


def test_a_full_disk_gives_one_message_and_keeps_the_checkpoint(tmp_path, unbroken):
    processes.run(processes.signal_after_step(4, signal.SIGKILL), command(tmp_path))
    fill_the_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000))
    code, output = processes.run(fill_the_disk, command(tmp_path))
    assert code == 1 and output.splitlines()[-1].startswith("zoo: There is no room"), output
    assert "Traceback" not in output and not list(tmp_path.rglob(".partial-*"))
    assert "from step 3" in processes.run(command(tmp_path))[1]
    jobs.assert_same_run(tmp_path, unbroken())


def test_a_disk_that_fills_in_the_middle_of_a_line(tmp_path, monkeypatch):
    torn, whole = tmp_path / "torn", tmp_path / "whole"
    metrics = torn / "metrics.jsonl"

    def tear_the_last_line(_):
        if metrics.exists() and '"step": 6' in metrics.read_text():
            os.truncate(metrics, metrics.stat().st_size - 20)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no room to write"):
        patch.setattr(os, "fsync", tear_the_last_line)
        train(torn)
    train(torn)
    train(whole)
    jobs.assert_same_run(torn, whole)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit])
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(damage, tmp_path, unbroken):
    folder = shutil.copytree(unbroken(), tmp_path / "run")
    damage(jobs.checkpoints(folder)[-1])
    code, output = processes.run(command(folder))
    assert code == 0 and "6.keras is damaged" in output and "from step 3" in output, output
    jobs.assert_same_run(folder, unbroken())


def test_a_run_with_no_whole_checkpoint_is_not_started_over(tmp_path, unbroken):
    folder = shutil.copytree(unbroken(), tmp_path / "run")
    for checkpoint in jobs.checkpoints(folder):
        cut_short(checkpoint)
    before = jobs.files(folder)
    with pytest.raises(InputError, match=r"Every checkpoint .* is damaged"):
        train(folder)
    assert jobs.files(folder) == before


def test_a_best_model_from_after_the_checkpoint_still_has_to_be_beaten(tmp_path, unbroken):
    folder = shutil.copytree(unbroken(), tmp_path / "run")
    jobs.checkpoints(folder)[-1].unlink()
    train(folder, eval_every=5)
    assert [line["step"] for line in jobs.lines(folder)] == [2, 3, 5, 6]
    assert jobs.step_of(folder / "model.keras") == 4
