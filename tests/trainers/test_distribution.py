"""Two devices, and two worker processes, against one device."""

import json
import signal
from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from tests.trainers import jobs, processes
from tests.trainers.processes import command
from trainers import devices
from trainers.stepper import BatchOrder, Stepper
from zoo.core import replicas
from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.model import Model

EVERY_2, MIRRORED, WORKERS = "--checkpoint_every=2", "--strategy=mirrored", "--strategy=multi_worker"


def assert_succeeded(*results):
    assert all(code == 0 for code, _ in results), "\n".join(output for _, output in results)


@pytest.mark.slow_cases("d2gan_images", "pbn_speech", "unrolled", "pbn_images", "gan")
@pytest.mark.parametrize("name", jobs.JOBS)
def test_replicas_make_the_update_and_log_of_one_device(name, tmp_path):
    one, two, chief, other = (tmp_path / folder for folder in ("one", "two", "chief", "other"))
    assert_succeeded(processes.run(command(name, one, EVERY_2)))
    code, output = processes.run(command(name, two, EVERY_2, MIRRORED), devices=2)
    assert code == 0 and "on 2 device(s)" in output, output
    jobs.assert_same_within_rounding(two, one)

    if name in jobs.TRAINERS:
        results = processes.run_workers(*([command(name, own, EVERY_2, WORKERS)] for own in (chief, other)))
        assert_succeeded(*results)
        jobs.assert_same_within_rounding(chief, one)
        assert not other.exists()
        assert ['{"model"' in output for _, output in results] == [True, False]


@pytest.mark.slow
def test_a_job_that_loses_a_worker_resumes_on_any_number_of_devices(tmp_path):
    def train(*arguments, folder=tmp_path / "broken"):
        return command("pbn_vectors", folder, EVERY_2, *arguments, pretrain_steps=3, steps=7)

    def last_saved():
        return jobs.step_of(jobs.checkpoints(tmp_path / "broken")[-1])

    on_workers = train(WORKERS)
    chief, killed = processes.run_workers(
        [on_workers], [processes.signal_after_step(4, signal.SIGKILL), on_workers]
    )
    assert (chief[0], killed[0], last_saved()) == (1, -signal.SIGKILL, 2), chief[1]
    assert "Another worker has stopped" in chief[1] and "Traceback" not in chief[1]

    results = processes.run_workers(
        [on_workers], [processes.signal_after_step(6, signal.SIGTERM), on_workers]
    )
    assert [code for code, _ in results] == [143, 143] and last_saved() == 6, results
    assert "from step 2" in results[0][1]

    processes.run(processes.signal_after_step(10, signal.SIGKILL), train(MIRRORED), devices=4)
    assert last_saved() == 8
    assert_succeeded(processes.run(train(), train(folder=tmp_path / "unbroken")))
    jobs.assert_same_within_rounding(tmp_path / "broken", tmp_path / "unbroken")


def test_workers_with_different_settings_are_refused(tmp_path):
    for code, output in processes.run_workers(*([command("gan", tmp_path, WORKERS, seed=s)] for s in (0, 1))):
        assert code == 1 and "The workers have different settings" in output, output


class Witness(Model):
    """Logs the example and the noise of each row of the global batch."""

    def train_step(self, data):
        (x,) = data
        seen = tf.concat([replicas.gather(x), replicas.gather(self.step_keys(x).normal())], 0)
        self.step.assign_add(1)
        return {str(index): seen[index] for index in range(8)}


def witness(strategy_name, report):
    strategy = devices.Workers(strategy_name).strategy
    with strategy.scope():
        model = Witness()
    logs = Stepper(model, strategy, Examples.of(np.arange(12, dtype=np.float32)), 4, 3).run(0, 3)
    report.write_text(json.dumps([values.tolist() for values in logs.values()]))


def test_no_two_replicas_or_steps_draw_the_same_data_or_noise(tmp_path):
    reports = [tmp_path / name for name in ("devices", "chief", "other")]
    assert_succeeded(processes.run(partial(witness, "mirrored", reports[0]), devices=2))
    assert_succeeded(*processes.run_workers(*([partial(witness, "multi_worker", r)] for r in reports[1:])))
    for report in reports:
        data, noise = np.reshape(json.loads(report.read_text()), (2, 12))
        assert sorted(data) == list(range(12))
        assert len(set(noise)) == 12


def fit_alone_and_mirrored(name, folder):
    job = jobs.job(name, steps=2)
    train = job.dataset.train.subset(slice(32))
    for label, strategy in ("one", "auto"), ("two", "mirrored"):
        with devices.Workers(strategy).strategy.scope():
            model = job.model.training_copy()
        model.fit(train.take(range(32)), train.labels, batch_size=8, shuffle=False, verbose=0)
        np.savez(folder / label, *model.get_weights())


@pytest.mark.slow_cases("d2gan_points")
@pytest.mark.parametrize("name", ["d2gan_points", "pbn_vectors", "classifier"])
def test_plain_fit_under_mirrored_strategy_matches_one_device(name, tmp_path):
    assert_succeeded(processes.run(partial(fit_alone_and_mirrored, name, tmp_path), devices=2))
    one, two = np.load(tmp_path / "one.npz"), np.load(tmp_path / "two.npz")
    assert two["arr_0"] == 4
    for key in one:
        np.testing.assert_allclose(two[key], one[key], rtol=1e-3, atol=1e-5)


def test_a_batch_that_the_devices_cannot_share_is_refused(tmp_path):
    code, output = processes.run(command("gan", tmp_path, MIRRORED), devices=3)
    assert code == 1 and "--batch_size=8 must be a multiple of the 3 devices" in output


@pytest.mark.parametrize("config", ["", "{}", '{"cluster": {"worker": []}, "task": {"type": "worker"}}'])
def test_multi_worker_asks_for_tf_config(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(InputError, match="needs TF_CONFIG"):
        devices.Workers("multi_worker")


@pytest.mark.parametrize("batch_size", [3, 25])
def test_balancing_gives_each_class_the_same_share_and_takes_all_of_a_rare_one(batch_size):
    labels = np.repeat([0, 1, 2], [3, 97, 200])
    taken = BatchOrder(300, batch_size, 1, labels).indices(0, 300 // batch_size).ravel()
    assert np.bincount(labels[taken]).tolist() == [100] * 3
    assert set(range(100)) <= set(taken)


@pytest.mark.parametrize("batch_size", [3, 25])
def test_each_epoch_takes_every_example_once_wherever_it_is_entered(batch_size):
    whole = BatchOrder(10, batch_size, seed=1).indices(0, 10)
    epochs = whole.reshape(-1, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) == len(epochs)
    np.testing.assert_array_equal(BatchOrder(10, batch_size, seed=1).indices(7, 2), whole[7:9])
