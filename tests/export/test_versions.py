import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from export.versions import publish
from tests.export.shelf import POINTS
from zoo import InputError


def writing(text):
    return lambda folder: (folder / "file").write_text(text)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_version_takes_the_number_after_the_highest(tmp_path):
    for name in ("2", "9", "0010", "notes", "99.old"):
        (tmp_path / name).mkdir()
    assert publish(tmp_path, writing("new")) == tmp_path / "11"


def test_a_version_is_hidden_until_it_is_whole(tmp_path):
    seen = []
    version = publish(tmp_path, lambda _: seen.extend(names(tmp_path)))
    assert [name[0] for name in seen] == ["."] and names(tmp_path) == ["1"]
    (usual := tmp_path / "usual").mkdir()
    assert version.stat().st_mode == usual.stat().st_mode


def test_exports_that_pick_the_same_number_all_get_their_own(tmp_path, monkeypatch):
    all_have_picked, rename = threading.Barrier(4, timeout=60), Path.rename

    def rename_together(draft, version):
        if version.name == "1":
            all_have_picked.wait()
        return rename(draft, version)

    monkeypatch.setattr(Path, "rename", rename_together)
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda text: publish(tmp_path, writing(text)), "abcd"))
    assert names(tmp_path) == list("1234")
    assert [(version / "file").read_text() for version in versions] == list("abcd")


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_export_leaves_nothing_and_takes_no_number(tmp_path, error):
    def fail(folder):
        writing("half")(folder)
        raise error

    with pytest.raises(error):
        publish(tmp_path, fail)
    assert names(tmp_path) == []


@pytest.mark.parametrize("wrong", ["", "saved_model.pb"])
def test_a_version_or_a_file_is_no_export_dir(tmp_path, wrong):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(InputError, match="`export_dir`"):
        publish(tmp_path / wrong, writing("new"))


def test_zoo_export_adds_a_version_each_time(shelf, command, tmp_path):
    lines = [
        command("export", f"--model={shelf.saved(POINTS)}", f"--export_dir={tmp_path}/a/b") for _ in "12"
    ]
    assert lines == [[{"path": f"{tmp_path}/a/b/{number}"}] for number in "12"]
