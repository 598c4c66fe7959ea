import os

import numpy as np
import pytest
import soundfile

from tests.zoo.data.media import (
    RATE,
    channels,
    load_all,
    load_dataset,
    picture,
    save_audio,
    save_image,
    save_shade,
    shades,
    splits,
    word,
)
from zoo.core.errors import InputError
from zoo.kinds import LogMel, Pixels, Vectors, files

PIXELS, LOG_MEL = Pixels(2, 2, 1), LogMel()


@pytest.fixture
def pets(tmp_path):
    """Shades 0 to 9 are cats, 10 to 19 dogs and 20 to 29 eels."""
    for shade in range(30):
        save_shade(tmp_path / ("cat", "dog", "eel")[shade // 10] / f"{shade:02}.png", shade)
    return tmp_path


def load(folder, preprocessor=PIXELS, **options):
    return load_dataset(str(folder), preprocessor, **{"labelled": True, **options})


def contents(dataset):
    return [shades(part) for part in splits(dataset)]


def test_classes_are_selected_and_ordered(pets):
    (pets / "dog/broken.png").touch()
    dataset = load(pets, classes=["eel", "cat"])
    assert dataset.classes == ("eel", "cat")
    assert sorted(np.concatenate(contents(dataset))) == [*range(10), *range(20, 30)]
    for part in splits(dataset):
        assert part.labels.tolist() == [int(shade < 10) for shade in shades(part)]


def test_clutter_changes_nothing(pets):
    clean = contents(load(pets))
    for junk in (".DS_Store", "README.md", "cat/._00.png", "cat/Thumbs.db", "testing_list.txt"):
        (pets / junk).write_text("not/listed.wav")
    for stray in ("_background_noise_/a.png", "__MACOSX/cat/a.png", ".git/a.png", "cover.png"):
        save_shade(pets / stray, 99)
    (pets / "cat/loop").symlink_to(pets)
    (pets / "eel/más fotos").mkdir()
    (pets / "eel/29.png").rename(pets / "eel/más fotos/año 1.PNG")
    assert contents(load(pets)) == clean


def test_accents_match_however_they_are_stored(pets):
    (pets / "cat").rename(pets / "cafe\u0301")
    assert load(pets, classes=["caf\u00e9"]).classes == ("caf\u00e9",)


def test_speech_commands_lists_win(pets):
    (pets / "testing_list.txt").write_text("cat/03.wav\r\ndog/11.wav\r\n")
    (pets / "validation_list.txt").write_text("eel/25.wav\n")
    assert contents(load(pets))[1:] == [[25], [3, 11]]
    assert shades(load_all(str(pets), PIXELS, labelled=True, only_test=True)) == [3, 11]
    assert len(load_all(str(pets), PIXELS, labelled=True, only_test=False)) == 30


def test_train_and_test_folders_are_splits_not_classes(tmp_path):
    for shade in range(12):
        save_shade(tmp_path / ("train" if shade < 10 else "Test") / f"{shade % 2}/{shade}.png", shade)
    dataset = load(tmp_path)
    assert (dataset.classes, shades(dataset.test)) == (("0", "1"), [10, 11])


@pytest.mark.parametrize("names", [("train", "dev", "test"), ("Training Set", "val2017", "eval_data")])
def test_other_usual_names_of_splits_are_splits_too(tmp_path, names):
    for shade in range(6):
        save_shade(tmp_path / names[shade // 2] / f"{shade % 2}/{shade}.png", shade)
    assert contents(load(tmp_path)) == [[0, 1], [2, 3], [4, 5]]
    save_shade(tmp_path / "extra/0/9.png", 9)
    with pytest.raises(InputError, match="beside them extra"):
        load(tmp_path)


def test_test_files_that_were_copied_from_training_are_counted_and_left_out(tmp_path, caplog):
    for shade in range(20):
        save_shade(tmp_path / f"train/{shade % 2}/{shade}.png", shade)
    for shade in (3, 4, 30, 31):
        save_shade(tmp_path / f"test/{shade % 2}/copy of {shade}.bmp", shade)
    dataset = load(tmp_path)
    assert (shades(dataset.test), dataset.copies) == ([30, 31], 2)
    assert "Left out 2 held-out examples" in caplog.text


def test_names_in_latin_1_are_read(pets):
    os.rename(pets / "cat", os.fsencode(pets) + b"/caf\xe9")  # noqa: PTH104
    assert load(pets).classes == ("café", "dog", "eel")


def test_a_link_to_itself_is_one_bad_file(pets):
    for name in ("cat/loop.png", "loop"):
        (pets / name).symlink_to(pets / name)
    assert load(pets, skip_bad_files=True).skipped == 1


def test_a_file_that_can_be_read_again_is_read(pets, monkeypatch):
    usual = Pixels.decode

    def locked(self, path):
        if path.endswith("00.png"):
            raise InputError("00.png can't be opened")
        return usual(self, path)

    with monkeypatch.context() as patch:
        patch.setattr(Pixels, "decode", locked)
        assert load(pets, skip_bad_files=True).skipped == 1
    assert load(pets).skipped == 0


def test_the_cache_holds_one_version_of_a_source_and_stays_within_its_limit(
    pets, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("ZOO_CACHE", "~/cache")
    for shade in (100, 101):
        save_shade(pets / f"cat/{shade}.png", shade)
        load(pets)
    assert len(list(home.glob("cache/data/*.npy"))) == 1
    (own := home / "cache/data/mine.npy").write_bytes(bytes(100_000))
    monkeypatch.setenv("ZOO_CACHE_GB", "5e-5")
    for side in range(20, 26):
        assert load(pets, Pixels(side, side, 1)).train.shape == (side, side, 1)
    assert own.exists() and 0 < sum(path.stat().st_size for path in home.glob("cache/data/*-*")) <= 50_000


def test_other_classes_are_out_of_set(pets):
    examples = load_all(str(pets), PIXELS, labelled=True, classes=["yak", "dog"], only_test=True)
    assert examples.labels.tolist() == [-1] * 10 + [1] * 10 + [-1] * 10


def test_unlabelled(pets):
    dataset = load(pets, labelled=False)
    assert (dataset.classes, dataset.train.labels) == ((), None)
    assert sorted(np.concatenate(contents(dataset))) == list(range(30))


def test_a_bad_file_is_named_or_skipped(pets):
    clean = contents(load(pets))
    (pets / "cat/04b.png").write_text("oops")
    (pets / "dog/gone.png").symlink_to(pets / "nowhere")
    for _ in ("cold", "warm"):
        with pytest.raises(InputError, match=r"04b\.png is damaged.*1 more.*`skip_bad_files`"):
            load(pets)
    dataset = load(pets, skip_bad_files=True)
    assert (dataset.skipped, contents(dataset)) == (2, clean)
    everything = load_all(str(pets), PIXELS, labelled=True, only_test=False, skip_bad_files=True)
    assert everything.labels.tolist() == [shade // 10 for shade in shades(everything)]


@pytest.mark.parametrize(
    ("below", "options", "message"),
    [
        ("", {}, "Class 'yak' .* is empty"),
        ("", {"classes": ["dgo"]}, "'dgo'.*nearest classes are: dog"),
        ("", {"classes": ["dog", "dog"]}, "twice"),
        ("", {"preprocessor": LOG_MEL}, "holds images, but this model takes audio"),
        ("", {"preprocessor": Vectors((2,))}, "takes vectors"),
        ("cat", {}, "has no labels"),
        ("yak", {}, "holds no images"),
        ("emu", {}, "does not exist"),
        ("cat/00.png", {}, "is not a data set"),
    ],
)
def test_mistakes(pets, below, options, message):
    (pets / "yak").mkdir()
    with pytest.raises(InputError, match=message):
        load(pets / below, **options)


def test_one_colour_image_makes_a_folder_colour(pets):
    save_image(pets / "cat/grey as rgb.png", np.full((4, 4, 3), 7, np.uint8))
    assert channels(pets) == 1
    save_image(pets / "eel/z.png", picture())
    assert channels(pets) == 3


def test_files_are_decoded_once_and_again_when_changed(pets, monkeypatch):
    first = contents(load(pets))
    with monkeypatch.context() as patch:
        patch.setattr(Pixels, "decode", None)
        assert contents(load(pets, Pixels(2, 2, 1))) == first
    assert load(pets, Pixels(3, 3, 3)).train.shape == (3, 3, 3)
    save_shade(pets / "cat/00.png", 200)
    assert max(map(max, contents(load(pets)))) == 200


def test_a_damaged_cache_is_rebuilt(pets):
    dataset = load(pets)
    first = contents(dataset)
    dataset.train.x.filename.write_bytes(b"")
    assert contents(load(pets)) == first


def test_a_cache_that_cannot_be_written(pets, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(pets / "cat/00.png"))
    with pytest.raises(InputError, match="ZOO_CACHE"):
        load(pets)


def test_batching_mixed_clips_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "VALUES_PER_BATCH", 40_000)
    paths = []
    for i in range(12):
        rate = (16_000, 16_000, 44_100)[i % 3]
        samples = np.tile(word(120 + 10 * i, 0.3 + i / 50, rate)[:, None], 1 + i % 2)
        paths.append(save_audio(tmp_path / f"{i:02}.wav", samples, rate))
    examples = load_all(str(tmp_path), LOG_MEL, labelled=False, only_test=False)
    for row, path in enumerate(paths):
        samples, rate = soundfile.read(path, dtype="float32")
        np.testing.assert_allclose(examples.take(row), LOG_MEL(samples[None], rate=rate)[0], atol=1e-3)


@pytest.mark.parametrize(("seconds", "frames"), [(0.5, 45), (2.0, 94)])
def test_the_window_is_as_long_as_the_speech_needs(tmp_path, seconds, frames):
    clip = np.pad(word(seconds=seconds), RATE)
    clip += np.random.default_rng(0).normal(0, 0.02, len(clip))
    for speaker in range(3):
        save_audio(tmp_path / f"no/{speaker}_nohash_0.wav", clip * (1 + speaker) ** 0.1)
    assert load(tmp_path, LOG_MEL, resize=True).train.shape == (frames, 20)
