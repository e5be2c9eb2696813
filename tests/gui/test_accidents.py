import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from misbehaving import LINE, model_that
from samples import BUSY, flags, npz, steps_so_far

from trainreel.engine import read_summary, resume, train, user_frames, verify
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models import trust
from trainreel.gui.state.live import Phase

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps an open file, and has no such signal")
PATH = Path("a.reel")


def open_trained(app):
    first = train(npz(), PATH, BUSY | {"stop.max_steps": 5})
    app.drop(PATH)
    return first


def start_own_model(app, statement):
    app.drop(npz(), settings := model_that(statement))
    trust.choose(app.session.draft.recipe)
    app.press("start")
    return settings


@posix_only
@pytest.mark.parametrize("way_out", ["save as", "put back", "stop"])
def test_a_lost_file_holds_the_run_and_nothing_is_lost(app, way_out):
    first = open_trained(app)
    app.session.draft.set({"stop.max_steps": "off", "stop.max_epochs": "off", "training.max_steps_per_second": 100})
    app.settle()
    app.press("start")
    app.run_on()
    PATH.rename("away.reel") if way_out == "put back" else PATH.unlink()
    app.until(lambda: "renamed, moved or deleted" in app.message)
    assert (app.session.phase, app.window.status.phase.text()) == (Phase.STALLED, "Waiting for its file on CPU")
    held_at = app.steps
    if way_out == "stop":
        app.click(app.window.banner.alternative)
    else:
        if way_out == "save as":
            app.click(app.window.banner.offer)
            app.answer("b.reel")
        else:
            Path("away.reel").rename(PATH)
        app.until(lambda: app.steps > held_at + 5 and app.session.phase is Phase.TRAINING)
        app.press("stop")
    app.settle()
    name = {"save as": "b.reel", "put back": "a.reel", "stop": "a-recovered.reel"}[way_out]
    assert [path.name for path in Path().glob("*.reel*")] == [app.path.name] == [name]
    assert read_summary(name, run=1) == first
    assert read_summary(name)["saved_step"] == app.steps >= held_at
    assert verify(name)["verified"]


@posix_only
def test_save_as_writes_the_whole_of_an_idle_experiment_whose_file_has_gone(app):
    first = open_trained(app)
    PATH.unlink()
    app.press("start")
    app.until(lambda: "Put it back, or use Save as" in app.message)
    app.settle()
    app.press("save_as")
    app.answer("b.reel")
    app.settle()
    assert (Reel(Path("b.reel")).run_ids(), read_summary("b.reel")) == ([1], first)


def test_sys_exit_in_forward_fails_the_run_and_the_window_goes_on(app):
    start_own_model(app, "sys.exit()")
    app.settle()
    assert f"sys.exit() {LINE}" in app.message
    Path("mended").touch()
    app.press("proceed")
    app.settle()
    assert (app.steps, read_summary(app.path)["stop_reason"]) == (30, "max_steps")


@pytest.mark.parametrize("asked_by", ["stop", "closing"])
def test_an_endless_loop_brings_an_offer_to_quit_which_goes_if_the_loop_ends(app, monkeypatch, asked_by):
    monkeypatch.setattr(user_frames, "PATIENCE_SECONDS", 0.3)
    start_own_model(app, "loop()")
    try:
        app.until(Path("stuck").exists)
        app.press("stop") if asked_by == "stop" else app.window.close()
        app.until(lambda: "Your code has not returned (line 2" in app.message)
        assert app.window.banner.offer.text() == "Quit Trainreel"
    finally:
        Path("mended").touch()
    app.until(lambda: not app.message and not app.session.engine.busy)
    assert read_summary(app.path)["saved_step"] >= 12


@posix_only
@pytest.mark.parametrize("statement", ["time.sleep(0.01)", "loop()"])
def test_a_hang_up_closes_the_window_with_the_run_saved(statement):
    settings = model_that(statement) | {"stop.max_steps": "off", "stop.max_epochs": "off"}
    impatient = "user_frames.PATIENCE_SECONDS = user_frames.UNATTENDED_SECONDS = 1"
    program = (
        f"from trainreel.engine import user_frames; {impatient}; from trainreel.cli.main import main; exit(main())"
    )
    arguments = ["open", str(npz()), "--out", "a.reel", "--start", *flags(settings)]
    with subprocess.Popen([sys.executable, "-c", program, *arguments]) as window:
        while not (Path("stuck").exists() or steps_so_far(PATH) > 12):
            assert window.poll() is None
            time.sleep(0.05)
        window.send_signal(signal.SIGHUP)
    saved = read_summary(PATH)
    assert (window.returncode, saved["stop_reason"]) == (130, "stopped")
    assert saved["saved_step"] == (10 if statement == "loop()" else saved["steps"])
    Path("mended").touch()
    limit = {"stop.max_steps": saved["steps"] + 5}
    assert resume(PATH, limit)["weights_sha256"] == train(npz(), "whole.reel", settings | limit)["weights_sha256"]
