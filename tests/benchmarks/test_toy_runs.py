"""Every part of every benchmark runs with `--toy`, on generated data. Each script has a process of its own,
since their flags share names."""

import os
import re
import runpy
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.benchmarks import toy_data
from tests.trainers import processes

ROOT = Path(__file__).parents[2]
# name -> (how many tables and pictures it gives, its flags)
BENCHMARKS = {
    "commands": (
        4,
        "--model=pbn_no_go --sources=pbn_no_go --data=D/speech --talk=D/spotter/talk --noise=D/spotter/noise "
        "--digits=D/digits --speakers=ann",
    ),
    "d2gan_ablation": (4, "--adult=D --mnist=D/mnist.npz --rate=1"),
    "d2gan_digits": (3, "--data=D/mnist.npz"),
    "d2gan_photos": (
        9,
        "--cifar10=D/photos.npz --presets=cifar10 --photos=D/photos --extractor=D/inception.tgz --count=50 "
        "--train_flag=--eval_every=0",
    ),
    "d2gan_points": (5, ""),
    "d2gan_rows": (3, ""),
    "interfaces": (3, ""),
    "keywords": (4, "--data=D/speech --other_words=D/spotter/other_words"),
    "litert": (2, "--model=pbn_no_go --clips=D/speech/no --recording=D/spotter/talk/1-1.flac"),
    "paths": (8, "--data=D/speech --extractor=D/inception.tgz"),
    "pbn_density": (7, "--data=D/speech --mnist=D/mnist.npz"),
    "pbn_paper": (13, "--data=D/speech"),
    "pbn_tables": (5, "--novelty=D/novelty --adult=D"),
    "pretrain": (9, "--speech=D/speech --mnist=D/mnist.npz --cifar10=D/photos.npz --commands=D/spotter"),
    "readme_pictures": (4, "--penguins=D/penguins.csv --clips=D/tones/low/0.wav"),
    "scale": (3, ""),
    "speed": (3, "--speech=D/speech --cifar10=D/photos.npz --repeats=1"),
    "spotting": (3, "--model=D/tones.keras --talk=D/spotter/talk --commands=D/tones"),
    "tables": (1, "--train=D/adult_train.csv --test=D/adult_test.csv --target=income"),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    toy_data.write(folder := tmp_path_factory.mktemp("toy_data"))
    return folder


def run_module(name, *arguments):
    os.chdir(ROOT)
    sys.argv = [name, *arguments]
    runpy.run_module(f"benchmarks.{name}", run_name="__main__")


def test_every_script_is_listed():
    scripts = {path.stem for path in ROOT.glob("benchmarks/*.py") if "__main__" in path.read_text("utf-8")}
    # The textbook's steps are run by `speed`.
    assert scripts - {"textbook"} == BENCHMARKS.keys()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_it_starts_and_knows_its_flags(name):
    code, output = processes.run(partial(run_module, name, *BENCHMARKS[name][1].split(), "--only_check_args"))
    assert code == 0, output


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_it_gives_all_of_its_results_at_toy_size(name, data, tmp_path):
    count, flags = BENCHMARKS[name]
    flags = [flag.replace("=D", f"={data}") for flag in flags.split()]
    run = partial(run_module, name, "--toy", f"--output={tmp_path}", *flags)
    code, output = processes.run(run, devices=None, patience=1200)
    assert code == 0, output[-3000:]
    assert len(re.findall(r"^\| --- .*\n\| |^Drew \S+png$|\.keras: .* MB$", output, re.MULTILINE)) == count, (
        output
    )
