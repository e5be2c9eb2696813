"""Six models in the usual style train from their files, resume in a new process, and export checked files."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import ROOT, prose

from trainreel import export_weights, read_metrics, train, verify
from trainreel.engine.experiment.reel import Reel

STEPS, STOPPED_AT = 23, 9
WARM_UP = {"setting": "knobs.beta", "kind": "warmup", "start_value": 0, "end": 15, "every": 1}
MODELS = {
    "vae": ("vae.py", {"schedules": [WARM_UP]}, [(5, "knobs.beta", 0.1), (12, "optimizer.learning_rate", 0.01)]),
    "unet": ("unet.py", {"training.ema": 0.8}, [(12, "optimizer.rho", 0.9)]),
    "gpt": (
        "text.txt",
        {"model.source": "gpt.py:GPT", "model.args": {"width": 16, "layers": 1}, "training.batch_size": 4},
        [(5, "optimizer.learning_rate", 0.004), (12, "optimizer.weight_decay", 0.2)],
    ),
    "siamese": ("siamese.py:Siamese", {"training.batch_size": 8, "training.accumulate": 2}, []),
    "ragged": ("ragged.py", {"training.batch_size": 16}, [(7, "optimizer.momentum", 0.5)]),
    "lit": ("lit.py", {}, [(7, "optimizer.learning_rate", 0.05)]),
}
RESUMING = f"""
import json, sys, trainreel
runs = {{name: trainreel.resume(name + ".reel", {{"stop.max_steps": {STEPS}}}, run=2) for name in sys.argv[1:]}}
print(json.dumps({{name: run["weights_sha256"] for name, run in runs.items()}}))
"""


@pytest.fixture(autouse=True)
def _model_files():
    page = (ROOT / "docs" / "examples.md").read_text(encoding="utf-8")
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page, re.DOTALL):
        Path(name).write_text(code, encoding="utf-8")
    for path in (ROOT / "tests" / "support" / "own_models").glob("*.py"):
        shutil.copy(path, path.name)
    prose()


def trained(name, steps):
    source, settings, edits = MODELS[name]
    return train(source, f"{name}.reel", settings | {"stop.max_steps": steps}, edits=edits)


def test_each_is_stopped_and_resumed_in_a_new_process_to_the_unbroken_hash():
    unbroken = {name: trained(name, STEPS)["weights_sha256"] for name in MODELS}
    for name in MODELS:
        assert trained(name, STOPPED_AT)["weights_sha256"] != unbroken[name]
    resumed = subprocess.run([sys.executable, "-c", RESUMING, *MODELS], capture_output=True, text=True)
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout) == unbroken
    for name in MODELS:
        assert verify(f"{name}.reel", run=2)["verified"], name


@pytest.mark.parametrize("name", MODELS)
def test_each_learns_and_exports_a_checked_file(name):
    trained(name, 60)
    validated = read_metrics(f"{name}.reel")["validation_loss"]
    assert validated[-1] < 0.9 * Reel(Path(f"{name}.reel")).run().measurements[0].values["loss"]
    assert export_weights(f"{name}.reel", "model.onnx")["largest_difference"] < 1e-4
