"""zoo spot, zoo evaluate on recordings, and zoo calibrate."""

import contextlib
import io
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.export import shelf
from tests.zoo import tones
from tests.zoo.data import media
from trainers import cli
from zoo.core import pictures
from zoo.data.recordings import Recording, Word, read_timed_manifest
from zoo.kinds.audio.noise import Noise
from zoo.recognition.recalibration import keeping

WORDS = [("low", 1.0), ("high", 3.0), ("high", 5.0), ("high", 5.6), ("low", 8.0), ("other", 10.0)]
SOUND = tones.recording(WORDS, 12, hiss=1e-3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ten clips a word, each in more hiss than the last, and three false alarms in 36 s of talk."""
    folder = tmp_path_factory.mktemp("spotting")
    tones.model().save(folder / "tones.keras")
    (folder / "traced").touch()
    media.save_audio(folder / "long.wav", SOUND)
    for label in tones.HERTZ:
        for number, hiss in enumerate(np.geomspace(1e-3, 0.02, 10)):
            media.save_audio(
                folder / f"clips/{label}/{number}.wav", tones.recording([(label, 0.2)], 0.8, hiss=hiss)
            )
    media.save_audio(
        folder / "talk/a.flac", tones.recording([("low", 5), ("low", 9), ("high", 30)], 36, hiss=0.01)
    )
    media.save_audio(folder / "talk/low/own_word.wav", tones.whistle("low"))
    media.save_audio(folder / "noise/hiss.wav", np.pad(tones.recording([], 1, 8000, hiss=0.1), 8000), 8000)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    """Under the name "traced", commands get the one model whose graphs all tests share."""
    load = zoo.load
    monkeypatch.setattr(
        zoo, "load", lambda name, **how: tones.model() if name == "traced" else load(name, **how)
    )
    monkeypatch.chdir(folder)


def refusal(command, capsys, *arguments):
    with pytest.raises(SystemExit):
        command(*arguments)
    return capsys.readouterr().err


def test_live_events_are_flushed_while_the_stream_is_open_and_equal_the_files(command, monkeypatch):
    sound, flushed = io.BytesIO(tones.pcm(SOUND)), []

    class Output(io.StringIO):
        def flush(self):
            flushed.append(sound.tell() / 32_000)

    pipe = SimpleNamespace(read=sound.read, read1=lambda _: sound.read(2561))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe, isatty=lambda: False))
    with contextlib.redirect_stdout(Output()) as printed:
        cli.main(["spot", "--model=traced", "-"])
    media.save_audio(path := Path("same.wav"), np.frombuffer(sound.getvalue(), "<i2"))
    lines = command("spot", "--model=traced", path)
    assert [list(line) for line in lines] == [["file", "start", "end", "label", "score"]] * 5
    assert [json.loads(line) for line in printed.getvalue().splitlines()] == [
        line | {"file": "-"} for line in lines
    ]
    assert all(
        0 < at - start - tones.SECONDS < 0.5 for at, (_, start) in zip(flushed, WORDS[:5], strict=False)
    )


def test_a_bad_file_stops_no_other_and_the_threshold_can_be_overridden(command, capsys):
    with pytest.raises(SystemExit):
        cli.main(["spot", "--model=traced", "tones.keras", "long.wav"])
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 5
    assert "tones.keras is damaged" in printed.err and "zoo calibrate" in printed.err
    assert command("spot", "--model=traced", "--threshold=50", "long.wav") == []


def test_clips_and_negatives_give_misses_against_false_alarms(command, folder):
    flags = "--model=traced", "--data=clips", "--negatives=talk"
    (figures,) = command("evaluate", *flags, "--picture=curve.png")
    expected = {"commands": 20, "recall": 1, "wrong": 0, "repeated": 0, "other_words": 10, "false_alarms": 3}
    assert expected.items() <= figures.items() and figures["false_alarms_per_hour"] == pytest.approx(300)
    assert figures["false_alarms_per_hour_interval"] == pytest.approx([61.87, 876.7], rel=1e-3)
    assert pictures.is_ours(folder / "curve.png")
    strictest = figures["curve"][0]
    (strict,) = command("evaluate", *flags, f"--threshold={strictest['threshold']}")
    assert strict["false_alarms"] == 0 < strictest["miss_rate"] == pytest.approx(1 - strict["recall"])
    assert command("evaluate", *flags[:2], "--noise=noise", "--snr=-20")[0]["recall"] < 0.5


def test_a_manifest_of_times_tells_missed_wrong_repeated_and_false(command, folder):
    rows = ["low,1,1.35", "low,3,3.35", "high,5,6", "other,10,10.35", "high,11,11.3"]
    (folder / "times.csv").write_text("file,label,start,end\n" + "".join(f"long.wav,{row}\n" for row in rows))
    (figures,) = command("evaluate", "--model=traced", "--data=times.csv")
    assert {
        "commands": 4,
        "missed": 2,
        "wrong": 1,
        "repeated": 1,
        "false_alarms": 1,
    }.items() <= figures.items()
    assert figures["hours"] == pytest.approx(10 / 3600)


@given(st.integers(0, 10**7), st.sampled_from(["{s}", "{comma}", "{m}:{rest}", "0:{m}:{rest}", "{s} s"]))
def test_times_are_read_as_people_write_them(folder, milliseconds, form):
    seconds = milliseconds / 1000
    text = form.format(
        s=seconds, comma=str(seconds).replace(".", ","), m=int(seconds // 60), rest=f"{seconds % 60:06.3f}"
    )
    (folder / "forms.csv").write_text(f"File;Label;Start;End\nb.wav;;;\nsub\\a.wav;Low;{text};99999\n")
    assert read_timed_manifest(str(folder / "forms.csv"), ["low"]) == [
        Recording(str(folder / "b.wav"), []),
        Recording(str(folder / "sub/a.wav"), [Word("low", pytest.approx(seconds), 99999)]),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("low,2,1", "Line 2 .* not after"),
        ("low,,1", "Line 2 .* time ''"),
        (",1,2", "no label"),
        ("low,1000,1350", "in seconds"),
    ],
)
def test_a_bad_time_is_named(command, capsys, folder, row, message):
    (folder / "bad.csv").write_text(f"file,label,start,end\nlong.wav,{row}\n")
    assert re.search(message, refusal(command, capsys, "evaluate", "--model=traced", "--data=bad.csv"))


@pytest.mark.parametrize("snr", [-5, 20])
def test_noise_is_mixed_in_at_the_stated_ratio_and_without_its_silence(snr):
    mixed = np.concatenate(
        [values[:, 0] for values, _ in Noise(["noise/hiss.wav"], snr).under("long.wav", 1)]
    )
    added = mixed - np.pad(SOUND, 16_000)
    assert 10 * np.log10(np.mean(SOUND**2) / np.mean(added**2)) == pytest.approx(snr, abs=0.02)
    assert added.reshape(-1, 1600).std(axis=1).min() > 0.5 * added.std()


def test_calibrating_sets_what_spot_does_and_leaves_the_source_alone(command, capsys, folder):
    flags, before = ("--model=tones.keras", "--data=clips"), (folder / "tones.keras").read_bytes()
    command("calibrate", *flags, "--keep=0.7", "--model_dir=kept")
    assert len(command("spot", "--model=kept", "clips/low", "clips/high")) == 15
    assert "no threshold" not in capsys.readouterr().err
    (rare,) = command(
        "calibrate", *flags, "--negatives=talk", "--false_alarms_per_hour=1", "--model_dir=rare"
    )
    assert rare["extrapolated"] and command("spot", "--model=rare", "talk/a.flac") == []
    assert "Choose a new folder" in refusal(
        command, capsys, "calibrate", "--model=kept", flags[1], "--model_dir=kept"
    )
    assert "other settings" in refusal(command, capsys, "calibrate", *flags, "--keep=0.8", "--model_dir=kept")
    assert (folder / "tones.keras").read_bytes() == before
    # Clips that set a threshold can't test it, but those that only showed its recall can.
    kept, rare = (command("evaluate", f"--model={m}", flags[1], "--threshold=2")[0] for m in ("kept", "rare"))
    assert (kept["left_out_as_seen"], rare["left_out_as_seen"], rare["speakers"]) == (20, 0, "unknown")


def test_calibrating_a_pbn_on_shifted_rows_keeps_the_share_and_still_rejects(command, folder):
    model = shelf.build(shelf.VECTOR_PBN)
    model.save(folder / "rows.keras")
    own, new = (2.5 * shelf.inputs_for(model, 400, seed) for seed in (1, 2))
    np.savez(folder / "rows.npz", x=own, y=["no", "go"] * 200)
    command("calibrate", "--model=rows.keras", "--data=rows.npz", "--keep=0.8", "--model_dir=rows")
    before, after = model.answer(new), (calibrated := zoo.load("rows")).answer(new)
    assert np.mean(before["in_set"]) < 0.5 and np.mean(after["in_set"]) == pytest.approx(0.8, abs=0.07)
    np.testing.assert_array_equal(before["probabilities"], after["probabilities"])
    assert not np.any(calibrated.answer(100 * new)["in_set"])


@pytest.mark.parametrize("count", [5, 10, 80])
@pytest.mark.parametrize("share", [0.9, 0.99])
def test_few_examples_keep_at_least_the_promised_share_on_average(count, share):
    rng = np.random.default_rng(0)
    kept = [
        np.mean(rng.normal(size=200) >= keeping(scores, share)) for scores in rng.normal(size=(200, count))
    ]
    assert share - 0.02 < np.mean(kept) < share + 0.04


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep=95"], "--keep must"),
        (["--keep=0.9", "--false_alarms_per_hour=1"], "can't meet both"),
        (["--false_alarms_per_hour=1"], "needs --negatives"),
        (["--negatives=talk/low"], "only the model's own words"),
    ],
)
def test_a_refused_calibration_says_why_and_writes_nothing(command, capsys, folder, flags, message):
    assert message in refusal(
        command, capsys, "calibrate", "--model=tones.keras", "--data=clips", "--model_dir=no", *flags
    )
    assert not (folder / "no").exists()
