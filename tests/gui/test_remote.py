"""The window on an experiment of another machine: through a real sshd, and through pipes where ssh is not the point."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from piped_ssh import RATE, PipedSsh, recording, watched_header
from samples import ROOT, SMALL, npz, steps_so_far, untimed_metrics
from sshd import TRAINREEL, Sshd, why_no_sshd

import trainreel
from trainreel.engine.experiment.following import Follower
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import Label, Outcome
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.remote import connection, serving
from trainreel.engine.remote import link as links
from trainreel.engine.remote.address import Address
from trainreel.gui.state.live import Phase
from trainreel.gui.worker import previews

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="an address holds a POSIX path")
REEL = Path("there/a.reel")
ENDLESS = {"training.max_steps_per_second": 100, "stop.max_epochs": "off", "data.validation_fraction": 0}


@pytest.fixture
def sshd(tmp_path_factory, monkeypatch):
    if reason := why_no_sshd():
        pytest.skip(reason)
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    monkeypatch.setenv("PATH", f"{server.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("SSH_ASKPASS", raising=False)
    monkeypatch.setattr(connection, "_owns_terminal", lambda: False)
    monkeypatch.setattr(links, "_RETRY_SECONDS", (0.1,))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def piped(app, monkeypatch):
    """Opens the test's file through pipes."""

    def open_it():
        app.session.open_address(Address.parse(f"ssh://box{REEL.resolve()}"))
        app.until(lambda: app.session.experiment.remote)

    open_it.ssh = PipedSsh(monkeypatch)
    monkeypatch.setattr(links, "_RETRY_SECONDS", (0.05,))
    REEL.parent.mkdir()
    return open_it


def ask_for(app, address, command):
    app.press("open_remote")
    dialog = app.dialog()
    app.fill(dialog.address, address)
    app.fill(dialog.command, command)
    app.click(dialog.go)


@contextmanager
def training(path):
    """A run that trains on a thread until the window stops it, or until the block fails."""

    class Ender(trainreel.Extension):
        period = 1

        def run(self, moment):
            if is_over.is_set():
                moment.stop()

    is_over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        summary = pool.submit(trainreel.train, npz(), path, SMALL | ENDLESS, extensions=[Ender()])
        try:
            yield summary
        finally:
            is_over.set()


def test_through_sshd_a_run_is_followed_edited_cut_off_and_picked_up_with_no_step_missing(app, sshd, monkeypatch):
    path = sshd.home / "a $(b) 'c'.reel"
    (sshd.home / ".bashrc").write_text("echo Welcome to box")
    with training(path) as summary:
        app.until(lambda: steps_so_far(path))
        ask_for(app, f"ssh://box/~/{path.name}", TRAINREEL)
        app.run_on()
        assert app.window.windowTitle() == f"ssh://box/~/{path.name} – Trainreel"
        app.type(RATE, 0.5)
        app.run_on()

        sshd.stop()
        app.until(lambda: "Trainreel keeps trying" in app.message)
        assert app.window.status.saved.text() == "no link to box"
        app.type(RATE, 0.25)
        cut_at = steps_so_far(path)
        app.until(lambda: steps_so_far(path) > cut_at)
        assert app.steps <= cut_at
        sshd.start()
        app.run_on()
        assert app.message.startswith("The link to box is back")

        with monkeypatch.context() as patch:
            patch.setattr(connection, "SILENCE_SECONDS", 1.0)
            with sshd.silent():
                app.until(lambda: "has not answered" in app.message)
        app.press("stop")
        app.settle()
    edits = summary.result()["edits"]
    assert (summary.result()["stop_reason"], [edit["value"] for edit in edits]) == ("stopped", [0.5, 0.25])
    assert [edit.step for edit in app.timeline.edits] == [edit["step"] for edit in edits]
    stored = untimed_metrics(path)
    assert stored["learning_rate"][edits[1]["step"] - 1 :][:2].tolist() == [0.5, 0.25]
    np.testing.assert_equal(app.timeline.steps.metrics["loss"].values, stored["loss"])


def test_through_sshd_each_failure_to_connect_says_what_to_do(app, sshd):
    def failure(command):
        app.session.open_address(Address.parse("ssh://box/~/none.reel"), command)
        app.settle()
        return app.message

    assert "On box: There is no experiment file" in failure(TRAINREEL)
    assert "box cannot find or run “no-such-trainreel”" in failure("no-such-trainreel")
    app.click(app.window.banner.offer)
    dialog = app.dialog()
    assert (dialog.address.text(), dialog.command.text()) == ("ssh://box/~/none.reel", "no-such-trainreel")
    app.fill(dialog.address, "ssh://box/~/b.reel")
    assert dialog.command.text() == TRAINREEL  # the one that has worked there
    dialog.reject()
    sshd.authorized_keys.write_text("")
    assert "box did not let you in" in failure(None)
    sshd.known_hosts.write_text("")
    assert "ssh does not know the host key of box" in failure(None)
    sshd.stop()
    assert "ssh could not reach box" in failure(None)
    assert app.session.phase is Phase.EMPTY


def test_what_needs_the_weights_is_greyed_and_the_file_and_an_export_are_fetched(app, piped, monkeypatch):
    shutil.copy(ROOT / "tests/formats/2/experiment.reel", REEL)
    shutil.copy(ROOT / "tests/formats/2/data.csv", REEL.parent)
    Reel(REEL).save_as(REEL)  # its runs now name that data by its whole path, which leads to it from here too
    read = []
    monkeypatch.setattr(previews, "array_previews", lambda *arguments, **options: read.append(arguments))
    piped()
    window, reason = app.window, "The weights and the data are on box."
    app.click_run(1)
    for name in "start save proceed step rewind try_edit repeat verify delete predict save_report".split():  # noqa: SIM905
        action = getattr(window.commands, name)
        assert (name, action.isEnabled(), reason in action.toolTip()) == (name, False, True)
    for view in (window.results, window.layers, window.spike, window.rate):
        window.stages.open(view)
        app.until(lambda view=view: reason in view.notice.text())
    app.settle()
    window.stages.open(window.data)
    app.settle()
    assert (read, app.field(RATE).editor.isEnabled()) == ([], False)

    app.press("save_as")
    app.answer("copy.reel")
    app.until(lambda: "Saved a copy" in app.message)
    app.press("export")
    dialog = app.dialog()
    dialog.format.setCurrentIndex(dialog.format.findData(".safetensors"))
    app.click(dialog.export)
    app.answer("model.safetensors")
    app.until(lambda: "Made and checked on box" in dialog.verdict.text())
    assert "load_file('model.safetensors')" in dialog.usage.toPlainText()
    assert Path("model.safetensors").exists()
    dialog.reject()
    app.click(window.banner.offer)
    app.until(lambda: window.windowTitle() == "copy – Trainreel")
    app.settle()
    assert Reel(Path("copy.reel")).snapshot(1, 12) == Reel(REEL).snapshot(1, 12)

    app.press("new")
    app.settle()
    assert [window.welcome.recent.item(row).text() for row in range(2)] == ["copy.reel", "a.reel on box"]
    window.commands.recent.aboutToShow.emit()
    window.commands.recent.actions()[1].trigger()
    app.until(lambda: app.session.experiment.remote and len(app.session.experiment.runs) == 4)


def test_names_go_both_ways_new_runs_appear_and_a_deleted_one_goes(app, piped):
    with recording(REEL) as (recorder, add):
        add(1, 5)
        recorder.end(Outcome(stop_reason="finished"))
    piped()
    app.session.experiment.relabel(app.session.selected, "from here", "")
    app.until(lambda: app.session.experiment.remote.mirror.runs[1].label.name == "from here")
    assert Reel(REEL).run().label.name == "from here"
    Reel(REEL).relabel(1, Label(name="from there"))
    app.until(lambda: app.timeline.run.label.name == "from there")
    with recording(REEL, watched_header(started="2030")) as (recorder, add):
        add(1, 3)
        app.until(lambda: app.live and app.live.run.id == 2)
        recorder.end(Outcome(stop_reason="finished"))
    Reel(REEL).delete(1)
    app.until(lambda: list(app.session.experiment.runs) == [2] and "read again" in app.message)


def test_while_the_link_is_down_the_window_says_what_waits_and_asks_before_dropping_it(app, piped):
    status, waiting = app.window.status, "Pause and the edit of Learning rate"
    with recording(REEL, watched_header(device="cpu")) as (_, add):
        add(1, 3)
        piped()
        app.until(lambda: app.live)
        piped.ssh.is_down = True
        app.until(lambda: status.phase.text() == "No link")
        app.press("pause")
        app.type(RATE, 0.5)
        app.until(lambda: status.details.text().startswith(f"Waiting to send {waiting}"))
        assert status.phase.text() == "No link"
        assert app.field(RATE).status == "● The edit waits for the link."
        for leave in (app.window.close, app.window.files.new, lambda: app.window.files.open_path(REEL)):
            leave()
            assert waiting in app.dialog().text()
            app.dialog().reject()
        piped.ssh.is_down = False
        app.until(lambda: status.phase.text() == "Pausing on CPU")  # since this run never takes its commands
        assert [request.command for request in Follower(Reel(REEL), 1).waiting()] == ["pause", "edit"]
        assert app.field(RATE).status == "● The edit applies before the next step."


@pytest.mark.parametrize("is_attended", [True, False])
def test_a_stop_that_waits_is_dropped_once_the_user_agrees_or_if_nobody_is_there(app, piped, is_attended):
    with recording(REEL) as (_, add):
        add(1, 3)
        piped()
        app.until(lambda: app.live)
        piped.ssh.is_down = True
        app.until(lambda: app.session.experiment.remote.trouble)
        app.press("stop")
        app.until(lambda: app.window.status.details.text().startswith("Waiting to send Stop"))
        app.session.may_ask = is_attended
        app.window.close()
        if is_attended:
            app.confirm("Drop and leave")
        app.until(app.window.isHidden)


def test_a_file_that_is_locked_but_not_made_is_waited_for_and_a_folder_is_called_one(app, piped):
    app.session.open_address(Address.parse(f"ssh://box{REEL.parent.resolve()}"))
    app.until(lambda: "is a folder" in app.message)
    assert f"trainreel import {REEL.parent.resolve()} --out logs.reel --follow" in app.message
    with holding(REEL):
        app.session.open_address(Address.parse(f"ssh://box{REEL.resolve()}"))
        app.until(lambda: app.window.status.phase.text().startswith("Waiting for the process that holds a.reel"))
        assert app.window.banner.offer.text() == "Cancel"
        shutil.copy(ROOT / "tests/formats/2/experiment.reel", "whole.reel")
        Path("whole.reel").rename(REEL)
        app.until(lambda: app.session.experiment.runs)


def test_the_status_names_no_device_for_a_fetch(app, piped, monkeypatch):
    may_copy = threading.Event()
    monkeypatch.setattr(serving, "_copy", lambda path, out: may_copy.wait(60))
    with recording(REEL, watched_header(device="cpu")) as (_, add):
        add(1, 3)
        piped()
        app.until(lambda: app.live)
        app.press("save_as")
        app.answer("copy.reel")
        app.until(lambda: app.window.status.phase.text() == "Waiting for box")
        app.click(app.window.banner.offer)
        app.until(lambda: app.window.status.phase.text() == "Training on CPU")
        may_copy.set()


def test_the_dialog_respells_what_scp_takes_and_forgets_that_once_the_text_changes(app):
    ask_for(app, "ada@gpu-box:runs/a.reel", "")
    dialog = app.dialog()
    assert dialog.warning.text().endswith("ssh://ada@gpu-box/~/runs/a.reel")
    app.fill(dialog.address, "ssh://")
    assert dialog.warning.isHidden()
    dialog.reject()


def test_connecting_can_be_cancelled_and_the_open_experiment_stays(app, monkeypatch):
    PipedSsh(monkeypatch).other_side = lambda read, out: read(1)
    app.drop(npz())
    ask_for(app, "ssh://box/a.reel", "trainreel")
    app.until(lambda: app.window.status.phase.text() == "Connecting to box")
    app.click(app.window.banner.offer)
    app.settle()
    assert (app.session.phase, app.session.experiment.name, app.message) == (Phase.IDLE, "data", "")
