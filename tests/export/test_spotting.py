"""The signatures that find timed words, through the C++ loader, against the library's spotter."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import export
import zoo
from tests.export.saved_files import as_bytes
from tests.test_docs import ROOT, blocks
from tests.zoo import tones
from tests.zoo.data import media
from tests.zoo.kinds.specimens import batched_by_a_server

WORDS = [("low", 0.0), ("high", 0.9), ("low", 1.6), ("high", 2.65)]
SOUND = tones.recording(WORDS, 3.0, hiss=1e-3)
PCM = tones.pcm(SOUND)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return export.export_saved_model(tones.model(), tmp_path_factory.mktemp("manual") / "served/commands")


@pytest.fixture(scope="module")
def call(run_in_cpp, folder):
    return lambda signature, batch: run_in_cpp(folder, signature, batch)


def events(outputs, row=0):
    fields = (
        outputs[name][row, : outputs["count"][row]].tolist() for name in ("start", "end", "label", "score")
    )
    return [(start, end, label.decode(), score) for start, end, label, score in zip(*fields, strict=True)]


def stream(call, chunks, states, last):
    return call(
        "spot_stream",
        {"pcm_bytes": as_bytes(*chunks), "state_bytes": as_bytes(*states), "last": np.array(last)},
    )


def assert_same(found, expected):
    assert expected and found == [pytest.approx(tuple(event), abs=1e-3) for event in expected]


def test_each_recording_of_a_padded_batch_gets_its_own_events(call):
    long, spoilt = np.tile(SOUND, 7), np.where(np.arange(9000) == 5, np.nan, SOUND[:9000]).astype("float32")
    rows = [SOUND[:20_000], long, spoilt, np.zeros(100, "float32")]
    outputs = call("spot", batched_by_a_server([row[None] for row in rows]))
    assert outputs["converged"].tolist() == [True, True, False, True]
    assert outputs["count"][2:].tolist() == [0, 0]
    for row in (0, 1):
        assert_same(events(outputs, row), zoo.spot(tones.model(), rows[row]))
    assert outputs["highest_score"][1] >= outputs["score"][1].max()


@given(st.lists(st.integers(0, len(PCM)), max_size=12))
def test_a_stream_gives_the_same_events_however_it_is_cut(call, cuts):
    found, state, edges = [], b"", [0, *sorted(cuts), len(PCM)]
    for number, (start, end) in enumerate(itertools.pairwise(edges)):
        outputs = stream(call, [PCM[start:end]], [state], [number == len(cuts)])
        found, (state,) = found + events(outputs), outputs["state_bytes"]
        assert outputs["converged"].all() and len(state) < 10_000
    assert state == b"" and found == events(stream(call, [PCM], [b""], [True]))
    assert_same(found, zoo.spot(tones.model(), PCM))


def test_a_damaged_state_fails_its_own_row_alone(call):
    (state,) = stream(call, [PCM[:30_001]], [b""], [False])["state_bytes"]
    states = [b"x", state[:900], state * 2, b"\xff" * len(state), state]
    outputs = stream(call, [PCM[30_001:]] * 5, states, [False] * 4 + [True])
    assert outputs["converged"].tolist() == [False] * 4 + [True]
    assert not outputs["count"][:4].any() and not any(outputs["state_bytes"])
    assert_same(events(outputs, 4), zoo.spot(tones.model(), PCM)[1:])


def test_the_manuals_streaming_client_prints_the_words(folder, monkeypatch, capsys):
    monkeypatch.chdir(home := folder.parents[2])
    media.save_audio(home / "kitchen.wav", SOUND)
    (client,) = (code for code in blocks(ROOT / "docs/serving.md", ("python",)) if "spot_stream" in code)
    exec(client, {})
    assert capsys.readouterr().out.split() == [label for label, _ in WORDS]
