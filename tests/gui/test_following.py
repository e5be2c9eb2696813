import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import BUSY, command, flags, npz, steps_so_far, untimed_metrics

from trainreel.engine import read_summary, verify
from trainreel.engine.experiment.events import PAUSED
from trainreel.gui.state.live import Phase

ENDLESS = {"training.max_steps_per_second": 100, "stop.max_epochs": "off", "data.validation_fraction": 0}


@pytest.fixture
def trainer():
    line = command("train", npz(), "--out", "a.reel", *flags(BUSY | ENDLESS))
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        yield process
        process.kill()


def follow(app):
    app.window.files.open_path(Path("a.reel").resolve())
    app.until(lambda: app.live)
    return app


def test_the_window_follows_and_steers_a_run_in_another_process_and_leaves_it_training(launch, trainer):
    app = launch()
    app.until(lambda: steps_so_far("a.reel"))
    follow(app).run_on()
    assert not app.window.commands.start.isEnabled()
    app.type("optimizer.learning_rate", 0.004)
    app.run_on()
    [edit] = read_summary("a.reel")["edits"]
    assert (edit["value"], app.timeline.edits[0].step) == (0.004, edit["step"])
    app.press("pause")
    app.until(lambda: app.session.activity == PAUSED)
    paused_at = steps_so_far("a.reel")
    app.press("step")
    app.until(lambda: app.steps == paused_at + 1)
    app.window.tabs.setCurrentWidget(app.window.results)
    app.until(lambda: app.window.results.is_showing_content)
    assert app.window.results.answer.step == paused_at
    app.window.results.open_page(samples := app.window.results.samples)
    samples.gallery.view.setCurrentIndex(samples.gallery.view.model().index(0, 0))
    samples.buttons.exclude.trigger()
    app.until(lambda: not app.session.selected.waiting)
    assert read_summary("a.reel")["edits"][-1]["value"] == [int(samples.gallery.samples[0].id)]
    app.press("proceed")
    app.run_on()
    app.window.close()
    app.until(app.window.isHidden)
    left_at = steps_so_far("a.reel")
    app.until(lambda: steps_so_far("a.reel") > left_at)

    again = follow(launch())
    again.run_on()
    again.press("stop")
    again.settle()
    assert (trainer.wait(60), again.timeline.run.outcome.stop_reason) == (130, "stopped")
    np.testing.assert_equal(again.timeline.steps.metrics["loss"].values, untimed_metrics("a.reel")["loss"])
    assert verify("a.reel")["verified"]


def test_a_refused_edit_and_a_killed_trainer_are_reported(app, trainer):
    app.until(lambda: steps_so_far("a.reel"))
    follow(app).type("stop.patience", 3)
    app.until(lambda: not app.session.controller.link.pending)
    assert app.message == "stop.patience needs validation rows. Raise data.validation_fraction, or turn it off."
    trainer.kill()
    app.until(lambda: app.session.phase is Phase.IDLE)
    assert (app.window.banner.offer.text(), "interrupted" in app.message) == ("Continue", True)
