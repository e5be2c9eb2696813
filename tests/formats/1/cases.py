"""The experiments in `kinds/`: how each was trained, and what is observed of it.

`make.py` runs this with the release that wrote format 1, and the tests run it with today's code. So it uses only the
public API and the command line. Every path is relative to a copy of `kinds/`.
"""

import csv
import json
import math
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from safetensors import safe_open
from torch import nn

from trainreel.cli.main import main
from trainreel.engine import Extension, branch, export_weights, read_metrics, read_summary, resume, train

SMALL = {"model.hidden": [4], "training.batch_size": 8, "stop.max_steps": 14, "training.snapshot_period": 6}
RATE = "optimizer.learning_rate"
SEEDS = (3, 4, 5)
KILLED = SMALL | {
    "model.dropout": 0.2,
    "optimizer.kind": "rmsprop",
    "training.snapshot_period": [6],
    "stop.max_steps": 60,
}
KILLED_EDITS = [(3, "optimizer.momentum", 0.5), (8, RATE, 0.004)]
_OF_NEW_RUNS = (
    *("run", "steps", "epochs", "stop_reason", "saved_step", "weights_sha256", "best_step", "scored_step"),
    *("parent", "branch_step", "train", "validation", "test", "edits"),
)


class Cooling(Extension):
    """Lowers a setting by more each time, so a lost or swapped state changes the weights."""

    stage = "change"

    def __init__(self, setting, period):
        self.setting = setting
        self.period = period
        self.times = 0

    def run(self, moment):
        self.times += 1
        moment.edit(self.setting, moment.setting(self.setting) * (1 - 0.05 * self.times))
        moment.record(f"cuts of {self.setting}", self.times)

    def state(self):
        return {"times": self.times}

    def restore(self, state):
        self.times = state["times"]


class Drift(Extension):
    """Records how far the first parameter has moved since it last looked."""

    period = 3
    stage = "measure"
    last = None

    def run(self, moment):
        weight = next(moment.model.parameters()).detach().clone()
        if self.last is not None:
            moment.record("drift", float((weight - self.last).norm()))
        self.last = weight

    def state(self):
        return self.last

    def restore(self, state):
        self.last = state


def extension_objects():
    return {"extensions": [Cooling(RATE, 4), Drift(), Cooling("optimizer.momentum", "1 epoch")]}


def tensor_objects():
    with np.load("data/blobs.npz") as arrays:
        inputs, target = torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])
    torch.manual_seed(1)
    return {
        "data": (inputs[:36], target[:36]),
        "validation": (inputs[36:], target[36:]),
        "model": nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)),
        "loss": lambda output, target: nn.functional.cross_entropy(output, target, label_smoothing=0.1),
        "metrics": lambda output, target: {"spread": output.std()},
    }


def plain(source, settings, edits=()):
    return lambda out: train(source, out, settings, edits=edits)


def train_tensors(out):
    objects = tensor_objects()
    settings = {key: value for key, value in SMALL.items() if key != "model.hidden"}
    train(objects.pop("data"), out, settings | {"optimizer.kind": "adamw", RATE: 0.02}, **objects)


def train_extensions(out):
    train("data/blobs.npz", out, SMALL | {"optimizer.kind": "momentum", RATE: 0.1}, **extension_objects())
    branch(out, 8, {"optimizer.weight_decay": 0.01}, **extension_objects())


def train_schedules(out):
    schedules = [
        {"kind": "warmup", "start_value": 0.01, "end": 4, "every": 1},
        {"kind": "plateau", "gamma": 0.5, "patience": 1, "every": 2},
        {"kind": "cosine", "setting": "optimizer.momentum", "to": 0.5, "end": 6},
    ]
    settings = {"optimizer.kind": "momentum", RATE: 0.1, "training.validation_period": 2, "schedules": schedules}
    # The loss is to rise, so that the plateau schedule fires.
    settings |= {"stop.direction": "max", "stop.max_steps": 9}
    edits = [(3, RATE, 0.2), (4, "training.shuffle", False), (17, "optimizer.nesterov", True)]
    train("data/blobs.npz", out, SMALL | settings, edits=edits)
    resume(out, {"stop.max_steps": 14, RATE: 0.15, "optimizer.clip_norm": 0.5})


def train_full_batch(out):
    settings = {"model.hidden": [3], "model.activation": "tanh", "stop.max_steps": 4, "training.snapshot_period": 2}
    for kind in ("quasi_newton", "levenberg_marquardt"):
        train("data/houses.csv", out, settings | {"data.target": "price", "optimizer.kind": kind})


def train_branched(out):
    train("data/blobs.npz", out, SMALL, edits=[(4, "optimizer.rho", 0.8), (10, RATE, 0.5)])
    branch(out, 7, {"optimizer.kind": "adam", "training.batch_size": 6})
    branch(out, 9, {RATE: 0.01}, run=2)


def train_seeds(out):
    for seed in SEEDS:
        train("data/blobs.npz", out, SMALL | {"training.seed": seed})


@dataclass(frozen=True)
class Case:
    """One experiment file, named after its key in `CASES`."""

    train: Callable
    """Trains all its runs into the given file."""
    objects: Callable = dict
    """Builds what a resume must be handed again."""
    further: dict = field(default_factory=lambda: {"stop.max_steps": 22})
    """The settings with which it is resumed."""
    branch_step: int = 9
    branch_settings: dict = field(default_factory=lambda: {RATE: 0.03})
    new_data: str | None = None
    """What `predict` is given."""
    onnx: bool = False
    dropout: bool = False


_IMAGES = {"model.hidden": [2], "model.batch_norm": True, "model.dropout": 0.2, "optimizer.kind": "momentum"}
_CODE = {"model.source": "data/net.py:Net", "model.args": {"width": 3}, "training.batch_size": 8, "stop.max_steps": 14}
CASES = {
    "table": Case(
        plain("data/plants.csv", SMALL | {"training.class_weights": "balanced"}), new_data="data/plants.csv", onnx=True
    ),
    "regression": Case(
        plain("data/houses.csv", SMALL | {"data.target": ["rent", "price"], "optimizer.kind": "adam", RATE: 0.02}),
        new_data="data/houses.csv",
        onnx=True,
    ),
    "images": Case(
        plain("data/pictures", SMALL | _IMAGES | {"data.augment": ["flip", "rotate", "crop"]}),
        new_data="data/pictures/dark",
        onnx=True,
        dropout=True,
    ),
    "streamed": Case(
        plain("data/rows.h5", SMALL | {"data.memory_mb": 0.004}),
        further={"stop.max_steps": 50},  # into the second epoch
        new_data="data/blobs.npz",
    ),
    "text": Case(plain("data/text.txt", SMALL | {"data.window": 6, RATE: 0.02}), onnx=True),
    # The late jump in its rate leaves it with best weights that are neither the first nor the last.
    "code": Case(plain("data/blobs.npz", _CODE, [(12, RATE, 300)]), new_data="data/blobs.npz", onnx=True),
    "tensors": Case(train_tensors, tensor_objects, onnx=True),
    "extensions": Case(train_extensions, extension_objects, branch_step=12),
    "schedules": Case(train_schedules),
    "compiled": Case(plain("data/blobs.npz", SMALL | {"training.compile": True}, [(4, "optimizer.rho", 0.8)])),
    "full_batch": Case(train_full_batch, further={"stop.max_steps": 6}, branch_step=3, branch_settings={}),
    "branched": Case(train_branched),
    "seeds": Case(train_seeds),
    "killed": Case(
        plain("data/blobs.npz", KILLED, KILLED_EDITS),
        further={"training.max_steps_per_second": "off"},
        branch_settings={"training.max_steps_per_second": "off", "stop.max_steps": 14},
        dropout=True,
    ),
}


def machine():
    """Return what decides how this machine rounds. The plan's `processor` alone does not tell CPU models apart."""
    info = Path("/proc/cpuinfo")
    fields = re.findall(r"^(?:cpu family|model|model name)\s*: (.*)", info.read_text(), re.M) if info.exists() else []
    return {
        "processor": torch.backends.cpu.get_cpu_capability(),
        "torch": str(torch.__version__),
        "cpu": " ".join(fields[:3]) or platform.processor(),
    }


def stored(path, run):
    """Return all that the public API reads of a run, with paths made relative."""
    text = json.dumps(read_summary(path, run=run))
    folder = json.dumps(str(Path.cwd().resolve()))[1:-1]
    text = re.sub(re.escape(folder) + r'[/\\]+([^"]*)', lambda found: found[1].replace("\\\\", "/"), text)
    return {"summary": json.loads(text), "metrics": _columns(path, run)}


def trained(path, run):
    """Return what training decides of a run: nothing that is timed or worded."""
    summary, metrics = read_summary(path, run=run), _columns(path, run)
    del metrics["seconds"]
    return {"summary": {key: summary[key] for key in _OF_NEW_RUNS}, "metrics": metrics}


def resumed(name, run):
    case = CASES[name]
    resume(f"{name}.reel", case.further, run=run, trust_code=True, **case.objects())
    return trained(f"{name}.reel", run)


def branched(name, run):
    case = CASES[name]
    summary = branch(f"{name}.reel", case.branch_step, case.branch_settings, run=run, trust_code=True, **case.objects())
    return trained(f"{name}.reel", summary["run"])


def exported_weights(name, run):
    results = {}
    for which in ("best", "last"):
        result = export_weights(f"{name}.reel", "w.safetensors", weights=which, run=run, trust_code=True)
        results[which] = {key: result[key] for key in ("run", "weights", "step", "weights_sha256")}
    with safe_open("w.safetensors", "np") as file:
        return results | {"keys": sorted(file.keys()), "description": json.loads(file.metadata()["trainreel"])}


def onnx_answers(name):
    """Return what the exported model answers for three made-up rows."""
    export_weights(f"{name}.reel", "m.onnx", model=CASES[name].objects().get("model"), trust_code=True)
    session = onnxruntime.InferenceSession("m.onnx")
    inputs = {}
    for wanted in session.get_inputs():
        shape = [3, *wanted.shape[1:]]
        counting = np.arange(math.prod(shape)).reshape(shape) % 7
        if wanted.type == "tensor(string)":
            inputs[wanted.name] = np.array(["sand", "", "unseen"], object)
        else:
            inputs[wanted.name] = counting.astype(np.int64 if wanted.type == "tensor(int64)" else np.float32)
    [output] = session.run(None, inputs)
    return {"inputs": list(inputs), "shape": list(output.shape), "output": output.ravel()[:40].tolist()}


def predictions(name):
    """Return the header and the first rows that `trainreel predict` writes, and the number of rows."""
    status = main(["predict", f"{name}.reel", CASES[name].new_data, "--out", "p.csv", "--trust-code"])
    with Path("p.csv").open(encoding="utf-8", newline="") as file:
        lines = [[_cell(text) for text in line] for line in csv.reader(file)]
    return {"status": status, "rows": len(lines) - 1, "lines": lines[:9]}


def _columns(path, run):
    columns = read_metrics(path, run=run)
    return {name: [None if math.isnan(x) else x for x in values.tolist()] for name, values in columns.items()}


def _cell(text):
    try:
        return float(text)
    except ValueError:
        return text
