"""Commands pressed while the engine is still busy with earlier ones reach the experiment that they were meant for."""

import gc
import shutil
import weakref
from pathlib import Path
from threading import Event

import pytest
from samples import BUSY, SMALL, npz, plants

from trainreel.engine import read_summary, train
from trainreel.engine.data.prepare.opening import OpenedData
from trainreel.engine.experiment.reel import Reel

SHORT = SMALL | {"stop.max_steps": 12}


@pytest.fixture
def reading(launch, monkeypatch):
    """While `reading.may_end` is clear, the engine thread is held in the middle of reading any data."""

    class Reading:
        has_begun, may_end = Event(), Event()

    def held(*arguments):
        Reading.has_begun.set()
        Reading.may_end.wait(60)
        return prepare(*arguments)

    prepare = OpenedData.prepare
    monkeypatch.setattr(OpenedData, "prepare", held)
    Reading.may_end.set()
    yield Reading
    Reading.may_end.set()


def hold(reading):
    reading.has_begun.clear()
    reading.may_end.clear()


def stored(name):
    return {number: read_summary(name, run=number)["weights_sha256"] for number in Reel(Path(name)).run_ids()}


def two_runs(name):
    for seed in (5, 6):
        train(npz(), name, SHORT | {"training.seed": seed})
    return stored(name)


def test_a_run_started_while_save_as_waits_goes_to_the_new_name(app, reading):
    hold(reading)
    app.drop_without_waiting(plants())
    app.until(reading.has_begun.is_set)
    app.press("save_as")
    app.answer("mine.reel")
    app.press("start")
    reading.may_end.set()
    app.settle()
    assert app.window.windowTitle() == "mine – Trainreel"
    assert list(stored("mine.reel")) == list(app.window.runs.items) == [1]


def test_new_run_pressed_while_another_file_opens_changes_neither_file(reading, app):
    train(plants(), "a.reel", SHORT)
    a, b = stored("a.reel"), two_runs("b.reel")
    app.drop("a.reel")
    hold(reading)
    app.type("data.validation_fraction", 0.3)
    app.until(reading.has_begun.is_set)
    app.drop_without_waiting("b.reel")
    app.try_to_press("start")
    reading.may_end.set()
    app.settle()
    assert (app.window.windowTitle(), list(app.window.runs.items)) == ("b – Trainreel", [1, 2])
    assert (stored("a.reel"), stored("b.reel")) == (a, b)


@pytest.mark.parametrize("pressed", ["while it stops", "before the system opens a file"])
@pytest.mark.parametrize("then", ["b.reel", "data.npz"])
def test_a_delete_confirmed_late_never_reaches_the_next_experiment(app, then, pressed):
    a, b = two_runs("a.reel"), two_runs("b.reel")
    app.drop("a.reel", {"training.max_steps_per_second": 100, "stop.max_steps": "off", "stop.max_epochs": "off"})
    app.press("start")
    app.run_on()
    app.click_run(1)
    if pressed == "while it stops":
        app.drop_without_waiting(then)
        is_asked = app.try_to_press("delete")
    else:
        is_asked = app.try_to_press("delete")
        app.window.files.open_path(Path(then).resolve())  # as macOS does for a double-clicked file
    app.until(lambda: app.window.windowTitle().startswith(Path(then).stem))
    if is_asked:
        app.confirm("Delete")
    app.settle()
    assert (stored("b.reel"), stored("a.reel")[1]) == (b, a[1])
    assert not is_asked or "no longer open" in app.message


def test_a_reopened_trial_exports_the_branch_that_was_kept(launch):
    first = launch()
    first.start_paced(npz(), BUSY | {"training.max_steps_per_second": 300})
    first.press("try_edit")
    first.fill(first.dialog().steps, 20)
    first.click(first.dialog().go)
    first.until(lambda: "95% interval" in first.message)
    first.press("save")
    first.answer("a.reel")
    first.settle()
    first.click(first.window.banner.alternative)
    first.window.close()
    app = launch()
    app.drop("a.reel")
    app.press("export")
    assert (app.dialog().windowTitle(), read_summary("a.reel", run=2)["name"]) == ("Export run 2", "control")
    app.dialog().reject()


def test_a_branch_confirmed_late_starts_no_run_in_either_experiment(app):
    a, b = two_runs("a.reel"), two_runs("b.reel")
    app.drop("a.reel")
    app.press("rewind")
    app.window.files.open_path(Path("b.reel").resolve())
    app.settle()
    app.click(app.dialog().go)
    app.settle()
    assert (stored("a.reel"), stored("b.reel"), "no longer open" in app.message) == (a, b, True)


def test_of_two_files_opened_at_once_the_second_wins(app):
    two_runs("a.reel")
    app.drop_without_waiting("a.reel")
    app.drop(plants())
    assert (app.window.windowTitle(), app.window.runs.items) == ("plants (unsaved) – Trainreel", {})


def test_a_disk_that_fills_while_the_run_stops_keeps_the_experiment_open_to_be_saved(app, disk):
    two_runs("b.reel")
    app.start_paced(npz(), {"model.hidden": [256]})
    disk.full.add(app.path.name)
    app.drop_without_waiting("b.reel")
    app.until(lambda: "nothing lost" in app.message)
    app.press("save_as")
    app.answer("roomy.reel")
    app.until(lambda: app.window.windowTitle() == "roomy – Trainreel")
    app.try_to_press("stop")
    app.settle()
    assert read_summary("roomy.reel")["saved_step"] == app.steps


def test_an_unsaved_experiment_that_was_left_can_be_opened_again_and_is_not_kept_in_memory(app):
    app.train(npz(), SHORT)
    app.window.stages.open(app.window.results)
    app.until(lambda: app.window.results.is_showing_content)
    left = weakref.ref(app.session.experiment)
    app.drop(plants())
    gc.collect()
    assert (app.message.startswith("Your last experiment was not saved"), left()) == (True, None)
    app.click(app.window.banner.offer)
    app.settle()
    assert app.steps == 12


def test_an_unsaved_experiment_can_be_discarded(app):
    app.train(npz(), SHORT)
    path = app.path
    Path(f"{path}.1.lock").touch()  # as a killed run leaves it
    app.press("new")
    app.click(app.window.welcome.discard)
    app.confirm("Discard")
    app.settle()
    assert (list(path.parent.iterdir()), app.window.welcome.unsaved.count()) == ([], 0)


def test_looking_at_a_format_1_experiment_leaves_it_as_it_was(app):
    for name in ("experiment.reel", "data.csv"):
        shutil.copy(Path(__file__).parents[1] / "formats" / "1" / name, name)
    stored = Path("experiment.reel").read_bytes()
    app.drop("experiment.reel")
    app.click_run(1)
    app.window.stages.open(app.window.results)
    app.until(lambda: app.window.results.is_showing_content)
    app.press("new")
    app.settle()
    assert Path("experiment.reel").read_bytes() == stored
