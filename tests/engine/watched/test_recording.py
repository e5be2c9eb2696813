"""A watched loop is recorded whole, and trains as it would unwatched."""

import logging
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from loops import REEL, digest, hand, learn, network, wait_until
from safetensors.torch import load_file
from torch import nn
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader

import trainreel
from trainreel import InputError
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.viewers import mark_as_shown
from trainreel.engine.export.exporting import export_weights
from trainreel.engine.monitoring import load
from trainreel.engine.runs.building import Builder
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.serialization import weights_sha256
from trainreel.engine.watched import recording, starting, writer


@pytest.fixture
def loop():
    model = network()
    return model, torch.optim.Adam(model.parameters(), 0.01)


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_a_loop_ends_with_the_same_weights_and_random_state_watched_and_unwatched():
    def train(watching):
        model = network()
        random.seed(0)
        np.random.seed(0)
        optimizer = torch.optim.AdamW(model.parameters())
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=40)
        every = {"training.snapshot_period": 7}
        run = trainreel.watch("run.reel", model, optimizer, settings=every) if watching else None
        losses = []
        for _ in DataLoader(range(40), shuffle=True):
            losses.append(learn(model, optimizer))
            scheduler.step()
            if run:
                run.step(losses[-1])
            if run and len(losses) % 10 == 0:
                run.validation(losses[-1])
        if run:
            run.close()
        return digest(model), random.random(), np.random.rand(), torch.rand(1), [loss.item() for loss in losses]

    unwatched, step = train(False), LRScheduler.step
    assert train(True) == unwatched
    summary = trainreel.read_summary("run.reel")
    assert (summary["steps"], summary["stop_reason"], summary["weights_sha256"]) == (40, "finished", unwatched[0])
    assert trainreel.read_metrics("run.reel")["loss"].tolist() == unwatched[-1]
    assert {0, 7, 14, 21, 28, 35, 40} <= set(REEL.snapshot_steps(1))
    assert LRScheduler.step is step


def test_values_are_taken_as_they_are_at_the_step_and_may_come_and_go(caplog):
    total = torch.zeros(1)
    with trainreel.watch("logs/new/run.reel", name="first") as run:
        run.step(total.add_(1), epoch=0.5, rare=None)
        run.step(total.add_(1), rare=np.float32(0.25), many=torch.ones(3), text="0.5")
        run.step({"loss": 3, "train/kl": np.array([7.0])}, epoch=1, many=torch.ones(3))
    metrics = trainreel.read_metrics("logs/new/run.reel")
    np.testing.assert_equal(
        [metrics[name] for name in ("loss", "epoch", "rare", "train/kl")],
        [[1, 2, 3], [0.5, 0.5, 1], [np.nan, 0.25, np.nan], [np.nan, np.nan, 7]],
    )
    assert not {"many", "text"} & metrics.keys()
    many, text = warnings_in(caplog)
    assert "many is not recorded, since it is a tensor of 3 values" in many
    assert "of the type str" in text
    assert trainreel.read_summary("logs/new/run.reel")["name"] == "first"


def test_an_accuracy_in_per_cent_is_remarked_on_once(caplog):
    with trainreel.watch("run.reel") as run:
        for accuracy in (1.0, 93.0, 94.0):
            run.step(accuracy=accuracy)
    assert warnings_in(caplog) == ["accuracy is 93, and is shown as 9300%. Give it from 0 to 1."]


def test_names_past_the_limit_are_left_out_with_one_warning(caplog):
    with trainreel.watch("run.reel") as run:
        run.step(**{f"m{number}": 1.0 for number in range(300)})
    assert len(REEL.history(1).steps.metrics) == 256
    assert len(warnings_in(caplog)) == 1


@pytest.mark.parametrize("suffix", [".safetensors", ".pt", ".h5"])
def test_the_best_and_the_last_weights_export_for_the_plain_model(suffix, loop):
    model, optimizer = loop
    at = {}
    with trainreel.watch("run.reel", nn.DataParallel(model), optimizer, settings={"stop.monitor": "accuracy"}) as run:
        for step, accuracy in enumerate([0.5, 0.9, float("nan"), 0.7], 1):
            run.step(learn(model, optimizer))
            run.validation(loss=-step, accuracy=accuracy)
            at[step] = digest(model)
    best, last = (trainreel.export_weights("run.reel", f"w{suffix}", weights=which) for which in (None, "last"))
    assert [(each["step"], each["weights_sha256"]) for each in (best, last)] == [(2, at[2]), (4, at[4])]
    assert trainreel.read_summary("run.reel")["validation"] == {"loss": -2, "accuracy": 0.9}
    with pytest.raises(InputError, match=r"only watched.*Export its weights as \.safetensors"):
        trainreel.export_weights("run.reel", "w.onnx")
    assert not Path("w.onnx").exists()


def test_several_models_are_saved_by_their_names_and_a_lazy_one_once_it_has_weights():
    models = {"maker": nn.LazyLinear(2), "judge": nn.Linear(2, 1)}
    with trainreel.watch("run.reel", models) as run:
        run.step(models["judge"](models["maker"](torch.ones(3))))
    trainreel.export_weights("run.reel", "w.safetensors")
    assert weights_sha256(load_file("w.safetensors")) == digest(nn.ModuleDict(models))
    usage, built = export_weights(REEL, 1, Path("w.pt"), None).usage, {}
    exec(usage.replace("...", "nn.Linear(3, 2)", 1).replace("...", "nn.Linear(2, 1)"), built)
    assert digest(built["model"]["judge"]) == digest(models["judge"])
    assert REEL.run().metadata.model.name == "LazyLinear (maker) and Linear (judge)"


def test_an_optimizer_of_another_model_and_a_loop_with_no_steps_are_remarked_on(loop, caplog):
    trainreel.watch("run.reel", network(), loop[1]).close()
    mismatch, no_steps = warnings_in(caplog)
    assert "trains none of this model's parameters" in mismatch
    assert "Call run.step()" in no_steps


def test_a_loop_whose_losses_have_other_names_diverges_too():
    with trainreel.watch("run.reel") as run:
        for judged in (1.0, float("nan"), 1.0, None, float("nan"), float("inf")):
            run.step(loss_g=0.5, D_Loss=judged, other=float("nan"))
    assert REEL.run().outcome.message == "The loss has not been finite since step 5."


def test_the_layers_norms_come_from_the_snapshots(loop):
    model, optimizer = loop
    first = torch.cat([model[0].weight.flatten(), model[0].bias]).norm().item()
    with trainreel.watch("run.reel", model, optimizer) as run:
        run.step(learn(model, optimizer))
    before, after = RunInspector(Builder(CommandQueue(), lambda event: None), REEL, 1).layers(with_history=True)
    assert [(layer.name, layer.kind) for layer in after.layers] == [
        ("0", "Linear"),
        ("1", "BatchNorm1d"),
        ("4", "Linear"),
    ]
    assert before.layers[0].measures == {"weight_norm": pytest.approx(first)}
    gradient = torch.cat([model[4].weight.grad.flatten(), model[4].bias.grad]).norm().item()
    assert after.layers[2].measures["gradient_norm"] == pytest.approx(gradient)


def test_a_model_too_large_for_snapshots_is_still_watched_and_says_how_to_have_them():
    with trainreel.watch("run.reel", nn.Linear(20_000, 20_000, device="meta")) as run:
        run.step(1.0)
    assert "about 4.5 GB. To have them, set training.snapshot_budget_mb" in REEL.run().notes[0].text
    with pytest.raises(InputError, match="no snapshots"):
        trainreel.export_weights("run.reel", "w.pt")


def test_snapshots_that_outrun_the_disk_give_way_but_for_the_best_and_the_last():
    with trainreel.watch("run.reel", nn.Linear(1, 1), settings={"training.snapshot_period": 1}) as run:
        wait_until(lambda: REEL.snapshot_steps(1))
        with store.transaction(REEL.path, write=True):  # which holds the writer up
            for step in range(1, 101):
                run.step(1.0)
                run.validation(abs(step - 5))
        wait_until(lambda: 100 in REEL.snapshot_steps(1))
    assert len(REEL.snapshot_steps(1)) < 50
    assert {5, 100} <= set(REEL.snapshot_steps(1))


def test_a_validation_without_the_monitored_value_says_how_to_choose_another(caplog):
    with trainreel.watch("run.reel") as run:
        run.step()
        run.validation(val_loss=1.0)
        run.validation(val_loss=0.5)
    [warning] = warnings_in(caplog)
    assert "with val_loss as the name" in warning
    assert REEL.run().outcome.best_step is None


@pytest.mark.parametrize(
    ("error", "loss", "reason", "words"),
    [
        (ZeroDivisionError("oops"), 1.0, "failed", "failed after step 2. ZeroDivisionError: oops"),
        (KeyboardInterrupt(), 1.0, "stopped", "stopped after step 2"),
        (SystemExit(0), 1.0, "finished", "ended after step 2"),
        (SystemExit(0), float("inf"), "diverged", "not been finite since step 2"),
    ],
)
def test_the_run_says_how_the_loop_ended_and_the_error_goes_on_to_the_script(error, loss, reason, words, loop):
    def script():
        with trainreel.watch("run.reel", *loop) as run:
            run.step(1.0)
            run.step(loss)
            raise error

    with pytest.raises(type(error)):
        script()
    outcome = REEL.run().outcome
    assert (outcome.stop_reason, outcome.saved_step) == (reason, 2)
    assert words in outcome.message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"path": "run.txt"}, "ends in .reel"),
        ({"path": nn.ReLU()}, "takes the file first"),
        ({"name": 3}, "name is text"),
        ({"model": "net"}, "got a str as its model"),
        ({"optimizer": [object()]}, "as its optimizer"),
        ({"knobs": {"beta": "high"}}, "not a finite number"),
        ({"settings": {"optimizer.rho": 0.5}}, "takes no optimizer.rho"),
        ({"settings": {"stop.monitor": "bleu"}}, "Set stop.direction"),
    ],
)
def test_a_wrong_argument_is_refused_before_anything_is_written(arguments, words):
    with pytest.raises(InputError, match=words):
        trainreel.watch(**{"path": "run.reel"} | arguments)
    assert not list(Path().iterdir())


def test_a_file_that_cannot_be_had_gives_one_warning_and_the_loop_goes_on(loop, caplog):
    with holding(REEL.path), trainreel.watch("run.reel", *loop, knobs={"beta": 2}) as run:
        for _ in range(3):
            run.step(learn(*loop))
            run.validation(1.0)
        assert (run.stopping, run.knobs) == (False, {"beta": 2})
    [warning] = warnings_in(caplog)
    assert "your training goes on. run.reel is being trained elsewhere" in warning


def test_a_full_disk_gives_one_warning_ends_a_pause_and_loses_no_step_once_there_is_room(disk, caplog, monkeypatch):
    monkeypatch.setattr(recording, "_RETRY_SECONDS", 0)
    with trainreel.watch("run.reel", nn.Linear(100, 100)) as run:
        wait_until(lambda: REEL.snapshot_steps(1))
        disk.full.add("run.reel")
        for step in range(2000):
            run.step(step)
        run.validation(1.0)
        hand(run, "pause")
        run.step(2000)
        disk.full.clear()
        wait_until(lambda: REEL.run().outcome.steps == 2001)
    [warning] = warnings_in(caplog)
    assert "Your training goes on" in warning
    assert trainreel.read_metrics("run.reel")["loss"].tolist() == list(range(2001))
    with pytest.raises(InputError, match=r"no snapshot of its weights at step 2,000\. Export the last"):
        trainreel.export_weights("run.reel", "w.pt")
    assert trainreel.export_weights("run.reel", "w.pt", weights="last")["step"] == 2001


def test_a_snapshot_that_does_not_fit_takes_no_curves_with_it(monkeypatch, caplog):
    put = store.Transaction.put

    def no_room_for_snapshots(self, table, run, key, body):
        if table == "snapshots" and key:
            raise store.CannotWrite("The disk is full.")
        put(self, table, run, key, body)

    monkeypatch.setattr(store.Transaction, "put", no_room_for_snapshots)
    with trainreel.watch("run.reel", nn.Linear(1, 1)) as run:
        run.step(1.0)
    outcome = REEL.run().outcome
    assert (outcome.steps, outcome.saved_step, outcome.stop_reason) == (1, 0, "finished")
    assert len(warnings_in(caplog)) == 1


@pytest.mark.parametrize("broken", [(recording, "as_block"), (starting.LoopControl, "end_step")])
def test_a_fault_of_trainreels_on_either_thread_gives_one_warning(broken, loop, caplog, monkeypatch):
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    with trainreel.watch("run.reel", *loop) as run:
        run.step(learn(*loop))
        wait_until(lambda: not REEL.live_runs())
        run.step(learn(*loop))
    [warning] = warnings_in(caplog)
    assert "your training goes on. ZeroDivisionError" in warning


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps an open file from being deleted")
def test_a_run_whose_folder_is_deleted_is_saved_elsewhere(loop, caplog):
    with trainreel.watch("out/run.reel", *loop) as run:
        run.step(1.0)
        wait_until(lambda: Reel(Path("out/run.reel")).snapshot_steps(1))
        shutil.rmtree("out")
        run.step(2.0)
    [warning] = warnings_in(caplog)
    saved = warning.partition("saved as ")[2].removesuffix(".")
    assert trainreel.read_metrics(saved)["loss"].tolist() == [1, 2]
    assert trainreel.export_weights(saved, "w.pt")["step"] == 2


def test_the_wait_for_a_data_loader_is_recorded_with_the_machines_load(monkeypatch):
    monkeypatch.setattr(load, "LEAST_SECONDS", 0)
    monkeypatch.setattr(writer, "_TICK_SECONDS", 0.02)

    def waits():
        return [taken.values.get("data_wait", 0) for taken in REEL.run().measurements if taken.source == "machine"]

    with trainreel.watch("run.reel") as run:
        for _ in DataLoader(range(10_000), collate_fn=lambda _: time.sleep(0.005) or 0):
            run.step(1.0)
            if any(waits()):
                break
    assert 0 < max(waits()) <= 1


def test_window_opens_the_app_on_the_file_unless_one_shows_it(monkeypatch):
    started = []
    monkeypatch.setattr(starting.subprocess, "Popen", lambda command, **_: started.append(command) or threading.local())
    with trainreel.watch("run.reel", window=True):
        assert REEL.live_runs() == [1]
    with mark_as_shown(REEL.path):
        trainreel.watch("run.reel", window=True).close()
    assert started == [[sys.executable, "-m", "trainreel", "open", str(Path("run.reel").absolute())]]


SCRIPT = """
import os, sys, time, torch, trainreel
model = torch.nn.Linear(1, 1)
ending = trainreel.watch("ended.reel", model)
ending.step(1.0)
assert not {"PySide6", "pyqtgraph"} & set(sys.modules)
if os.fork() == 0:
    os.chdir("..")
    run = trainreel.watch(sys.argv[1], model)
    for step in range(500):
        run.step(step)
    print(os.getpid(), flush=True)
    time.sleep(600)
raise ValueError("the end")
"""


@pytest.mark.skipif(os.name == "nt", reason="one process serves both cases by forking")
def test_a_script_with_no_with_block_is_closed_at_its_end_and_a_killed_one_keeps_its_steps():
    """The loop is stuck after its last step, so only the writer's own commits can have saved it."""
    command = [sys.executable, "-c", SCRIPT, str(REEL.path.absolute())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        child = int(script.stdout.readline())
        try:
            wait_until(lambda: REEL.run().outcome.steps == 500)
        finally:
            os.kill(child, signal.SIGKILL)
    assert wait_until(lambda: REEL.run().outcome.stop_reason) == "interrupted"
    assert trainreel.read_metrics("run.reel")["loss"].tolist() == list(range(500))
    assert "cut short, and is saved to step 0" in trainreel.export_weights("run.reel", "w.pt")["warnings"][0]
    ended = trainreel.read_summary("ended.reel")
    assert (ended["stop_reason"], ended["saved_step"]) == ("failed", 1)
    assert "ValueError: the end" in ended["message"]


def test_no_commit_names_a_best_step_without_its_snapshot(loop, monkeypatch):
    """A kill may come after any of them."""
    write, commits = Recorder._write, []

    def write_and_look(recorder, writes, outcome):
        write(recorder, writes, outcome)
        commits.append((REEL.run(1).outcome.best_step, REEL.snapshot_steps(1)))

    monkeypatch.setattr(Recorder, "_write", write_and_look)
    with trainreel.watch(REEL.path, *loop) as run:
        for step in range(3):
            run.step(loss=learn(*loop))
            run.validation(loss=-step)
    assert {best for best, _ in commits} == {None, 1, 2, 3}
    assert [best for best, snapshots in commits if best is not None and best not in snapshots] == []
