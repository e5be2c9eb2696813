"""Small data that tests make, and the real files that they may read."""

import csv
import gzip
import json
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from trainreel.engine import InputError, read_metrics, read_summary
from trainreel.engine.analysis.examining import examined
from trainreel.engine.data.loaders.memory import in_memory_loader
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ignore_progress
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.replay import nearest_snapshot
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.training.commands import CommandQueue

ROOT = Path(__file__).parents[2]
SMALL = {"model.hidden": [8], "training.batch_size": 8}
BUSY = SMALL | {"model.dropout": 0.2, "model.batch_norm": True, "optimizer.kind": "rmsprop"}
EDITS = [(3, "optimizer.momentum", 0.5), (10, "optimizer.learning_rate", 0.01), (16, "training.shuffle", False)]
QUARTILE = {"data.task": "quartile", "model.hidden": [8], "optimizer.kind": "adam", "optimizer.learning_rate": 0.01}


def real(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is third-party data that lies outside the repository")
    return path


def reference(name):
    return json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


def blobs(rows=60, classes=3, columns=4, seed=0):
    random = np.random.RandomState(seed)
    y = np.arange(rows) % classes
    return (random.randn(rows, columns) + 1.5 * np.eye(classes, columns)[y]).astype(np.float32), y


def npz(name="data.npz", **arrays):
    np.savez(name, **(arrays or dict(zip("xy", blobs(), strict=True))))
    return Path(name).resolve()


def hdf5(name="data.h5", chunk=None, **arrays):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(name, "w") as file:
        for key, values in arrays.items():
            layout = {"chunks": (chunk, *np.shape(values)[1:]), "compression": "gzip"} if chunk else {}
            file.create_dataset(key, data=values, **layout)
    return Path(name).resolve()


def idx(name, values):
    content = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.astype("u1").tobytes()
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


def prose(name="text.txt", lines=60):
    Path(name).write_text("the quick brown fox jumps over the lazy dog\n" * lines)
    return Path(name).resolve()


def prepared(path, settings=None):
    return open_data(recipe_for(path, settings or {})).prepare(ignore_progress)


def builder():
    return Builder(CommandQueue(), lambda event: None)


@contextmanager
def rebuilt_run(path="a.reel"):
    """The newest run, at its last step."""
    reel = Reel(Path(path))
    with examined(builder(), run := reel.run()) as built:
        built.trainer.load_state_dict(nearest_snapshot(reel, run, run.outcome.saved_step)[0], run.edits)
        yield built


def untimed_metrics(path, **which):
    return {name: values for name, values in read_metrics(path, **which).items() if name != "seconds"}


def alter(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def flags(settings, edits=()):
    sets = [part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")]
    return sets + [part for step, key, value in edits for part in ("--at", f"{step}:{key}={json.dumps(value)}")]


def steps_so_far(path):
    try:
        return read_summary(path)["steps"]
    except InputError:
        return 0


def command(*arguments):
    return [sys.executable, "-m", "trainreel", *map(str, arguments)]


def run_command(*arguments):
    """In a process of its own."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=180)


def image(name, values, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(name, **options)


def image_folders(root="pictures", count=8, size=(10, 16), classes=("dark", "light")):
    random = np.random.RandomState(0)
    for level, label in enumerate(classes):
        for number in range(count):
            image(f"{root}/{label}/{number}.png", (random.randint(0, 99, (*size, 3)) + 70 * level).astype(np.uint8))
    return Path(root).resolve()


def rare_illness(rows=400):
    """A table in which 8% of the rows are ill, and overlap with those that are well."""
    x, is_ill = np.random.RandomState(0).randn(rows, 3).round(3), np.arange(rows) % 25 < 2
    return table(a=x[:, 0] + 2 * is_ill, b=x[:, 1], c=x[:, 2], state=np.where(is_ill, "ill", "well"))


def plants(name="plants.csv", rows=60, classes=("fern", "moss", "vine")):
    """A table with numbers, a category, gaps, and its target last."""
    x, y = blobs(rows)
    lines = [["height", "soil", "width", "kind"]]
    for row in range(rows):
        width = "" if row % 11 == 5 else f"{x[row, 1]:.2f}"
        lines.append([f"{1000 + 300 * x[row, 0]:.1f}", ("clay", "sand", "löss", "")[row % 4], width, classes[y[row]]])
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(lines)
    return Path(name).resolve()


def table(name="t.csv", **columns):
    """A CSV of these columns. One named `_` has no name in the header."""
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        header = ["" if heading == "_" else heading for heading in columns]
        csv.writer(file, lineterminator="\n").writerows([header, *zip(*columns.values(), strict=True)])
    return Path(name).resolve()


def finding(description, kind):
    [found] = [one for one in description.findings if one.kind == kind]
    return found


def rows_of(data, split="train"):
    """A split's inputs and target as the model gets them."""
    [batch] = in_memory_loader(data, 0, torch.device("cpu"), ignore_progress).batches(split, 10**6)
    return tuple(tensor.numpy() for tensor in batch.tensors)


def read_csv(name):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def screening(name="screen.csv", rows=400, seed=0):
    """A table in which a fifth of the rows are "ill", with a category, gaps, and 0 as a code for a missing dose."""
    random = np.random.RandomState(seed)
    is_ill = random.rand(rows) < 0.2
    level, dose = (random.randn(rows) + 1.5 * is_ill).round(3), (50 + 9 * random.randn(rows) + 8 * is_ill).round(1)
    return table(
        name,
        level=np.where(random.rand(rows) < 0.05, "", level.astype(str)),
        ward=random.choice(["east", "west", "north"], rows),
        dose=np.where(random.rand(rows) < 0.1, 0, dose),
        state=np.where(is_ill, "ill", "well"),
    )


def noisy_line(rows=1000):
    """y = 2x and standard normal noise."""
    random = np.random.RandomState(0)
    x = random.uniform(-2, 2, rows)
    np.savetxt("line.csv", np.column_stack([x, 2 * x + random.randn(rows)]), "%.4f", ",", header="x,y", comments="")
    return Path("line.csv").resolve()


def notes_on_training(run):
    """Return a run's notes, without the verdicts on its learning, which a very short run may or may not get."""
    verdicts = ("trivial baseline", "linear baseline", "still improving")
    return [note for note in run["notes"] if not any(words in note["text"] for words in verdicts)]
