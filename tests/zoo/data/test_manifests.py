import numpy as np
import pytest

from tests.zoo.data.media import load_dataset, save_shade, shades, splits
from zoo.core.errors import InputError
from zoo.data.speakers import speakers_by_pattern, suggest_pattern
from zoo.kinds import Pixels

PIXELS = Pixels(2, 2, 1)
ROWS = [f"flat/{shade}.png,{'ab'[shade % 2]},s{shade // 4}" for shade in range(24)]


def load(folder, lines, **options):
    for shade in range(24):
        save_shade(folder / f"flat/{shade}.png", shade)
    (folder / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    return load_dataset(folder / "list.csv", PIXELS, labelled=True, **options)


def test_a_manifest_labels_a_flat_folder_and_keeps_its_speakers_apart(tmp_path):
    dataset = load(tmp_path, ["file,label,speaker", *ROWS])
    assert (dataset.classes, dataset.speakers()) == (("a", "b"), "kept apart")
    assert (
        sorted(len({shade // 4 for shade in shades(part)}) * 4 - len(part) for part in splits(dataset))
        == [0] * 3
    )
    for part in splits(dataset):
        assert part.labels.tolist() == [shade % 2 for shade in shades(part)]


def test_one_from_a_spreadsheet_on_windows_gives_the_same_splits(tmp_path):
    clean = load(tmp_path, ["file,label,speaker", *ROWS])
    saved = load(
        tmp_path,
        [
            "\ufeffFile;Label;Speaker\r",
            *(r.replace(",", "; ").replace("/", "\\").replace("s1", "S1") for r in ROWS),
        ],
    )
    assert [shades(part) for part in splits(saved)] == [shades(part) for part in splits(clean)]


def test_its_own_split_comes_first(tmp_path):
    lines = [f"{row},{'train' if n < 20 else 'dev' if n < 22 else 'Test'}" for n, row in enumerate(ROWS)]
    dataset = load(tmp_path, ["file,label,speaker,split", *lines])
    assert (shades(dataset.test), dataset.speakers()) == ([22, 23], "shared with training")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["path,label,speaker", *ROWS], "one column named file"),
        (["file,label,speaker", *ROWS, "flat/0.png,a,"], "Line 26 .* has no speaker"),
        (["file,label,speaker", *ROWS, "gone.png,a,s1"], r"gone\.png can't be opened"),
        (["file,label,speaker", *ROWS, "flat/0.png,b.,s1"], "labels 'b' and 'b.', as in line 26"),
        (["file,label,split", *ROWS], "Line 2 .* other than train"),
    ],
)
def test_mistakes(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, lines)


@pytest.mark.parametrize(
    "form",
    ["{w}/{w}_{s}_{n}.wav", "{w}/{s}-{n}.wav", "{w}/{s}{n}.wav", "{w}/{s}/{n}.wav", "{w}/rec {n} {s}.wav"],
)
def test_the_offered_pattern_finds_the_speakers(form, caplog):
    clips = [(word, name, n) for word in range(3) for name in ("anna", "ben", "cy", "dora") for n in range(5)]
    paths = [form.format(w=("no", "go", "up")[word], s=name, n=n) for word, name, n in clips]
    suggest_pattern(paths, np.array([clip[0] for clip in clips]), "clips")
    assert speakers_by_pattern(paths, caplog.text.split("'")[-2]) == [clip[1] for clip in clips]


@pytest.mark.parametrize("form", ["{w}/{n}.png", "{w}/{w}_{n}.png", "{w}/IMG_{n}.jpg", "{w}/{w}{n}.png"])
def test_none_is_offered_for_names_without_any(form, caplog):
    suggest_pattern([form.format(w="xyz"[n % 3], n=n // 3) for n in range(60)], np.arange(60) % 3, "photos")
    assert not caplog.text
