"""Speech Commands v0.02 with all 35 words. TFDS's own builder folds 25 of them into one class."""

import io
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any, ClassVar

import numpy as np
import soundfile
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download.checksums import UrlInfo

from zoo.data.listing import SPLIT_LISTS
from zoo.kinds.audio.front_end import NATIVE_RATE

ARCHIVE = "speech_commands_v0.02.tar.gz"
URL = f"http://download.tensorflow.org/data/{ARCHIVE}"
SIZE = 2_428_923_189
SHA256 = "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58"
WORDS = (
    "backward", "bed", "bird", "cat", "dog", "down", "eight", "five", "follow", "forward", "four",
    "go", "happy", "house", "learn", "left", "marvin", "nine", "no", "off", "on", "one", "right",
    "seven", "sheila", "six", "stop", "three", "tree", "two", "up", "visual", "wow", "yes", "zero",
)  # fmt: skip

Members = Iterator[tuple[str, IO[bytes]]]
Records = Iterator[tuple[str, dict[str, Any]]]


class SpeechCommandsAllWords(tfds.core.GeneratorBasedBuilder):
    """`tfds:speech_commands_all_words`, split by the archive's own lists."""

    VERSION = tfds.core.Version("1.0.0")
    # Lets TFDS verify the download, and find a copy in its `downloads/manual` folder.
    url_infos: ClassVar = {URL: UrlInfo(tfds.core.utils.Size(SIZE), SHA256, ARCHIVE)}

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "audio": tfds.features.Audio(dtype=np.int16, sample_rate=NATIVE_RATE),
            "label": tfds.features.ClassLabel(names=WORDS),
            "file_name": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="One-second clips of 35 words. Pete Warden and Google, CC BY 4.0.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("audio", "label"),
            homepage="https://arxiv.org/abs/1804.03209",
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Records]:
        archive = dl_manager.download(URL)
        listed = {
            clip: SPLIT_LISTS[name]
            for path, file in dl_manager.iter_archive(archive)
            if (name := PurePosixPath(path).name) in SPLIT_LISTS
            for clip in file.read().decode().split()
        }
        return {
            split: self._generate_examples(dl_manager.iter_archive(archive), listed, split)
            for split in ("train", "validation", "test")
        }

    def _generate_examples(self, members: Members, listed: dict[str, str], split: str) -> Records:
        for name, file in members:
            path = PurePosixPath(name)
            word = path.parent.name
            clip = f"{word}/{path.name}"
            if word in WORDS and path.suffix == ".wav" and listed.get(clip, "train") == split:
                audio, _ = soundfile.read(io.BytesIO(file.read()), dtype="int16")
                yield clip, {"audio": audio, "label": word, "file_name": path.name}
