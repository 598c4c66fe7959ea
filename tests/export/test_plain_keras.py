import subprocess
import sys

import keras
import numpy as np
import pytest

import export
import zoo
from tests.export.shelf import IMAGE_CLASSIFIER, IMAGES, POINTS, SPEECH_CLASSIFIER, VECTOR_PBN, inputs_for

WITHOUT_THE_PACKAGE = """
import sys
sys.modules["zoo"] = None
import keras, numpy
for folder in sys.argv[1:]:
    model = keras.saving.load_model(f"{folder}/1/model.keras")
    numpy.save(f"{folder}/y.npy", model(numpy.load(f"{folder}/x.npy")))
"""


def test_generators_and_image_classifiers_load_without_the_package(shelf, command, tmp_path):
    # Pixels come as floats, which the model rounds.
    tolerances = {POINTS: 1e-5, IMAGES: 0.501, IMAGE_CLASSIFIER: 1e-4}
    for name in tolerances:
        command("export", f"--model={shelf.saved(name)}", f"--export_dir={tmp_path / name}", "--format=keras")
        np.save(tmp_path / name / "x.npy", inputs_for(shelf.model(name), 5))
    subprocess.run([sys.executable, "-I", "-c", WITHOUT_THE_PACKAGE, *tolerances], cwd=tmp_path, check=True)
    for name, tolerance in tolerances.items():
        x, y = (np.load(tmp_path / name / file) for file in ("x.npy", "y.npy"))
        np.testing.assert_allclose(y, shelf.model(name)(x), rtol=0, atol=tolerance)
    classes = (tmp_path / IMAGE_CLASSIFIER / "1/classes.txt").read_text(encoding="utf-8")
    assert classes == "no\ngo\nünd\n"


@pytest.mark.parametrize("preset", ["cifar10", "mnist1k"])
def test_the_other_image_generators_become_plain_keras_too(preset, tmp_path):
    path = export.export_keras(zoo.D2GAN.from_preset(preset, width=4), tmp_path)
    assert "zoo" not in keras.saving.load_model(path).to_json()


@pytest.mark.parametrize("name", [VECTOR_PBN, SPEECH_CLASSIFIER])
def test_other_models_are_pointed_to_the_saved_model(shelf, tmp_path, name):
    with pytest.raises(zoo.InputError, match="TFSMLayer"):
        export.export_keras(shelf.model(name), tmp_path)


def test_a_network_with_the_packages_layers_is_refused(tmp_path):
    generator = keras.Sequential([keras.Input((3,)), zoo.pbn.Dense(2)])
    discriminator = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    with pytest.raises(zoo.InputError, match="plain Keras lacks"):
        export.export_keras(zoo.GAN(generator, discriminator), tmp_path)


def test_a_keras_file_is_kept_out_of_a_servers_folder(shelf):
    with pytest.raises(zoo.InputError, match="holds SavedModels"):
        export.export_keras(shelf.model(POINTS), shelf.exported(POINTS).parent)
