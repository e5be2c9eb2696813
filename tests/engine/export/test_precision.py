"""An export agrees with the app, in float64 where float32 has too few digits."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from samples import SMALL, npz

from trainreel.engine import train
from trainreel.engine.analysis.examining import rebuilt, stored_weights
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.answering import predict_rows
from trainreel.engine.export.exporting import export_weights
from trainreel.engine.tasks.base import make_task

RAMP = np.linspace(0, 1, 200)[:, None]
FAST = SMALL | {"optimizer.kind": "adam", "optimizer.learning_rate": 0.1, "stop.max_steps": 20}


def export(name):
    return export_weights(Reel(Path("a.reel")), None, Path(name), None)


def the_apps_answers(x):
    reel = Reel(Path("a.reel"))
    run = reel.run()
    with rebuilt(run, stored_weights(reel, run, None).weights, trust_code=False) as model:
        return predict_rows(model, make_task(run.header.data, run.header.recipe), x)


def the_files_answers(name, x, dtype):
    if name.endswith(".onnx"):
        session = onnxruntime.InferenceSession(name)
        description = session.get_modelmeta().custom_metadata_map["trainreel"]
        return session.run(None, {"input": x.astype(dtype)})[0], json.loads(description)
    extra = {"trainreel.json": ""}
    module = torch.export.load(name, extra_files=extra).module()
    return module(torch.from_numpy(x.astype(dtype))).detach().numpy(), json.loads(extra["trainreel.json"])


@pytest.mark.parametrize(
    ("name", "x", "y", "types"),
    [
        ("m.onnx", RAMP, 1e7 + RAMP, ("float32", "float64")),
        ("m.onnx", 1.76e9 + 60 * RAMP, RAMP, ("float64", "float32")),
        ("m.pt2", 1.76e9 + 60 * RAMP, 1e7 + RAMP, ("float64", "float64")),
        ("m.pt2", 1e7 + np.arange(200.0)[:, None], 100 + RAMP, ("float32", "float32")),  # float32 holds these exactly
    ],
)
def test_a_file_is_as_wide_as_it_has_to_be_and_says_so(name, x, y, types):
    train(npz(x=x, y=y), "a.reel", FAST)
    exported = export(name)
    answers, description = the_files_answers(name, x, types[0])
    assert np.abs(answers - the_apps_answers(x)).max() < 2e-4 * y.std()
    assert (description["input_type"], description["output_type"], answers.dtype) == (*types, types[1])
    assert ("float64" in exported.verdict) == ("float64" in types)
    exec(exported.usage, scope := {})
    assert types[1] in str(scope["output"].dtype)
    assert f"as {types[1]}" in exported.usage


def test_rows_that_float32_spoils_are_found_beyond_the_first():
    x = 2.0**24 + np.arange(-100.0, 100)[:, None]  # past 2**24, it holds only the even numbers
    train(npz(x=x, y=RAMP), "a.reel", FAST)
    assert "takes float64" in export("m.pt2").verdict
    Path("data.npz").unlink()
    assert "takes float64" in export("m.pt2").verdict
