"""The window with runs that Trainreel only watched or imported. The test itself writes them, as their script would."""

import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Outcome, now

MIXED = Path(__file__).parents[1] / "formats" / "2"
REEL = Path("a.reel")
RATE = "optimizer.learning_rate"
WATCHED = ExternalHeader(
    kind="watched",
    source="loop.py",
    started=now(),
    abilities=("steer",),
    settings={RATE: 0.1, "optimizer.momentum": 0.9, "training.display_period": 2, "knobs.beta": 1.0},
    optimizer="SGD",
    device="cpu",
    expected_steps=8,
)


@contextmanager
def recording(header=WATCHED):
    with holding(REEL), closing(Recorder(REEL, header)) as recorder:
        recorder.create()
        recorder.flush()
        yield recorder


def record(recorder, first, **columns):
    count = len(next(iter(columns.values())))
    metrics = {name: Series(np.array(values, float), np.ones(count, np.float32)) for name, values in columns.items()}
    recorder.add(MetricBlock(first, np.full(count, np.nan), np.arange(first, first + count) / 4, metrics))
    recorder.flush()


@pytest.fixture
def mixed(app):
    """Runs 1 and 2 were trained, 3 was watched, and 4 was imported."""
    shutil.copy(MIXED / "experiment.reel", REEL)
    shutil.copy(MIXED / "data.csv", ".")
    app.drop(REEL)
    return app


def test_every_kind_of_run_can_be_selected_under_every_tab_and_viewing_writes_nothing(mixed):
    content, window = REEL.read_bytes(), mixed.window
    for number in (3, 4):
        mixed.click_run(number)
        for index in range(window.tabs.count()):
            window.tabs.setCurrentIndex(index)
            mixed.qtbot.wait(10)
            mixed.settle()
    assert window.runs.result.text().startswith("Imported from logs")
    window.close()
    mixed.until(window.isHidden)
    assert REEL.read_bytes() == content


def test_a_live_run_with_no_loss_and_no_epochs_is_followed(app):
    with recording() as recorder:
        app.drop_without_waiting(REEL)
        app.until(lambda: app.live)
        record(recorder, 1, reward=[1, 2, 3, 4])
        status = app.window.status
        app.until(lambda: status.details.text() == "step 4 of 8  ·  4.00 steps/s  ·  0:01 left")
        assert (status.phase.text(), status.bar.value()) == ("Training on CPU", 500)
        recorder.end(Outcome(stop_reason="finished"))
    app.settle()
    assert status.phase.text() == "Finished on CPU"
