"""Makes `kinds/`: an experiment of every kind in format 1, and what the release that wrote them does with each.

It runs only against that release, and what it made is never made again. From outside any checkout:

    git -C REPOSITORY worktree add OLD 940ce78
    PYTHONPATH=OLD/packaging/typing python REPOSITORY/tests/formats/1/make.py
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import cases
import h5py
import numpy as np
from PIL import Image

from trainreel.engine import InputError, read_summary
from trainreel.engine.experiment.records import Label
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import FORMAT_VERSION
from trainreel.engine.runs.calling import call_with
from trainreel.engine.settings.recipe_files import recipe_for

KINDS = Path(__file__).resolve().parent / "kinds"
NET = """\
from torch import nn


class Net(nn.Module):
    def __init__(self, input_shape, outputs, width=8):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(input_shape[0], width), nn.Tanh())
        self.head = nn.Linear(width, outputs)

    def forward(self, x):
        return self.head(self.body(x))


def loss(output, target):
    return nn.functional.cross_entropy(output, target) + 0.01 * output.square().mean()


def metrics(output, target):
    return {"confidence": output.softmax(1).amax(1).mean()}
"""


def make_data():
    Path("data").mkdir()
    random = np.random.RandomState(0)
    y = np.arange(400) % 3
    x = (random.randn(400, 4) + 1.5 * np.eye(3, 4)[y]).astype(np.float32)
    np.savez("data/blobs.npz", x=x[:48], y=y[:48])
    with h5py.File("data/rows.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(16, 4))
        file.create_dataset("y", data=y.astype(np.uint8), chunks=(16,))

    plants, houses = ["height,soil,width,kind"], ["area,age,rent,price"]
    for row, (a, b, c, d) in enumerate(x[:50]):
        width = "" if row % 11 == 5 else f"{b:.2f}"
        kind = "fern" if row % 2 else ("fern", "moss", "vine")[y[row]]
        plants.append(f"{10 + 3 * a:.1f},{('clay', 'sand', 'löss', '')[row % 4]},{width},{kind}")
        houses.append(f"{8 + 2 * a:.2f},{5 + b:.2f},{900 + 90 * a - 30 * b + 9 * c:.1f},{30 + 6 * a - b + d:.2f}")
    Path("data/plants.csv").write_text("\n".join(plants) + "\n", encoding="utf-8")
    Path("data/houses.csv").write_text("\n".join(houses) + "\n", encoding="utf-8")
    Path("data/text.txt").write_text("a big bad cab hid a bag\nbad dice did add a badge\n" * 12)
    Path("data/net.py").write_text(NET)

    for level, label in enumerate(("dark", "light")):
        Path("data/pictures", label).mkdir(parents=True)
        for number in range(10):
            pixels = random.randint(0, 99, (5, 5, 3)) + 70 * level
            Image.fromarray(pixels.astype(np.uint8)).save(f"data/pictures/{label}/{number}.png")


def make_seeds(path):
    """Do what the window does for "Repeat over seeds", then label two runs and leave a draft."""
    for seed in cases.SEEDS:
        call = call_with(False)
        recipe = recipe_for("data/blobs.npz", cases.SMALL | {"training.seed": seed})
        call.finish(call.launcher.start(recipe, path, "three seeds"))
    Reel(path).relabel(1, Label(name="the keeper", notes="Löss first.\nThen sand."))
    Reel(path).relabel(3, Label(name="seed 5", hidden=True))
    Reel(path).keep_draft(recipe_for("data/blobs.npz", cases.SMALL | {"optimizer.rho": 0.7}))


def make_killed(path):
    """SIGKILL a paced run once steps and an edit after its last snapshot are in the file."""
    settings = cases.KILLED | {"training.max_steps_per_second": 12}
    call = f"train('data/blobs.npz', {str(path)!r}, {settings!r}, edits={cases.KILLED_EDITS!r})"
    trainer = subprocess.Popen([sys.executable, "-c", f"from trainreel.engine import train; {call}"])
    steps = 0
    while steps < 10 and trainer.poll() is None:
        time.sleep(0.05)
        with suppress(InputError):
            steps = read_summary(path)["steps"]
    trainer.kill()
    trainer.wait()
    assert read_summary(path)["stop_reason"] == "interrupted"


@contextmanager
def in_a_copy():
    with TemporaryDirectory() as folder, chdir(shutil.copytree(KINDS, Path(folder, "kinds"))):
        yield


def observed(name):
    case, path = cases.CASES[name], f"{name}.reel"
    expected = {"machine": cases.machine()}
    with in_a_copy():
        runs = Reel(Path(path)).run_ids()
        expected["stored"] = [cases.stored(path, run) for run in runs]
        expected["weights"] = [cases.exported_weights(name, run) for run in runs]
        if case.onnx:
            expected["onnx"] = cases.onnx_answers(name)
        if case.new_data:
            expected["predictions"] = cases.predictions(name)
        case.train("fresh.reel")
        expected["fresh"] = [cases.trained("fresh.reel", run) for run in runs]
    for observe in (cases.resumed, cases.branched):
        with in_a_copy():
            expected[observe.__name__] = [observe(name, run) for run in runs]
    return expected


def main():
    assert FORMAT_VERSION == 1, "this must run against the release that wrote format 1"
    shutil.rmtree(KINDS, ignore_errors=True)
    with TemporaryDirectory() as folder, chdir(folder):
        make_data()
        special = {"seeds": make_seeds, "killed": make_killed}
        for name, case in cases.CASES.items():
            special.get(name, case.train)(Path(f"{name}.reel"))
        shutil.copytree(folder, KINDS)
    for name in cases.CASES:
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in observed(name).items()]
        (KINDS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ |= {f"XDG_{kind}_HOME": home for kind in ("DATA", "CONFIG", "CACHE", "STATE")}
        main()
