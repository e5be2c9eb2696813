"""The machine's load in a run that Trainreel trains: it is recorded, and changes and joins nothing else."""

import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from samples import BUSY, SMALL, blobs, npz

from trainreel import branch, read_metrics, resume, train, verify
from trainreel.cli.main import main
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.tensorboard import export_events
from trainreel.engine.monitoring import load
from trainreel.engine.tasks.base import Task
from trainreel.engine.training import clock
from trainreel.engine.training.updaters import compiling, fused

RESULTS = ("weights_sha256", "best_step", "train", "validation")


@pytest.fixture
def eagerly(monkeypatch):
    """Each block brings a reading."""
    monkeypatch.setattr(load, "LEAST_SECONDS", 1e-9)
    monkeypatch.setattr(load, "_SHARE_OF_AGE", 0)


def readings(run=None):
    return [taken for taken in Reel(Path("a.reel")).run(run).measurements if taken.source == "machine"]


def test_readings_change_no_result_of_a_run_its_resume_or_its_branch(eagerly, monkeypatch):
    train(npz(), "a.reel", BUSY | {"stop.max_steps": 16})
    resumed = resume("a.reel", {"stop.max_steps": 30})
    branched = branch("a.reel", 20, keep_edits=True)
    assert verify("a.reel", run=1)["verified"]
    steps = [taken.step for taken in readings(1)]
    assert steps == sorted(set(steps))
    assert (steps[0] <= 16, steps[-1]) == (True, 30)
    assert [taken for taken in readings(2) if taken.step <= 20] == [taken for taken in readings(1) if taken.step <= 20]
    monkeypatch.setattr(load, "LEAST_SECONDS", math.inf)
    plain = train(npz(), "a.reel", BUSY | {"stop.max_steps": 30})
    assert not readings(3)
    for run in (resumed, branched):
        assert [run[key] for key in RESULTS] == [plain[key] for key in RESULTS]


def test_readings_have_columns_only_on_request_and_leave_a_users_metrics_their_names(eagerly, capsys):
    own = {"memory": 5.0, "machine_memory_gb": -1.0}
    train(blobs(), "a.reel", SMALL | {"stop.max_steps": 20}, metrics=lambda output, target: own)
    usual, more = read_metrics("a.reel"), read_metrics("a.reel", machine=True)
    added = list(more)[len(usual) :]
    assert (list(more)[: len(usual)], list(usual)[-1]) == (list(usual), "seconds")
    assert set(added) - {"machine_processor"} == {"machine_memory_gb_", "machine_data_wait"}
    assert (set(more["memory"]), set(more["machine_memory_gb"])) == ({5}, {-1})
    assert np.nanmin(more["machine_memory_gb_"]) > 0
    for flags, columns in (([], usual), (["--machine"], more)):
        assert main(["show", "a.reel", "--metrics", *flags]) == 0
        assert capsys.readouterr().out.splitlines()[0].split(",") == list(columns)


def test_readings_stay_out_of_the_terminals_log_and_tensorboards_file(eagerly, capsys):
    assert main(["train", str(npz()), "--out", "a.reel", "--set", "stop.max_steps=20"]) == 0
    printed = "".join(capsys.readouterr())
    assert readings()
    assert ("validation" in printed, "data_wait" in printed) == (True, False)
    pytest.importorskip("tensorboard")
    content = export_events(Reel(Path("a.reel")), 1, Path("a.tfevents")).path.read_bytes()
    assert (b"validation/" in content, b"machine/" in content) == (True, False)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_wait_for_data_is_the_share_of_the_time_spent_in_the_loader(monkeypatch, compiled):
    time = SimpleNamespace(now=0.0)

    def make_last(owner, name, seconds):
        method = getattr(owner, name)

        def slow(*arguments):
            time.now += seconds
            return method(*arguments)

        monkeypatch.setattr(owner, name, slow)

    monkeypatch.setattr(clock, "perf_counter", lambda: time.now)
    make_last(StreamingLoader, "get_batch", 0.75)
    make_last(Task, "training_step", 0.25)
    monkeypatch.setattr(compiling, "cpp_loop", lambda step, on_wait: step.advance)
    monkeypatch.setattr(fused, "why_not_compilable", lambda device: "")
    streamed = {"data.memory_mb": 0.001, "training.compile": compiled, "stop.max_steps": 6}
    run = train(npz(), "a.reel", SMALL | streamed)
    assert run["plan"]["compiled"] == compiled
    assert [taken.values["data_wait"] for taken in readings()] == [0.75] * 5
