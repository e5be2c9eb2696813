"""Makes `experiment.reel`, which has something in every table of format 2, and `expected.json`, what is in it.

    python tests/formats/2/make.py

Once format 2 is released, the files that this made are never made again.
"""

import json
import shutil
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from trainreel.engine import branch, read_metrics, read_summary, train
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import Artifact, MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Group, Label, Measurement, Outcome
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.tables import FORMAT_VERSION
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.recipe_files import recipe_for

HERE = Path(__file__).resolve().parent
REEL = Path("experiment.reel")
SETTINGS = {"model.hidden": [3], "training.batch_size": 8, "stop.max_steps": 12}
STARTED = "2026-01-01T00:00:00+00:00"
KEYS = (
    *("run", "steps", "stop_reason", "best_step", "weights_sha256", "train", "validation", "edits"),
    *("name", "remarks", "parent", "branch_step"),
)


def record(header, columns, *others):
    metrics = {name: Series(np.array(values, float), np.ones(3, np.float32)) for name, values in columns.items()}
    with holding(REEL), closing(Recorder(REEL, header)) as recorder:
        for item in (MetricBlock(1, np.full(3, np.nan), np.arange(3.0), metrics), *others):
            recorder.add(item)
        recorder.end(Outcome(stop_reason="finished"))


def make():
    train("data.csv", REEL, SETTINGS, edits=[(4, "optimizer.rho", 0.8)])
    branch(REEL, 7, {"optimizer.kind": "adam", "training.batch_size": 6})
    reel = Reel(REEL)
    reel.relabel(2, Label(name="with Adam", notes="Smaller batches too."))
    reel.keep_artifact(1, "example", Artifact({"threshold": 0.25}, {"ids": np.array([2, 5])}))
    reel.keep_group("two loops", Group(kind="sweep", definition={"vary": {"knobs.beta": [1, 2]}}))
    record(
        ExternalHeader(
            kind="watched",
            source="loop.py",
            started=STARTED,
            group="two loops",
            place={"candidate": 0},
            abilities=("steer",),
            settings={"knobs.beta": 1.0},
        ),
        {"loss": [3, 2, 1]},
        Edit(step=2, setting="knobs.beta", value=0.5),
        Measurement(step=3, epoch=np.nan, seconds=2, source="machine", values={"processor": 0.5}),
    )
    record(ExternalHeader(kind="imported", source="logs", started=STARTED), {"step": [0, 50, 900], "loss": [6, 5, 4]})
    reel.keep_draft(recipe_for("data.csv", SETTINGS))


def expected(run):
    summary = read_summary(REEL, run=run)
    return {key: summary[key] for key in KEYS} | {"losses": read_metrics(REEL, run=run)["loss"].tolist()}


if __name__ == "__main__":
    assert FORMAT_VERSION == 2, "this must run against code that writes format 2"
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copy(HERE.parent / "1" / "data.csv", ".")
        make()
        lines = [json.dumps(expected(run)) for run in Reel(REEL).run_ids()]
        Path("expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
        for file in Path().iterdir():
            shutil.copy(file, HERE)
