"""What a server needs of the files in a version folder."""

import logging

import keras
import numpy as np
import pytest
import tensorflow as tf

import export
import zoo
from tests.export import saved_files
from tests.export.shelf import (
    EVERY_KIND,
    IMAGE_CLASSIFIER,
    IMAGE_PBN,
    IMAGES,
    PBNS,
    POINTS,
    SPEECH_CLASSIFIER,
    SPEECH_PBN,
    generator,
)

pytestmark = pytest.mark.slow_cases("pbn-speech-paper")

SAMPLE = {"sample", "converged"}
LABEL = {"label", "probabilities", "converged"}
LIKELIHOOD = LABEL | {"log_likelihood", "class_log_likelihood", "in_set", "in_set_score"}
FOR_IMAGES = ("serving_default:inputs:float32", "from_image:image_bytes:string")
FOR_AUDIO = (FOR_IMAGES[0], "from_waveform:waveform:float32", "from_wav:wav_bytes:string")
FROM_SEED = "from_seed:seed:int64"
FOR_NOISE = ("serving_default:z:float32", FROM_SEED)
BACKWARDS = {"reconstruct:inputs:float32": {"reconstruction", "converged"}, FROM_SEED: SAMPLE | {"label"}}
EVENTS = {"count", "start", "end", "label", "score", "highest_score", "converged"}
SPOTTING = {
    "spot:waveform:float32": EVENTS,
    "spot_stream:last:bool,pcm_bytes:string,state_bytes:string": EVENTS | {"state_bytes"},
}
INTERFACES = {
    POINTS: dict.fromkeys(FOR_NOISE, SAMPLE),
    IMAGES: dict.fromkeys(FOR_NOISE, SAMPLE | {"png_bytes"}),
    IMAGE_CLASSIFIER: dict.fromkeys(FOR_IMAGES, LABEL),
    SPEECH_CLASSIFIER: dict.fromkeys(FOR_AUDIO, LABEL) | SPOTTING,
    SPEECH_PBN: dict.fromkeys(FOR_AUDIO, LIKELIHOOD) | BACKWARDS | SPOTTING,
    IMAGE_PBN: dict.fromkeys(FOR_IMAGES, LIKELIHOOD)
    | BACKWARDS
    | {FROM_SEED: SAMPLE | {"label", "png_bytes"}},
    "bank": {FOR_IMAGES[0]: LIKELIHOOD} | BACKWARDS,
    "mixture": {FOR_IMAGES[0]: LIKELIHOOD} | BACKWARDS,
}


@pytest.mark.parametrize("name", INTERFACES)
def test_signatures_have_the_public_names_and_a_batch_axis(shelf, name):
    found = {}
    for signature, definition in saved_files.signatures(shelf.exported(name)).items():
        inputs = sorted(f"{key}:{tf.as_dtype(spec.dtype).name}" for key, spec in definition.inputs.items())
        found[f"{signature}:{','.join(inputs)}"] = set(definition.outputs)
        tensors = *definition.inputs.values(), *definition.outputs.values()
        assert {tensor.tensor_shape.dim[0].size for tensor in tensors} == {-1}
    assert found == INTERFACES[name]


@pytest.mark.parametrize("name", EVERY_KIND)
def test_the_cpp_loader_runs_a_warm_up_request_for_each_signature(shelf, serve, name):
    requests = saved_files.warm_up(shelf.exported(name))
    assert requests.keys() == saved_files.signatures(shelf.exported(name)).keys()
    for signature, batches in requests.items():
        for output in serve(name, signature, batches).values():
            assert {len(output)} == set(map(len, batches.values()))
            assert output.dtype == object or np.isfinite(output).all()


def test_the_cpp_loader_is_as_strict_about_xla_as_a_server(run_in_cpp, tmp_path):
    compiled = tf.function(
        lambda x: {"y": tf.sin(x)}, input_signature=[tf.TensorSpec([None])], jit_compile=True
    )
    tf.saved_model.save(tf.Module(), str(tmp_path), compiled)
    with pytest.raises(RuntimeError, match="XLA"):
        run_in_cpp(tmp_path, "serving_default", np.ones(2, np.float32))


@pytest.mark.parametrize("name", EVERY_KIND)
def test_graphs_hold_no_python_xla_or_randomness(shelf, name):
    folder = shelf.exported(name)
    nodes, functions = saved_files.nodes(folder), saved_files.meta_graph(folder).graph_def.library.function
    assert not [
        node.op for node in nodes if any(part in node.op for part in ("PyFunc", "Random", "Xla", "Rng"))
    ]
    assert not [
        key for owner in (*nodes, *functions) for key in owner.attr if "Xla" in key and owner.attr[key].b
    ]


@pytest.mark.parametrize("name", [IMAGES, SPEECH_CLASSIFIER, *PBNS])
def test_weights_are_stored_once(shelf, name):
    folder, model = shelf.exported(name), shelf.model(name)
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    served = model.averages if name == IMAGES else model.trainable_weights
    kernels = [weight.numpy().tobytes() for weight in served if weight.ndim > 1]
    assert {stored.count(kernel) for kernel in kernels} == {1}


def test_optimizers_and_the_weights_that_only_train_stay_behind(tmp_path):
    model = generator("ring", "paper", xla=True)
    model.compile()
    stored = saved_files.weights(export.export_saved_model(model, tmp_path))
    assert sum(weight.size for weight in stored) == model.generator.count_params()


@pytest.mark.parametrize("name", [IMAGES, "pbn-speech-paper", IMAGE_PBN])
def test_loading_warns_of_nothing(shelf, name, caplog, capfd, recwarn):
    folder = shelf.exported(name)
    capfd.readouterr(), caplog.clear(), recwarn.clear()
    with caplog.at_level(logging.WARNING, "absl"), caplog.at_level(logging.WARNING, "tensorflow"):
        tf.saved_model.load(str(folder))
    assert (caplog.messages, capfd.readouterr().err, recwarn.list) == ([], "", [])


def gan_ending_in(layer):
    def network(width, *more):
        return keras.Sequential([keras.Input((2,)), keras.layers.Dense(width), *more])

    return zoo.GAN(network(2, layer), network(1))


def as_layer(function):
    return keras.layers.Lambda(lambda x: tf.reshape(function(x), [-1, 2]), output_shape=(2,))


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: tf.numpy_function(np.sin, [x], tf.float32), "calls Python"),
        (tf.function(lambda x: tf.sin(x), jit_compile=True), "needs XLA"),
        (lambda x: x + 1e-9 * tf.random.normal(tf.shape(x)), "is random"),
    ],
)
def test_a_network_that_works_only_in_python_is_refused(tmp_path, function, fault):
    with pytest.raises(zoo.InputError, match=fault):
        export.export_saved_model(gan_ending_in(as_layer(function)), tmp_path)
    assert not list(tmp_path.iterdir())


def test_dropout_that_stays_on_is_refused(tmp_path):

    class AlwaysOn(keras.layers.Dropout):
        def call(self, x):
            return super().call(x, training=True)

    noisy = [keras.layers.Dense(16), AlwaysOn(0.5), keras.layers.Dense(2)]
    with pytest.raises(zoo.InputError, match="random outside training"):
        export.export_saved_model(gan_ending_in(keras.Sequential(noisy)), tmp_path)


@pytest.mark.parametrize("write", [export.export_saved_model, export.export_keras])
def test_nan_weights_are_refused(tmp_path, write):
    model = generator("mnist")
    model.averages[0].assign(model.averages[0] * np.nan)
    with pytest.raises(zoo.InputError, match="NaN or infinite weights"):
        write(model, tmp_path)


def test_an_export_that_differs_from_the_model_leaves_nothing_behind(shelf, tmp_path, monkeypatch):
    load = tf.saved_model.load

    def load_damaged(path):
        loaded = load(path)
        for weight in loaded.weights:
            weight.assign(2 * weight)
        return loaded

    monkeypatch.setattr(tf.saved_model, "load", load_damaged)
    with pytest.raises(zoo.InputError, match="another sample than the model"):
        export.export_saved_model(shelf.model(POINTS), tmp_path)
    assert not list(tmp_path.iterdir())
