import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from misbehaving import LINE, model_that
from samples import SMALL, command, flags, npz, plants

from trainreel.cli.main import main
from trainreel.engine import read_summary, resume, train, user_frames

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal to send")
TRAIN = ["train", "data.npz", "--out", "a.reel"]


@pytest.fixture(autouse=True)
def data():
    npz()


def assert_resumes_to_the_unbroken_run(settings):
    Path("mended").touch()
    assert resume("a.reel")["weights_sha256"] == train("data.npz", "whole.reel", settings)["weights_sha256"]


@posix_only
@pytest.mark.parametrize("accident", ["hang-up", "closed pipe"])
def test_a_closed_terminal_or_pipe_saves_the_run(accident):
    settings = SMALL | {"stop.max_epochs": "off", "training.max_steps_per_second": 200}
    with subprocess.Popen(command(*TRAIN, *flags(settings)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        next(line for line in run.stdout if b"epoch" in line)
        if accident == "hang-up":
            run.send_signal(signal.SIGHUP)
            run.communicate()
    saved = read_summary("a.reel")
    assert (run.returncode, saved["stop_reason"]) == (130, "stopped")
    assert saved["saved_step"] == saved["steps"] > 0
    assert saved["validation"]


@posix_only
def test_a_signalled_export_leaves_nothing(monkeypatch, capsys):
    train("data.npz", "a.reel", SMALL | {"stop.max_steps": 2})
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert main(["export", "a.reel", "w.safetensors"]) == 130
    assert sorted(path.name for path in Path().iterdir()) == ["a.reel", "data.npz"]


def test_sys_exit_in_forward_fails_the_run_and_names_the_line(capsys):
    settings = model_that("sys.exit()")
    assert main([*TRAIN, *flags(settings), "--json"]) == 1
    run = json.loads(capsys.readouterr().out)
    assert (run["stop_reason"], run["saved_step"]) == ("failed", 10)
    assert f"sys.exit() {LINE}" in run["message"]
    assert_resumes_to_the_unbroken_run(settings)


@pytest.mark.parametrize("place", ["first batch", "import", "prediction"])
def test_sys_exit_outside_training_is_no_success(place, capsys):
    settings = model_that("sys.exit(0)", after=-1)
    arguments = [*TRAIN, *flags(settings)]
    if place == "import":
        Path("net.py").write_text("import sys\nsys.exit(0)\n")
    elif place == "prediction":
        Path("mended").touch()
        assert main(arguments) == 0
        Path("mended").unlink()
        arguments = ["predict", "a.reel", "data.npz", "--out", "answers.csv"]
    assert main(arguments) in (1, 2)
    assert "sys.exit(0) (line " in capsys.readouterr().err


@posix_only
def test_a_second_ctrl_c_quits_an_endless_loop_and_keeps_the_last_snapshot():
    settings = model_that("loop()")
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*TRAIN, *flags(settings), "--json"), **piped) as run:
        while not Path("stuck").exists():
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        assert "Ctrl+C again" in next(line for line in run.stderr if "has not returned (line 2" in line)
        run.send_signal(signal.SIGINT)
        printed = json.loads(run.communicate()[0])
    assert (run.returncode, printed["stop_reason"], printed["saved_step"]) == (130, "stopped", 10)
    assert [path.name for path in Path().glob("a.reel*")] == ["a.reel"]
    assert_resumes_to_the_unbroken_run(settings)


@posix_only
def test_a_polite_kill_leaves_an_endless_loop_without_asking(monkeypatch):
    monkeypatch.setattr(user_frames, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(user_frames, "UNATTENDED_SECONDS", 0.3)
    settings = model_that("import signal; signal.raise_signal(signal.SIGTERM); time.sleep(60)")
    with pytest.raises(KeyboardInterrupt):
        train("data.npz", "a.reel", settings)
    assert f"your code had not returned {LINE}" in read_summary("a.reel")["message"]
    assert_resumes_to_the_unbroken_run(settings)


def test_control_characters_in_names_are_spelt_out(capsys):
    name = "\x1b]0;title\x07\x9b2J"
    plants(classes=("fern", "moss", name))
    Path("plants.csv").write_text(Path("plants.csv").read_text("utf-8").replace("soil", f"soil{name}"), "utf-8")
    for *arguments, status in (
        ["inspect", "plants.csv", 0],
        ["inspect", "plants.csv", "--set", "data.target=nothing", 2],
        ["train", "plants.csv", "--out", "a.reel", "--set", "stop.max_steps=2", "--set", f"data.target=soil{name}", 0],
        ["show", f"{name}.reel", 2],
    ):
        assert main(arguments) == status
        printed = "".join(capsys.readouterr())
        assert set(printed).isdisjoint("\x1b\x07\x9b")
        assert arguments[0] == "train" or r"\u001b]0;title\u0007\u009b2J" in printed
    assert main(["inspect", "plants.csv", "--json"]) == 0
    assert name in json.loads(capsys.readouterr().out)["classes"]
