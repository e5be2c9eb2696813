"""Desktop notices. None reaches a real desktop: a test takes them as they leave the window, or has a bus of its own."""

import math
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from outside_run import outside_run
from samples import SMALL, npz

from trainreel.gui.widgets.desktop import send_over_dbus

BUS = """<busconfig><type>session</type><listen>unix:dir={}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""


@pytest.fixture
def notices(app, monkeypatch):
    sent = []
    monkeypatch.setattr(app.window.notices.desktop, "notify", lambda *notice: sent.append(notice))
    return sent


def go_away(app):
    app.window.showMinimized()
    app.until(app.window.isMinimized)


def follow(app):
    app.drop_without_waiting("a.reel")
    app.until(lambda: app.live)
    go_away(app)


def test_a_trained_runs_end_brings_a_notice_only_in_the_background_and_not_after_a_stop(app, notices):
    app.train(npz(), SMALL | {"stop.max_steps": 5})
    assert notices == []
    go_away(app)
    app.session.draft.set({"stop.max_steps": 8})
    app.session.controller.start(app.session.experiment)
    app.settle()
    assert notices == [("Run 2 has ended", f"data: {app.timeline.run.outcome.message}")]
    app.session.draft.set({"stop.max_steps": "off", "stop.max_epochs": "off"})
    app.session.controller.start(app.session.experiment)
    app.run_on()
    app.session.controller.stop()
    app.settle()
    assert len(notices) == 1


def test_a_watched_loop_whose_loss_is_no_longer_finite_brings_one_notice_while_it_goes_on(app, notices):
    with outside_run(name="<b>big") as run:
        run.add_steps({"loss": [math.nan]})  # before the window came
        follow(app)
        for losses in ([1, None], [2, math.inf, math.nan], [math.nan]):
            run.add_steps({"loss": losses})
            app.until(lambda: app.steps == run.steps)
        assert notices == [("Run 1 has diverged", "a, <b>big: Its loss was not finite at step 5.")]
        run.end("diverged")
    app.settle()
    assert len(notices) == 1


def test_a_script_that_dies_brings_a_notice_and_one_that_is_no_longer_followed_does_not(app, notices):
    with outside_run():
        follow(app)
    app.settle()
    assert notices == [("Run 1 was interrupted", "a: The run was interrupted.")]
    with outside_run(path=Path("b.reel")):
        app.drop_without_waiting("b.reel")
        app.until(lambda: app.live)
        app.drop(npz())
    assert len(notices) == 1


@pytest.fixture
def service(monkeypatch):
    """A connection that owns the notification service's name, on a bus that can start no program."""
    blocking = pytest.importorskip("jeepney.io.blocking")
    if not shutil.which("dbus-daemon"):
        pytest.skip("a private bus needs dbus-daemon")
    with tempfile.TemporaryDirectory() as short_folder:
        Path("bus.conf").write_text(BUS.format(short_folder))
        command = ["dbus-daemon", "--config-file=bus.conf", "--print-address", "--nofork"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
            try:
                monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", daemon.stdout.readline().strip())
                with blocking.open_dbus_connection() as connection:
                    connection.bus_proxy.RequestName("org.freedesktop.Notifications")
                    yield connection
            finally:
                daemon.kill()


@pytest.mark.parametrize(("abilities", "body"), [(["body"], "<b>R&D"), (["body", "body-markup"], "&lt;b&gt;R&amp;D")])
def test_a_notice_is_escaped_only_for_a_service_that_reads_markup(service, abilities, body):
    from jeepney import MessageType, new_method_return

    def answer(signature, value):
        while (call := service.receive(timeout=60)).header.message_type is not MessageType.method_call:
            pass
        service.send(new_method_return(call, signature, (value,)))
        return call.body

    outdated = threading.Event()
    sender = threading.Thread(target=send_over_dbus, args=("Run 1 has ended", "<b>R&D", outdated), daemon=True)
    sender.start()
    answer("as", abilities)
    program, _, _, *texts = answer("u", 1)[:5]
    outdated.set()
    sender.join()
    assert (program, texts) == ("Trainreel", ["Run 1 has ended", body])


def test_with_no_session_bus_a_notice_is_dropped_without_an_error():
    sender = threading.Thread(target=send_over_dbus, args=("Run 1 has ended", "", threading.Event()), daemon=True)
    sender.start()
    sender.join(60)
    assert not sender.is_alive()
