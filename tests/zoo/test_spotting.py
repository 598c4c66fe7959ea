"""Timed words in recordings and streams."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.zoo import tones
from tests.zoo.data import media
from zoo.kinds.audio.recordings import read_power
from zoo.recognition.detector import NO_SCORE, Peaks
from zoo.recognition.false_alarms import operating_point, threshold_for

# One at the very start, three in quick succession, one that is no command, and one at the very end.
WORDS = [("low", 0.0), ("high", 1.2), ("high", 1.75), ("low", 2.3), ("other", 3.3), ("high", 4.65)]
COMMANDS = [word for word in WORDS if word[0] != "other"]
SOUND = tones.recording(WORDS, 5, hiss=1e-3)


def assert_found(events, words=COMMANDS):
    assert [event.label for event in events] == [label for label, _ in words]
    times = [(start, start + tones.SECONDS) for _, start in words]
    np.testing.assert_allclose([event[:2] for event in events], times, atol=0.04)


@pytest.mark.parametrize("pause_frames", [0, 25])
def test_events_fit_their_words_and_come_within_half_a_second(pause_frames):
    spotter, events = zoo.Spotter(tones.model(pause_frames)), []
    for number, chunk in enumerate(np.pad(SOUND, (0, 9600)).reshape(-1, 1280)):
        for event in spotter.feed(chunk):
            assert 0.08 * (number + 1) <= COMMANDS[len(events)][1] + tones.SECONDS + 0.5
            events.append(event)
    assert_found(events)
    assert spotter.finish() == []


@pytest.mark.parametrize(
    "sound",
    [
        tones.recording(WORDS, 5),
        1e-9 * SOUND,
        np.clip(4 * SOUND, -1, 1),
        SOUND + 0.5,
        np.stack([SOUND, -SOUND], axis=1),
        np.round(128 + 127 * SOUND).astype(np.uint8),
        np.round(2**15 * SOUND).astype(int).tolist(),
    ],
    ids=[
        "in digital silence",
        "very quiet",
        "clipped",
        "off centre",
        "opposite channels",
        "8 bits",
        "a list",
    ],
)
def test_the_form_of_the_sound_does_not_matter(sound):
    assert_found(zoo.spot(tones.model(), sound))


@pytest.mark.parametrize("samples", [0, 1, 40_000])
def test_digital_silence_has_no_event_at_any_threshold(samples):
    assert zoo.spot(tones.model(), np.zeros(samples), threshold=-1e6) == []


@pytest.mark.parametrize(("name", "rate"), [("a.flac", 8000), ("a.mp3", 44_100), ("a.wav", 22_050)])
def test_times_hold_in_a_long_file_of_any_rate(tmp_path, name, rate):
    """At 22,050 Hz a hop is not 16 ms, and by this file's end that would add up to 0.08 s."""
    seconds = 150 if rate == 22_050 else 10
    words = [("low", 1.0), ("high", seconds - 1.0)]
    path = media.save_audio(tmp_path / name, tones.recording(words, seconds, rate, 1e-3), rate)
    assert_found(zoo.spot(tones.model(), path), words)


@pytest.fixture(scope="module")
def bank():
    return zoo.load("pbn_keywords", compile=False)


@given(st.lists(st.integers(0, 80_000), max_size=12), st.booleans())
def test_the_cuts_change_nothing_to_the_last_bit(bank, cuts, as_bytes):
    """With convolutions and wide products, whose rounding depends on the size of the batch."""
    stored, spotter = tones.pcm(SOUND[:40_000]), zoo.Spotter(bank, threshold=-3)
    samples, edges = np.frombuffer(stored, "<i2"), [0, *sorted(cuts), len(stored)]
    pairs = itertools.pairwise(edges)
    chunks = [stored[a:b] if as_bytes else samples[a // 2 : b // 2] for a, b in pairs]
    whole = spotter.feed(samples / 2**15) + spotter.finish()
    assert whole and [event for chunk in chunks for event in spotter.feed(chunk)] + spotter.finish() == whole


def test_a_spotter_keeps_no_more_of_a_long_stream_than_of_a_short_one():
    spotter, sizes = zoo.Spotter(tones.model()), []
    for _ in range(12):
        spotter.feed(SOUND[:76_800])
        sizes.append(len(pickle.dumps([spotter._finder.framer, spotter._finder._state])))
    assert max(sizes) <= sizes[0] + 8


def test_real_words_are_found_once_each(bank, real_data):
    clips = [
        (label, bank.preprocessor.decode(str(path)).values[:, 0])
        for label in bank.classes
        for path in sorted((real_data / "speech_commands" / label).iterdir())[:5]
    ]
    sound = np.concatenate([np.pad(samples, (0, 24_000 - len(samples))) for _, samples in clips])
    found = [(int((event.start + event.end) / 2 // 1.5), event.label) for event in zoo.spot(bank, sound)]
    assert len(set(found)) == len(found) >= 24
    assert all(clips[place][0] == label for place, label in found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recording": [0.0, np.nan]}, "NaN"),
        ({"recording": np.zeros((2, 16_000))}, r"\[samples, channels\]"),
        ({"recording": "missing.wav"}, "missing.wav can't be opened"),
        ({"threshold": np.nan}, "`threshold`"),
        ({"rate": 16}, "16 Hz"),
        ({"model": "pbn_no_go"}, "`model`"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.spot(**{"model": tones.model(), "recording": SOUND} | arguments)


def test_a_threshold_lets_as_many_events_through_as_it_says(tmp_path):
    path = media.save_audio(tmp_path / "hiss.wav", tones.recording([], 120, hiss=0.1))
    point = threshold_for(tones.model(), [read_power(path)], per_hour=40 * 30)
    assert point.hours == pytest.approx(1 / 30, rel=1e-3) and not point.extrapolated
    assert len(zoo.spot(tones.model(), path, point.threshold)) == point.false_alarms == 40


@pytest.mark.parametrize("peaks", [12, 100, 3000])
@pytest.mark.parametrize("allowed", [0.05, 1.5])
def test_a_short_background_keeps_the_promised_rate_on_average(peaks, allowed):
    """Scores are exponential, so as long a background has peaks · exp(−threshold) events."""
    rates = []
    for scores in np.random.default_rng(0).exponential(size=(600, peaks)):
        point = operating_point(Peaks(scores, np.full(peaks, NO_SCORE), *[scores] * 3), 1, allowed)
        assert point.false_alarms <= allowed and point.extrapolated == (allowed < 1)
        rates.append(peaks * np.exp(-point.threshold))
    assert 0.6 * allowed < np.mean(rates) < 1.15 * allowed
