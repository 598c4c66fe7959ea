"""The manual's examples. Those that call a server are in tests/export/test_docs.py."""

import annotationlib
import importlib
import inspect
import re
import shlex
from pathlib import Path

import pytest
from absl import flags

import export
import zoo
from tests.zoo import tones
from tests.zoo.data import media
from trainers import cli, options

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("zoo/pretrained/*.md")]


def blocks(page, languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [code for language, code in found if language in languages]


def commands(page):
    script = "".join(blocks(page, ("sh", ""))).replace("\\\n", " ")
    return [shlex.split(line, comments=True)[1:] for line in script.splitlines() if line.startswith("zoo ")]


@pytest.mark.slow_cases("docs/d2gan.md")
@pytest.mark.parametrize(
    "page", ["docs/d2gan.md", "docs/images.md", "docs/novelty.md", "docs/pbn.md", "docs/tables.md"]
)
def test_the_python_examples_run(page):
    exec("".join(blocks(ROOT / page, ("python",))), names := {})
    assert "zoo" in names


def test_the_spotting_examples_run(command, tmp_path, monkeypatch, capsys):
    """A model of two whistles stands in for the pretrained one. Training is tested elsewhere."""
    monkeypatch.chdir(tmp_path)
    tones.model().save("stand_in.keras")
    page = tmp_path / "spotting.md"
    page.write_text(
        (ROOT / "docs/spotting.md").read_text("utf-8").replace("pbn_commands", "stand_in.keras"), "utf-8"
    )
    (tmp_path / "times.csv").write_text(
        blocks(page, ("csv",))[0].replace("go", "low").replace("stop", "high")
    )
    media.save_audio(tmp_path / "kitchen.wav", tones.recording([("low", 3.1), ("high", 7.9)], 9, hiss=1e-3))
    for name in ("radio.wav", "talk/a.wav", "noise/a.wav"):
        media.save_audio(tmp_path / name, tones.recording([], 10, hiss=0.1))
    for seed in range(4):
        media.save_audio(
            tmp_path / f"clips/low/{seed}.wav", tones.recording([("low", 0)], 1, hiss=0.01, seed=seed)
        )
    lines = [words for words in commands(page) if words[0] != "train" and "runs/" not in words[1]]
    assert len(lines) > 3 and all(command(*words) for words in lines)
    exec("".join(blocks(page, ("python",))), {})
    assert re.findall("low|high", capsys.readouterr().out) == ["low", "high"] * 2


def test_the_images_page_draws_what_it_says(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [words for words in commands(ROOT / "docs/images.md") if words[1] == "--model=d2gan_cifar10"]
    written = [Path(command(*words)[0]["output"]) for words in lines]
    assert len(written) == 3 and all(path.exists() for path in written)


def test_every_command_has_only_flags_that_exist():
    every = [words for page in PAGES for words in commands(page)]
    assert len(every) > len(PAGES)
    for words in every:
        length = 2 if words[0] == "train" else 1
        values = flags.FlagValues()
        importlib.import_module(cli.COMMANDS[" ".join(words[:length])]).define_flags(options.Definer(values))
        values(["zoo", *words[length:]])


def test_every_link_leads_to_a_file_and_its_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}

    def is_broken(page, file, anchor):
        target = page.parent / file if file else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    pattern = r"\]\(([\w./]*)#?([\w-]*)\)"
    links = [(page, *link) for page in PAGES for link in re.findall(pattern, page.read_text("utf-8"))]
    assert links
    assert [link for link in links if is_broken(*link)] == []


def test_the_reference_has_every_public_name_with_its_arguments():
    examples = {"model": zoo.PBN, "gan": zoo.D2GAN, "pbn": zoo.PBN, "spotter": zoo.Spotter}
    names = {"zoo": zoo, "export": export, **examples}
    page = (ROOT / "docs/api.md").read_text("utf-8")
    for name, shown in re.findall(r"`(\w+\.[\w.]+)(\(.*?\))`", page):
        signature = inspect.signature(eval(name, names), annotation_format=annotationlib.Format.STRING)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
        assert shown == str(inspect.Signature(bare)), name
    listed = [eval(name, names) for name in re.findall(r"`((?:zoo|export)\.[\w.]+)", page)]
    for module in (zoo, zoo.pbn, zoo.metrics, export):
        public = [getattr(module, name) for name in module.__all__]
        assert [each for each in public if callable(each) and each not in listed] == []


@pytest.mark.slow
def test_the_readmes_first_run_trains_exports_and_calls_the_ring(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (first,) = (code for code in blocks(ROOT / "README.md", ("sh",)) if "--preset=ring" in code)
    _, *steps, call = (shlex.split(step) for step in first.split("&&")[2:])
    for _, *words in steps:
        command(*words)
    exec(call[-1], {})
    assert (tmp_path / "ring.png").is_file()
    x, y = map(float, re.findall(r"-?\d+\.\d*", capsys.readouterr().out))
    assert (x * x + y * y) ** 0.5 == pytest.approx(2, abs=0.5)
