"""Experiments of every kind that the first release stored, against what that release did with them.

On a machine like the one that made them, every number and hash must be equal. Others round differently, so there
the numbers that training computes are judged by a tolerance. Only the public API and the command line are used.
"""

import json
import math
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from trainreel.engine import InputError, read_summary, resume, verify
from trainreel.engine.settings.plan import Plan

FORMAT_1 = Path(__file__).parents[2] / "formats" / "1"
cases = SimpleNamespace(**runpy.run_path(str(FORMAT_1 / "cases.py")))
COMPILER = os.environ.get("CXX", {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++"))
TOLERANCE = 1e-3


def differences(found, expected, *, exact, place=""):
    """List where `found` departs from `expected`. Objects may have gained keys since the first release."""
    if isinstance(expected, dict) and isinstance(found, dict):
        keys = [key for key in expected if exact or key != "weights_sha256"]
        pairs = [(f"{place}/{key}", found.get(key, "missing"), expected[key]) for key in keys]
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        pairs = [(f"{place}/{index}", found[index], value) for index, value in enumerate(expected)]
    else:
        is_rounded = not exact and isinstance(expected, float) and isinstance(found, float)
        agrees = math.isclose(found, expected, rel_tol=TOLERANCE, abs_tol=1e-5) if is_rounded else found == expected
        return [] if agrees else [f"{place} is {found!r}, and was {expected!r}"]
    return [line for where, new, old in pairs for line in differences(new, old, exact=exact, place=where)]


class Stored:
    """One experiment, copied into the test's folder, with what was recorded of it."""

    def __init__(self, name):
        shutil.copytree(FORMAT_1 / "kinds" / "data", "data")
        for file in (FORMAT_1 / "kinds").glob(f"{name}.*"):
            shutil.copy(file, ".")
        self.name = name
        self.case = cases.CASES[name]
        self.path = Path(f"{name}.reel")
        self.expected = json.loads(Path(f"{name}.json").read_text())
        self.runs = [run["summary"]["run"] for run in self.expected["stored"]]
        self.exact = self.expected["machine"] == cases.machine()

    def differences(self, what, found):
        return differences(found, self.expected[what], exact=self.exact)


@pytest.fixture(params=cases.CASES)
def trainable(request):
    stored = Stored(request.param)
    if stored.name == "compiled" and not shutil.which(COMPILER):
        pytest.skip(f"compiling needs the C++ compiler {COMPILER}")
    if stored.case.dropout and not torch.backends.mkl.is_available():
        pytest.skip("a PyTorch without MKL draws other dropout masks")
    return stored


@pytest.mark.parametrize("name", cases.CASES)
def test_it_opens_whole_and_exports_its_weights_and_the_file_stays_as_it_was(name):
    stored = Stored(name)
    content = stored.path.read_bytes()
    found = [cases.stored(stored.path, run) for run in stored.runs]
    assert differences(found, stored.expected["stored"], exact=True) == []
    found = [cases.exported_weights(name, run) for run in stored.runs]
    assert differences(found, stored.expected["weights"], exact=True) == []
    with pytest.raises(InputError, match="has no run"):
        read_summary(stored.path, run=stored.runs[-1] + 1)
    assert stored.path.read_bytes() == content


@pytest.mark.parametrize("name", [name for name, case in cases.CASES.items() if case.onnx])
def test_its_onnx_export_gives_the_same_answers(name):
    stored = Stored(name)
    # ONNX Runtime chooses its own kernels, so its answers are never held to the last bit.
    assert differences(cases.onnx_answers(name), stored.expected["onnx"], exact=False) == []
    assert stored.path.read_bytes() == (FORMAT_1 / "kinds" / stored.path).read_bytes()


@pytest.mark.parametrize("name", [name for name, case in cases.CASES.items() if case.new_data])
def test_it_predicts_the_same(name):
    stored = Stored(name)
    assert stored.differences("predictions", cases.predictions(name)) == []
    assert stored.path.read_bytes() == (FORMAT_1 / "kinds" / stored.path).read_bytes()


def test_it_verifies(trainable):
    for run, recorded in zip(trainable.runs, trainable.expected["stored"], strict=True):
        verdict = verify(trainable.path, run=run, trust_code=True, **trainable.case.objects())
        assert verdict["weights_sha256"] == recorded["summary"]["weights_sha256"], verdict["message"]
        # Another machine replays it too, but may round its way to other weights.
        assert verdict["verified"] or not trainable.exact, verdict["message"]
    assert trainable.path.read_bytes() == (FORMAT_1 / "kinds" / trainable.path).read_bytes()


def test_a_plan_of_an_earlier_release_gives_no_warning_of_other_weights():
    earlier = Plan(device="cpu", processor="", threads=1, batch_size=8, torch="2.13.0", trainreel="0.1.0", data="")
    assert earlier.differences(earlier.model_copy(update={"trainreel": "0.2.0"})) == []
    assert earlier.differences(earlier.model_copy(update={"torch": "2.14.0"})) == ["PyTorch was 2.13.0 and is 2.14.0"]


def test_it_resumes_to_the_same_weights(trainable):
    found = [cases.resumed(trainable.name, run) for run in trainable.runs]
    assert trainable.differences("resumed", found) == []


def test_it_branches_to_the_same_weights_and_its_runs_stay_as_they_were(trainable):
    found = [cases.branched(trainable.name, run) for run in trainable.runs]
    assert trainable.differences("branched", found) == []
    found = [cases.stored(trainable.path, run) for run in trainable.runs]
    assert differences(found, trainable.expected["stored"], exact=True) == []


def test_the_same_calls_train_the_same_weights(trainable):
    trainable.case.train("fresh.reel")
    assert trainable.differences("fresh", [cases.trained("fresh.reel", run) for run in trainable.runs]) == []


def test_with_other_kernels_a_resume_is_within_the_tolerance():
    stored = Stored("regression")
    kernels = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
    command = [sys.executable, "-m", "trainreel.cli", "resume", stored.path, "--set", "stop.max_steps=22"]
    subprocess.run(command, env=os.environ | kernels, capture_output=True, check=True, timeout=180)
    assert read_summary(stored.path)["plan"]["processor"] != stored.expected["machine"]["processor"]
    assert differences([cases.trained(stored.path, 1)], stored.expected["resumed"], exact=False) == []


def test_the_tolerance_notices_a_slightly_different_optimizer():
    stored = Stored("regression")
    resume(stored.path, stored.case.further | {"optimizer.momentum": 0.89})
    found = differences([cases.trained(stored.path, 1)], stored.expected["resumed"], exact=False)
    assert any(line.startswith("/0/metrics/loss/") for line in found)
    assert any(line.startswith("/0/summary/train/loss") for line in found)
