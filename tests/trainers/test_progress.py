from types import SimpleNamespace

from trainers import progress


def test_a_log_file_gets_a_line_every_half_minute_and_one_at_the_end(monkeypatch):
    lines, times = [], iter(range(0, 200, 20))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(times)))
    monkeypatch.setattr(progress.log, "info", lambda text, *values: lines.append(text % values))
    with progress.progress(50, 100, shown=True) as report:
        for step in range(60, 101, 10):
            report(step, {"loss": 1 / step})
    assert lines == [
        "Step 70 of 100, 01:00 left, loss=0.0143",
        "Step 90 of 100, 00:20 left, loss=0.0111",
        "Step 100 of 100, 00:00 left, loss=0.01",
    ]
