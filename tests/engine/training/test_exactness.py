"""A run is a function of its recipe, data and edits: stopping, killing and looking change nothing."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import (
    BUSY,
    EDITS,
    SMALL,
    blobs,
    command,
    flags,
    hdf5,
    npz,
    prose,
    run_command,
    steps_so_far,
    untimed_metrics,
)

from trainreel.engine import Extension, InputError, read_summary, resume, train
from trainreel.engine.settings.optimizer import OPTIMIZERS
from trainreel.engine.training.updaters import base as updater

SCHEDULES = [
    [],
    [{"kind": "exponential", "rate": 0.8}],
    [
        {"kind": "warmup", "start_value": 1e-4, "end": 4, "every": 2},
        {"kind": "cosine", "end": 40, "to": 1e-4, "every": "0.3 epoch"},
    ],
    [{"kind": "plateau", "patience": 1, "gamma": 0.5, "every": 3}],
    [{"kind": "step", "setting": "optimizer.weight_decay", "gamma": 0.5, "step": 2, "every": 5}],
]


def assert_same_run(path, other):
    one, two = read_summary(path), read_summary(other)
    for key in ("weights_sha256", "steps", "epochs", "best_step", "scored_step", "train", "validation", "stop_reason"):
        assert one[key] == two[key], key
    np.testing.assert_equal(untimed_metrics(path), untimed_metrics(other))


@st.composite
def runs(draw):
    kind = draw(st.sampled_from(list(OPTIMIZERS)))
    recipe = {"optimizer.kind": kind, "model.hidden": [5], "training.seed": draw(st.integers(0, 9))}
    recipe["training.validation_period"] = draw(st.sampled_from(["1 epoch", "0.4 epoch", 4, {"every": 3, "after": 7}]))
    changes = [("training.shuffle", False), ("training.shuffle", True), ("training.validation_period", 5)]
    if not OPTIMIZERS[kind].full_batch:
        recipe |= {
            "schedules": draw(st.sampled_from(SCHEDULES)),
            "optimizer.weight_decay": 0.01,
            "training.batch_size": draw(st.sampled_from([2, 7, 13, 16, 64])),
            "training.last_batch": draw(st.sampled_from(["keep", "wrap", "drop"])),
            "data.memory_mb": draw(st.sampled_from(["auto", 0.001])),
            "model.dropout": draw(st.sampled_from([0, 0.3])),
            "model.batch_norm": draw(st.booleans()),
        }
        changes += [("optimizer.learning_rate", 0.02), ("optimizer.clip_norm", 0.2), ("optimizer.weight_decay", 0.1)]
    edits = draw(st.lists(st.tuples(st.integers(0, 23), st.sampled_from(changes)), max_size=4))
    stops = draw(st.lists(st.integers(1, 23), min_size=1, max_size=2, unique=True))
    return recipe, [(step, *change) for step, change in edits], sorted(stops)


@settings(max_examples=50)
@given(runs())
def test_resumed_equals_unbroken(run):
    recipe, edits, stops = run
    with TemporaryDirectory(dir=Path.cwd()) as folder:
        x, y = blobs(59)
        data = hdf5(f"{folder}/d.h5", chunk=2, x=x, y=x[:, 0] * y if "marquardt" in recipe["optimizer.kind"] else y)
        whole, broken = Path(folder, "whole.reel"), Path(folder, "broken.reel")
        plan = train(data, whole, recipe | {"stop.max_steps": 24}, edits=edits)["plan"]
        assert (plan["window_rows"] is not None) == (recipe.get("data.memory_mb") == 0.001)
        train(data, broken, recipe | {"stop.max_steps": stops[0]}, edits=edits)
        for stop in [*stops[1:], 24]:
            resume(broken, {"stop.max_steps": stop})
        assert_same_run(whole, broken)


def test_a_run_stopped_mid_epoch_resumes_in_a_new_process_to_the_same_hash():
    train(npz(), "whole.reel", BUSY | {"stop.max_steps": 40}, edits=EDITS)
    assert train(npz(), "broken.reel", BUSY | {"stop.max_steps": 10}, edits=EDITS)["epochs"] % 1
    assert run_command("resume", "broken.reel", "--set", "stop.max_steps=40").returncode == 0
    assert_same_run("whole.reel", "broken.reel")


def test_a_language_model_resumes_with_its_hidden_state():
    recipe = {"model.hidden": [8, 8], "model.dropout": 0.1, "training.batch_size": 4, "data.window": 16}
    train(prose(), "whole.reel", recipe | {"stop.max_steps": 45})
    train(prose(), "broken.reel", recipe | {"stop.max_steps": 11})
    resume("broken.reel", {"stop.max_steps": 45})
    assert_same_run("whole.reel", "broken.reel")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither signal to send")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_killed_or_interrupted_run_goes_on_to_the_unbroken_result(name):
    number = signal.Signals[name]
    recipe = BUSY | {"stop.max_steps": 600, "training.snapshot_period": 130}
    edits = [*EDITS, (140, "optimizer.rho", 0.5), (599, "optimizer.rho", 0.7)]
    train(npz(), "whole.reel", recipe, edits=edits)
    paced = flags(recipe | {"training.max_steps_per_second": 100}, edits)
    with subprocess.Popen(
        command("train", "data.npz", "--out", "k.reel", *paced), stderr=subprocess.DEVNULL
    ) as process:
        while steps_so_far("k.reel") <= 140:
            assert process.poll() is None
            time.sleep(0.05)
        assert read_summary("k.reel")["stop_reason"] is None
        with pytest.raises(InputError, match="being trained elsewhere"):
            resume("k.reel")
        process.send_signal(number)
    reason, status = ("interrupted", -9) if number == signal.SIGKILL else ("stopped", 130)
    assert (read_summary("k.reel")["stop_reason"], process.returncode) == (reason, status)
    resume("k.reel", {"training.max_steps_per_second": "off"})
    assert_same_run("whole.reel", "k.reel")
    assert [path.name for path in Path().glob("k.reel*")] == ["k.reel"]


class Meddler(Extension):
    period = 2

    def run(self, moment):
        moment.model.eval()
        torch.rand(5)


@pytest.mark.parametrize(
    ("looking", "objects"),
    [
        ({"training.display_period": 7}, {}),
        ({"training.snapshot_period": 1}, {}),
        ({"training.validation_period": 1}, {}),
        ({"training.max_steps_per_second": 400}, {}),
        ({}, {"extensions": [Meddler()], "post_batch": lambda _: torch.rand(3)}),
    ],
)
def test_looking_changes_nothing(looking, objects):
    plain = train(npz(), "a.reel", BUSY | {"stop.max_steps": 30}, edits=EDITS)
    watched = train(npz(), "a.reel", BUSY | {"stop.max_steps": 30} | looking, edits=EDITS, **objects)
    assert watched["weights_sha256"] == plain["weights_sha256"]


def test_the_size_of_blocks_changes_nothing(monkeypatch):
    recipe = BUSY | {"stop.max_steps": 30, "stop.loss_goal": 0.01}
    train(npz(), "a.reel", recipe, edits=EDITS)
    monkeypatch.setattr(updater, "BLOCK_SECONDS", 0)
    train(npz(), "b.reel", recipe, edits=EDITS)
    assert_same_run("a.reel", "b.reel")


@pytest.mark.parametrize("change", [{"training.seed": 1}, {"training.shuffle": False}, {"model.dropout": 0.1}])
def test_the_hash_tells_different_runs_apart(change):
    base = BUSY | {"stop.max_steps": 5}
    assert train(npz(), "a.reel", base)["weights_sha256"] != train(npz(), "a.reel", base | change)["weights_sha256"]


def test_a_change_on_resuming_equals_an_edit_at_that_step():
    whole = train(npz(), "a.reel", SMALL | {"stop.max_steps": 20}, edits=[(9, "optimizer.rho", 0.5)])
    train(npz(), "b.reel", SMALL | {"stop.max_steps": 9})
    assert resume("b.reel", {"optimizer.rho": 0.5, "stop.max_steps": 20})["weights_sha256"] == whole["weights_sha256"]
