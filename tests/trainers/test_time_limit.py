"""`--max_minutes`, on a clock that only the steps move."""

import json

import pytest

from tests.trainers import jobs
from trainers import time_limit
from trainers.stepper import Stepper


class Clock:
    def __init__(self):
        self.now, self.seconds_a_step, self.slower_from = 0.0, 1.0, float("inf")

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    clock, run = Clock(), Stepper.run

    def timed(stepper, first, count):
        clock.now += count * clock.seconds_a_step * (3 if clock.now > clock.slower_from else 1)
        return run(stepper, first, count)

    monkeypatch.setattr(Stepper, "run", timed)
    monkeypatch.setattr(time_limit, "time", clock)
    monkeypatch.setattr(time_limit, "_seconds_to_evaluate", lambda job: 0.5)
    monkeypatch.setattr("trainers.clock.started", clock.monotonic)
    return clock


def settings(folder):
    return json.loads((folder / "config.json").read_text())["settings"]


def test_every_phase_shrinks_alike_and_the_run_ends_in_time(clock, tmp_path):
    jobs.train("pbn_vectors", tmp_path, "--max_minutes=2", pretrain_steps=3000, steps=1000)
    fitted = settings(tmp_path)
    assert 100 < clock.now <= 120
    assert fitted["pretrain_steps"] == pytest.approx(3 * fitted["steps"], abs=3)
    assert jobs.step_of(tmp_path / "model.keras") == fitted["pretrain_steps"] + fitted["steps"]


def test_a_schedule_that_fits_is_left_alone(clock, tmp_path):
    jobs.train("gan", tmp_path, "--max_minutes=2", steps=6)
    assert settings(tmp_path)["steps"] == 6


def test_a_run_on_a_machine_that_slows_down_stops_in_time_and_resumes_exactly(clock, tmp_path):
    clock.slower_from = 30
    jobs.train("gan", tmp_path / "limited", "--max_minutes=1", steps=1000)
    steps = settings(tmp_path / "limited")["steps"]
    assert clock.now < 67
    assert jobs.step_of(jobs.checkpoints(tmp_path / "limited")[-1]) < steps

    jobs.train("gan", tmp_path / "limited", "--max_minutes=1", steps=1000)
    jobs.train("gan", tmp_path / "whole", steps=steps)
    jobs.assert_same_weights(tmp_path / "limited", tmp_path / "whole")
