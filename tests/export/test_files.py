"""Files sent to a server get the answers that `zoo predict` gives, and a bad one fails alone."""

import io
import resource
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.export.saved_files import as_bytes
from tests.export.shelf import IMAGE_CLASSIFIER, IMAGE_PBN, SPEECH_CLASSIFIER, SPEECH_PBN
from tests.zoo.data.media import word
from tests.zoo.kinds import specimens
from tests.zoo.kinds.specimens import BAD_IMAGES, BAD_WAVS, JPEG, PLAIN, encoded, png, wav

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")

WAVS = {
    **specimens.SAME_SOUND,
    **dict(specimens.every_wav_encoding()),
    "44.1 kHz": wav(word(rate=44_100), 44_100),
}
IMAGES = specimens.SAME_PICTURE | specimens.SAME_GREY
SERVED = [
    pytest.param(SPEECH_PBN, "from_wav", WAVS, BAD_WAVS, id=SPEECH_PBN),
    pytest.param(SPEECH_CLASSIFIER, "from_wav", WAVS, BAD_WAVS, id=SPEECH_CLASSIFIER),
    pytest.param(IMAGE_PBN, "from_image", IMAGES, BAD_IMAGES, id=IMAGE_PBN),
    pytest.param(IMAGE_CLASSIFIER, "from_image", IMAGES, BAD_IMAGES, id=IMAGE_CLASSIFIER),
]


@pytest.mark.slow_cases("classifier-speech-tuned")
@pytest.mark.parametrize(("name", "signature", "good", "bad"), SERVED)
def test_among_bad_files_good_ones_get_zoo_predicts_answers(
    shelf, serve, command, tmp_path, name, signature, good, bad
):
    paths = [tmp_path / str(row) for row in range(len(good))]
    for path, content in zip(paths, good.values(), strict=True):
        path.write_bytes(content)
    lines = command("predict", f"--model={shelf.saved(name)}", *paths)
    served = serve(name, signature, as_bytes(*bad.values(), *good.values()))
    assert served["converged"].tolist() == [False] * len(bad) + [True] * len(good)
    assert all(output.dtype == object or np.isfinite(output).all() for output in served.values())
    assert not np.any(served.get("in_set", [])[: len(bad)])
    for row, (file, line) in enumerate(zip(good, lines, strict=True), len(bad)):
        assert served["label"][row].decode() == line["label"], file
        assert served["probabilities"][row] == pytest.approx([*line["probabilities"].values()], abs=1e-4), (
            file
        )
        for key in line.keys() - {"file", "label", "probabilities"}:
            assert served[key][row].item() == pytest.approx(line[key], rel=1e-4, abs=1e-2), file


def test_from_waveform_equals_from_wav(serve):
    samples, _ = soundfile.read(io.BytesIO(PLAIN), dtype="float32")
    expected = serve(SPEECH_PBN, "from_wav", as_bytes(PLAIN))["log_likelihood"]
    assert serve(SPEECH_PBN, "from_waveform", samples[None])["log_likelihood"] == pytest.approx(expected)


def test_what_is_past_a_limit_is_refused_under_a_memory_cap(serve, run_in_cpp):
    small = encoded(specimens.RGB)
    text = specimens.png_chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(7_000_000)))
    size = JPEG.index(b"\xff\xc0") + 5
    images = [png(8000, 8000, 8, 0, [bytes(8000)] * 8000), JPEG[:size] + b"\xf0\0\xf0\0" + JPEG[size + 4 :]]
    requests = [
        (IMAGE_CLASSIFIER, "from_image", as_bytes(*images, small[:33] + 100 * text + small[33:])),
        (SPEECH_CLASSIFIER, "from_wav", as_bytes(wav(np.zeros(600 * 16_000, np.int16)), PLAIN)),
    ]
    for name, signature, batch in requests:
        serve(name, signature, batch[-1:])
    status = Path(f"/proc/{run_in_cpp.pid}/status").read_text()
    in_use = 1024 * int(status.split("VmData:")[1].split()[0])
    soft, hard = resource.prlimit(run_in_cpp.pid, resource.RLIMIT_DATA)
    resource.prlimit(run_in_cpp.pid, resource.RLIMIT_DATA, (in_use + 200_000_000, hard))
    try:
        for name, signature, batch in requests:
            assert serve(name, signature, batch)["converged"].tolist() == [False] * (len(batch) - 1) + [True]
    finally:
        resource.prlimit(run_in_cpp.pid, resource.RLIMIT_DATA, (soft, hard))
