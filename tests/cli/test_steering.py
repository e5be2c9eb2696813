"""`trainreel steer`, and a stop from outside. The runs train on other threads, and are reached through their files."""

import json
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from loops import learn, network
from samples import ROOT, SMALL, flags, npz

from trainreel import watch
from trainreel.cli.main import main
from trainreel.engine import branch, read_summary, resume, train, verify
from trainreel.engine.experiment import mailbox
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.lock import holding, is_held
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Outcome, now
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring import steering

REEL = Reel(Path("a.reel"))
ENDLESS = SMALL | {"stop.max_epochs": "off", "training.max_steps_per_second": 100}
WATCHED = ExternalHeader(
    kind="watched", source="loop.py", started=now(), abilities=("steer",), settings={"knobs.beta": 1.0}
)


@pytest.fixture
def steer(capsys):
    def call(*arguments, status=0):
        returned, printed = main(["steer", "a.reel", *map(str, arguments)]), capsys.readouterr()
        assert returned == status, printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    return call


@contextmanager
def in_background(function, *arguments, **options):
    """Yield the future of a call that trains a.reel, as soon as it holds the file. Its run may not have started."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function, *arguments, **options)
        while not (is_held(REEL.path) or future.done()):
            time.sleep(0.01)
        try:
            yield future
        finally:
            while not future.done():
                for run in REEL.live_runs() if REEL.path.exists() else ():
                    mailbox.send_if_live(REEL.path, run, [Request(command="stop")])
                time.sleep(0.05)


@pytest.fixture
def deaf_run():
    """Gives a function that starts a live run which never looks for commands, and returns its recorder."""
    with ExitStack() as cleanup:
        cleanup.enter_context(holding(REEL.path))

        def begin(header=WATCHED):
            recorder = cleanup.enter_context(closing(Recorder(REEL.path, header)))
            recorder.create()
            recorder.flush()
            return recorder

        yield begin


@pytest.fixture
def while_waiting(monkeypatch):
    """Gives a function that has something happen once `steer` has said what it waits for."""

    def arrange(happen):
        wait = steering._Polls.wait
        monkeypatch.setattr(steering, "PATIENCE_SECONDS", 0)
        monkeypatch.setattr(steering._Polls, "wait", lambda *arguments: (wait(*arguments), happen()))

    return arrange


def interrupt():
    raise KeyboardInterrupt


def test_a_run_is_paused_edited_stepped_continued_and_stopped(steer):
    with in_background(train, npz(), "a.reel", ENDLESS) as training:
        paused = steer("--pause", "--set", "optimizer.rho=.5", "--set", "optimizer.learning-rate=.25", "--json")
        at = paused["steps"]
        edits = [("optimizer.rho", 0.5), ("optimizer.learning_rate", 0.25)]
        assert paused["edits"] == [{"step": at, "setting": key, "value": value} for key, value in edits]
        assert (paused["paused"], paused["done"], read_summary("a.reel")["edits"]) == (True, True, paused["edits"])
        assert steer("--step") == f"Run 1 is paused at step {at + 1:,}.\n"
        assert steer("--continue", "--set", "training.validation_period=[20, 40]").startswith(
            f"Run 1, step {at + 1:,}: validation period"
        )
        assert not REEL.run().outcome.paused
        stopped = steer("--stop", "--json")
        summary = training.result()
    assert (stopped["stop_reason"], stopped["steps"]) == (summary["stop_reason"], summary["steps"])
    assert (summary["stop_reason"], summary["validation"] is None) == ("stopped", False)
    assert verify("a.reel")["verified"]


@pytest.mark.parametrize(
    "going_on", [resume, lambda path, settings: branch(path, 1, settings)], ids=["resume", "branch"]
)
def test_a_stop_from_outside_lets_the_call_return(going_on, steer):
    train(npz(), "a.reel", ENDLESS | {"stop.max_steps": 2})
    with in_background(going_on, "a.reel", {"stop.max_steps": "off"}) as training:
        steer("--stop")
        assert training.result()["stop_reason"] == "stopped"


def test_the_train_command_still_exits_with_130_when_it_is_stopped_from_outside():
    with in_background(main, ["train", str(npz()), "--out", "a.reel", *flags(ENDLESS)]) as command:
        steering.steer(REEL, None, steering.Orders(command="stop"), print)
        assert command.result() == 130


def test_bad_orders_send_nothing_and_a_refused_edit_keeps_the_run_paused(steer):
    with in_background(train, npz(), "a.reel", ENDLESS | {"data.validation_fraction": 0}):
        steer("--pause")
        for arguments, words in [
            (["--set", "optimizer.lr=1"], "Did you mean optimizer.learning_rate?"),
            (["--set", "optimizer.epsilon=-1"], "optimizer.epsilon must be"),
            (["--set", "model.hidden=4"], "cannot change during a run"),
            (["--set", "knobs.beta=4"], "has no knobs.beta"),
            (["--roll-back", 0], "Branch it instead"),
            (["--stop"], "only one of"),
            (["--run", 7], "has no run 7"),
        ]:
            assert words in steer("--continue", "--set", "optimizer.rho=.5", *arguments, status=2)
        assert (REEL.run().edits, Follower(REEL, 1).waiting()) == ((), [])
        answer = steer("--continue", "--set", "stop.patience=2", "--set", "optimizer.rho=.5", "--json", status=2)
        assert "needs validation rows" in answer["refused"]["stop.patience"]
        assert [edit["setting"] for edit in answer["edits"]] == ["optimizer.rho"]
        assert (answer["done"], answer["paused"]) == (False, True)
        assert answer["message"].endswith("So the run was not told to go on.")


def test_a_watched_loop_is_edited_rolled_back_and_stopped(steer):
    model, knobs = network(), {"beta": 1.0}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def loop():
        with watch("a.reel", model, optimizer, knobs=knobs) as run:
            while not run.stopping:
                run.step(learn(model, optimizer))
                time.sleep(0.005)

    with in_background(loop) as script:
        at = steer("--pause", "--set", "knobs.beta=2", "--json")["steps"]
        assert knobs == {"beta": 2}
        assert steer("--step") == f"Run 1 is paused at step {at + 1}.\n"
        assert "Choose from optimizer.learning_rate" in steer("--set", "optimizer.rho=.5", status=2)
        assert "no snapshot at step 99999. Choose 0" in steer("--roll-back", 99999, status=2)
        rolled = steer("--roll-back", 0, "--set", "optimizer.learning_rate=.25", "--json")
        assert rolled["edits"] == [{"step": 0, "setting": "optimizer.learning_rate", "value": 0.25}]
        assert (rolled["run"], rolled["paused"], REEL.live_runs()) == (2, True, [2])
        assert (optimizer.param_groups[0]["lr"], knobs) == (0.25, {"beta": 1})
        assert "not an exact replay" in rolled["message"]
        assert steer("--roll-back", 0, "--step").endswith("Run 3 is paused at step 1.\n")
        assert steer("--stop") == "Run 3 has ended. The loop was stopped after step 1.\n"
        script.result()


def test_a_loop_that_is_slow_to_act_on_a_stop_is_not_waited_for_without_end(steer, monkeypatch):
    monkeypatch.setattr(steering, "STOPPING_SECONDS", 0)
    may_end = threading.Event()

    def loop():
        with watch("a.reel") as run:
            while not run.stopping:
                run.step(1.0)
                time.sleep(0.005)
            may_end.wait(60)

    with in_background(loop):
        printed = steer("--stop")
        may_end.set()
    assert "ends when its script acts on run.stopping" in printed


def test_with_nothing_to_send_or_no_live_run_the_way_out_is_named(steer):
    assert "no experiment file" in steer("--pause", status=2)
    train(npz(), "a.reel", SMALL | {"stop.max_steps": 2})
    content = REEL.path.read_bytes()
    assert "nothing to send" in steer(status=2)
    assert "trainreel resume" in steer("--pause", status=2)
    assert REEL.path.read_bytes() == content


def test_of_several_live_runs_one_must_be_named(steer, deaf_run, while_waiting):
    while_waiting(interrupt)
    deaf_run(WATCHED.model_copy(update={"kind": "imported", "abilities": ()}))
    assert "cannot steer run 1" in steer("--pause", status=2)
    deaf_run()
    deaf_run()
    assert "Runs 1, 2 and 3 of a.reel are all training" in steer("--pause", status=2)
    assert "Waiting for run 3 to pause" in steer("--pause", "--run", 3, status=130)
    assert "Choose from knobs.beta" in steer("--set", "stop.patience=3", "--run", 3, status=2)


def test_ctrl_c_takes_back_its_own_commands_and_no_others(steer, deaf_run, while_waiting):
    deaf_run()
    Follower(REEL, 1).send(Request(command="pause"))
    while_waiting(interrupt)
    printed = steer("--set", "knobs.beta=2", "--stop", status=130)
    assert "next calls run.step()" in printed
    assert "The command to change knobs.beta was withdrawn" in printed
    assert Follower(REEL, 1).waiting() == [Request(command="pause")]


@pytest.mark.parametrize(
    ("arguments", "dies", "status"),
    [(["--set", "knobs.beta=2"], False, 1), (["--continue"], True, 1), (["--stop"], True, 1), (["--stop"], False, 0)],
)
def test_a_run_that_ends_or_dies_meanwhile_is_not_waited_for(arguments, dies, status, steer, deaf_run, while_waiting):
    recorder = deaf_run()
    while_waiting(recorder.close if dies else lambda: recorder.end(Outcome(stop_reason="finished")))
    answer = steer(*arguments, "--json", status=status)
    assert (answer["stop_reason"], answer["edits"]) == ("interrupted" if dies else "finished", [])
    assert ("ended before it could" in answer["message"]) == bool(status)


def test_a_format_1_file_stays_so_even_if_its_trainer_ends_as_a_command_is_left(steer, while_waiting):
    def version():
        with closing(sqlite3.connect("a.reel")) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    shutil.copy(next((ROOT / "tests" / "formats" / "1").rglob("killed.reel")), "a.reel")
    waiting = []
    while_waiting(lambda: (waiting.extend(Follower(REEL, 1).waiting()), interrupt()))
    with FileLock("a.reel.lock"):  # all that shows of a trainer of the first release
        assert "withdrawn" in steer("--pause", status=130)
    assert waiting == [Request(command="pause")]
    assert not mailbox.send_if_live(REEL.path, 1, waiting)
    assert version() == 1


def test_steering_and_listing_load_no_torch():
    script = (
        "import sys, trainreel; from trainreel.cli.main import main;"
        "assert main(['runs', 'a.reel']) == main(['steer', 'a.reel', '--set', 'optimizer.rho=.5', '--stop']) == 0;"
        "assert trainreel.read_runs('a.reel')[0]['edits']; assert not {'torch', 'IPython'} & sys.modules.keys()"
    )
    with in_background(train, npz(), "a.reel", ENDLESS):
        steering.steer(REEL, None, steering.Orders(command="pause"), print)
        subprocess.run([sys.executable, "-c", script], check=True)
