"""The requests of docs/serving.md, run against the signatures. Nothing here opens a connection."""

import base64
import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tests.export import saved_files
from tests.export.shelf import IMAGE_CLASSIFIER, IMAGES, SPEECH_PBN
from tests.zoo.data import media

PAGE = (Path(__file__).parents[2] / "docs/serving.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
STAND_INS = {"no_go": SPEECH_PBN, "digits": IMAGES, "judge": IMAGE_CLASSIFIER}
PRINTING_CURL = 'curl() { printf "%s " "$1"; if [ "$3" = @- ]; then cat; else echo "$3"; fi; }\n'


@pytest.fixture(autouse=True)
def files_that_the_page_names(tmp_path, monkeypatch):
    media.save_audio(tmp_path / "word.wav", media.word())
    media.save_image(tmp_path / "digit.png", media.picture())
    monkeypatch.chdir(tmp_path)


def test_the_rest_bodies_get_answers_in_strict_json(shelf, serve):
    script = PRINTING_CURL + "".join(block for block in BLOCKS if block.startswith("curl "))
    calls = subprocess.check_output(["sh", "-ec", script], text=True).splitlines()
    assert len(calls) == PAGE.count(":predict") > 0
    for call in calls:
        served_as, text = re.fullmatch(r"localhost:8501/v1/models/(\w+):predict (.*)", call).groups()
        name, body = STAND_INS[served_as], json.loads(text)
        (spec,) = saved_files.signatures(shelf.exported(name))[body["signature_name"]].inputs.values()
        rows = [base64.b64decode(row["b64"]) if isinstance(row, dict) else row for row in body["instances"]]
        outputs = serve(name, body["signature_name"], np.array(rows, tf.as_dtype(spec.dtype).as_numpy_dtype))
        assert outputs["converged"].tolist() == [True] * len(rows)
        # Only outputs that are named *_bytes get encoded, so all others must be numbers or text.
        plain = {key: value.tolist() for key, value in outputs.items() if not key.endswith("_bytes")}
        json.dumps(plain, allow_nan=False, default=bytes.decode)


def test_the_grpc_client_prints_an_answer(shelf, serve, monkeypatch, capsys):
    def predict(request, timeout):
        name = STAND_INS[request.model_spec.name]
        outputs = serve(name, *saved_files.read_request(shelf.exported(name), request))
        return predict_pb2.PredictResponse(outputs={k: tf.make_tensor_proto(v) for k, v in outputs.items()})

    stub = SimpleNamespace(Predict=predict)
    monkeypatch.setattr(grpc, "insecure_channel", lambda address: None)
    monkeypatch.setattr(prediction_service_pb2_grpc, "PredictionServiceStub", lambda channel: stub)
    (client,) = (block for block in BLOCKS if "import grpc" in block)
    exec(client, {})
    assert re.fullmatch(r"(no|go) (True|False)\n", capsys.readouterr().out)
