import subprocess
from pathlib import Path

import numpy as np
import pytest
from outside_run import outside_run
from samples import BUSY, SMALL, command, flags, npz, steps_so_far, untimed_metrics

from trainreel.engine import read_summary, train, verify
from trainreel.engine.experiment.events import PAUSED
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Measurement, Outcome
from trainreel.engine.experiment.reel import Reel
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
    app.window.stages.open(app.window.results)
    app.until(lambda: app.window.results.is_showing_content)
    assert app.window.results.answer.step == paused_at
    app.window.results.pages.open(samples := app.window.results.samples)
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
    assert app.message == "“Patience” needs validation rows. Raise “Validation share”, or turn it off."
    trainer.kill()
    app.until(lambda: app.session.phase is Phase.IDLE)
    assert (app.window.banner.offer.text(), "interrupted" in app.message) == ("Continue", True)


def test_a_followed_runs_best_step_does_not_wait_for_a_snapshot(app):
    train(npz(), "done.reel", SMALL | {"stop.max_steps": 1})
    header = Reel(Path("done.reel")).run(1).header

    def validate(step, loss):
        run.add(MetricBlock(step, np.ones(1), np.ones(1), {"loss": Series(np.ones(1), np.ones(1))}))
        run.add(Measurement(step=step, epoch=1, seconds=1, source="validation", values={"loss": loss}))

    with outside_run(header=header) as run:
        validate(1, 0.9)
        assert follow(app).live.best_step == 1
        validate(2, 0.25)
        validate(3, 0.5)
        app.until(lambda: "step 2\n   Loss 0.25" in app.window.runs.result.text())
        assert "Another process is training run 1" in app.message
        app.session.controller.stop_following()
        app.until(lambda: not app.message)
        validate(4, 0.125)
        app.until(lambda: app.window.runs.items[1].text(1) == "0.125")


def test_an_offer_to_follow_a_run_ends_with_the_run(app):
    app.train(npz(), SMALL | {"stop.max_steps": 1})
    app.session.experiment.save(Path("a.reel").resolve())
    app.settle()
    with outside_run() as run:
        app.until(lambda: app.message == "Another process is training run 2.")
        run.end(message="The loop has finished.")
    app.until(lambda: app.message == "Run 2 has ended. The loop has finished.")


def test_a_loss_that_is_finite_again_ends_the_offer_to_roll_back(app):
    with outside_run(abilities=("steer", "roll_back")) as run:
        run.add_steps({"loss": [3, 2]})
        run.recorder.snapshot(Outcome(steps=2, saved_step=2), b"state")
        follow(app)
        run.add_steps({"loss": [1, np.inf]})
        app.until(lambda: "not been finite" in app.message)
        run.add_steps({"loss": [1]})
        app.until(lambda: app.message == "The loss of run 1 is finite again.")
