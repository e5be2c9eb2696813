"""Rewinding is exact: a branch is the run that would have been, had it been steered so."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BUSY, EDITS, SMALL, alter, blobs, notes_on_training, npz, prose, untimed_metrics
from torch import nn

from trainreel.engine import Extension, InputError, branch, export_weights, read_summary, resume, train, verify
from trainreel.engine.experiment.events import Activity
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.recipe import export_recipe
from trainreel.engine.monitoring.recovery import RATE, recovery
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.training.commands import CommandQueue

PARENT = BUSY | {"stop.max_steps": 30, "training.snapshot_period": 11}
RESULTS = ("weights_sha256", "steps", "epochs", "best_step", "train", "validation", "stop_reason")


def results(summary):
    return {key: summary[key] for key in RESULTS}


@settings(max_examples=12)
@given(
    step=st.integers(0, 30),
    change=st.sampled_from([("optimizer.rho", 0.7), ("training.shuffle", False), ("training.validation_period", 2)]),
    keep=st.booleans(),
    more=st.sampled_from(
        [
            {"schedules": [{"kind": "plateau", "patience": 1, "gamma": 0.5, "every": 3}]},
            {"training.last_batch": "wrap", "schedules": [{"kind": "exponential", "rate": 0.8}]},
            {"data.memory_mb": 0.001, "training.snapshot_period": "off"},
        ]
    ),
)
def test_a_branch_equals_its_parent_or_a_fresh_run_with_that_edit(step, change, keep, more):
    with TemporaryDirectory(dir=Path.cwd()) as folder:
        data, path = npz(f"{folder}/d.npz"), Path(folder, "a.reel")
        parent = train(data, path, PARENT | more, edits=EDITS)
        assert results(branch(path, step, keep_edits=True)) == results(parent)
        np.testing.assert_equal(untimed_metrics(path, run=2), untimed_metrics(path, run=1))
        edits = [*(edit for edit in EDITS if keep or edit[0] < step), (step, *change)]
        fresh = train(data, path, PARENT | more, edits=edits)
        assert results(branch(path, step, dict([change]), keep_edits=keep, run=1)) == results(fresh)
        np.testing.assert_equal(untimed_metrics(path, run=4), untimed_metrics(path, run=3))
        assert read_summary(path, run=1) == parent


def test_a_branch_at_an_edits_own_step_undoes_it():
    plain = train(npz(), "a.reel", PARENT)
    train(npz(), "a.reel", PARENT, edits=[(11, "optimizer.learning_rate", 0.5)])
    undone = branch("a.reel", 11)
    assert (results(undone), undone["edits"], undone["parent"], undone["branch_step"]) == (results(plain), [], 2, 11)


def test_a_branch_that_keeps_the_edits_stops_where_its_parent_was_stopped():
    stopped = train(npz(), "a.reel", BUSY | {"stop.max_seconds": 0.15}, edits=EDITS)
    again = branch("a.reel", 2, keep_edits=True)
    assert (again["steps"], again["weights_sha256"]) == (stopped["steps"], stopped["weights_sha256"])


@pytest.mark.parametrize("last_batch", ["keep", "wrap", "drop"])
@pytest.mark.parametrize(
    "changes",
    [
        {"training.batch_size": 20},
        {"optimizer.learning_rate": 0.02, "optimizer.kind": "adam", "training.batch_size": 5},
        {"optimizer.kind": "quasi_newton"},
    ],
)
def test_a_branch_with_another_optimizer_or_batch_size_resumes_verifies_and_saves_as_a_recipe(changes, last_batch):
    train(npz(), "a.reel", SMALL | {"stop.max_steps": 25, "training.last_batch": last_batch})
    whole = branch("a.reel", 10, changes)
    assert whole["weights_sha256"] != read_summary("a.reel", run=1)["weights_sha256"]
    epochs = untimed_metrics("a.reel")["epoch"]
    assert (np.diff(epochs) > 0).all()
    if "training.batch_size" in changes and last_batch == "wrap":
        assert np.diff(epochs)[10:] * 54 == pytest.approx(changes["training.batch_size"])
    branch("a.reel", 10, changes | {"stop.max_steps": 10}, run=1)
    resume("a.reel", {"stop.max_steps": 14})
    assert results(resume("a.reel", {"stop.max_steps": 25})) == results(whole)
    assert verify("a.reel")["verified"]
    export_recipe(Reel(Path("a.reel")), None, Path("again.toml"))
    assert results(train("again.toml", "b.reel")) == results(whole)


def test_a_new_optimizer_starts_with_no_state():
    """Adam's first step moves every weight by the rate, whatever its gradient."""
    (x, y), model = blobs(), nn.Linear(4, 3)
    train((x, y), "a.reel", {"optimizer.kind": "rmsprop", "stop.max_steps": 9, "stop.restore_best": False}, model=model)
    before = model.weight.detach().clone()
    branch("a.reel", 9, {"optimizer.kind": "adam", "stop.max_steps": 10}, data=(x, y), model=model)
    np.testing.assert_allclose((model.weight.detach() - before).abs(), 0.001, rtol=1e-3)


def test_a_language_model_branches_with_its_hidden_state():
    recipe = {"model.hidden": [8], "training.batch_size": 4, "data.window": 16, "stop.max_steps": 12}
    parent = train(prose(), "a.reel", recipe)
    assert results(branch("a.reel", 7)) == results(parent)
    with pytest.raises(InputError, match="cuts the text into streams"):
        branch("a.reel", 7, {"training.batch_size": 2})


class Halver(Extension):
    period, stage = 5, "change"

    def run(self, moment):
        moment.edit(RATE, moment.setting(RATE) / 2)


@pytest.mark.parametrize("keep", [False, True])
def test_an_extension_makes_each_of_its_edits_once_in_a_branch(keep):
    parent = train(npz(), "a.reel", PARENT | {"training.snapshot_period": 5}, extensions=[Halver()])
    again = branch("a.reel", 10, keep_edits=keep, extensions=[Halver()])
    assert (results(again), again["edits"]) == (results(parent), parent["edits"])


@pytest.mark.parametrize(
    ("step", "changes", "words"),
    [
        (31, {}, "Choose a step from 0 to 30"),
        (-1, {}, "Choose a step from 0 to 30"),
        (5, {"model.hidden": [3]}, "Start a new run"),
        (5, {"training.batch_size": "auto"}, "Give a number"),
        (5, {"training.batch_size": 1}, "Batch norm cannot"),
        (5, {"optimizer.kind": "sgd", "optimizer.rho": 0.5}, "SGD does not use rho"),
        (5, {"optimizer.kind": "quasi_newton"}, "dropout and batch norm"),
    ],
)
def test_a_branch_that_cannot_be_made_leaves_the_file_alone(step, changes, words):
    train(npz(), "a.reel", PARENT)
    content = Path("a.reel").read_bytes()
    with pytest.raises(InputError, match=words):
        branch("a.reel", step, changes)
    assert Path("a.reel").read_bytes() == content


def replayed_share(step, run):
    """The progress that a branch reports while it replays."""
    events = []
    with Launcher(Builder(CommandQueue(), events.append)).branch(Path("a.reel"), run, BranchRequest(step)):
        return [event.share for event in events if isinstance(event, Activity) and "Replaying" in event.name]


def test_deleting_a_parent_frees_its_space_and_leaves_its_branches_whole():
    train(npz(), "a.reel", PARENT | {"model.hidden": [200], "training.snapshot_period": 2}, edits=EDITS)
    branch("a.reel", 20, {"optimizer.rho": 0.5, "training.snapshot_period": "off"})
    last = branch("a.reel", 25, {"optimizer.rho": 0.6})
    reel, metrics, size = Reel(Path("a.reel")), untimed_metrics("a.reel"), Path("a.reel").stat().st_size
    assert replayed_share(12, run=3) == []  # its grandparent has a snapshot there
    reel.delete(2)
    assert (read_summary("a.reel")["parent"], read_summary("a.reel")["branch_step"]) == (1, 20)
    reel.delete(1)
    assert Path("a.reel").stat().st_size < size / 2
    assert read_summary("a.reel") == last | {"parent": None, "branch_step": None}
    np.testing.assert_equal(untimed_metrics("a.reel"), metrics)
    assert verify("a.reel")["verified"]
    assert export_weights("a.reel", "w.pt")["step"] == last["best_step"]
    shares = replayed_share(12, run=3)
    assert (shares, shares[0]) == (sorted(shares), 0)
    again = branch("a.reel", 12, keep_edits=True)
    assert (again["run"], results(again)) == (4, results(last))


def test_a_branch_passes_over_a_damaged_snapshot_and_says_so():
    parent = train(npz(), "a.reel", PARENT)
    alter("a.reel", "UPDATE snapshots SET body = zeroblob(9) WHERE step = 22")
    again = branch("a.reel", 22)
    assert results(again) == results(parent)
    assert "step 22 is damaged" in again["notes"][0]["text"]


def test_a_replay_that_cannot_be_exact_is_announced_before_it_begins(monkeypatch):
    train(npz(), "a.reel", PARENT)
    export_recipe(Reel(Path("a.reel")), None, Path("again.toml"))
    monkeypatch.setattr("torch.__version__", "9.9")
    events = []
    with Launcher(Builder(CommandQueue(), events.append)).branch(Path("a.reel"), 1, BranchRequest(5)) as live:
        said = [getattr(event, "text", None) or event.name for event in events]
        assert "and is 9.9" in said[said.index("Replaying to step 5") - 1]
        live.train()
    assert [plan.step for plan in Reel(Path("a.reel")).run().header.plans] == [0, 5]
    assert verify("a.reel")["verified"]
    assert "and is 9.9" in train("again.toml", "a.reel")["notes"][0]["text"]
    npz(**dict(zip("xy", blobs(seed=1), strict=True)))
    assert "the data is not the same" in train("again.toml", "a.reel")["notes"][0]["text"]


def test_a_recipe_repeats_what_auto_chose_and_ends_where_the_run_did():
    recipe = BUSY | {"stop.max_seconds": 0.1, "training.threads": 2, "data.memory_mb": 0.001}
    run = train(npz(), "a.reel", recipe, edits=[*EDITS, (5, "stop.max_seconds", 0.15)])
    Path("elsewhere").mkdir()
    export_recipe(Reel(Path("a.reel")), None, Path("elsewhere/again.json"))
    again = train("elsewhere/again.json", "b.reel", {"training.threads": "auto", "data.memory_mb": "auto"})
    assert (again["weights_sha256"], again["plan"]) == (run["weights_sha256"], run["plan"])
    assert notes_on_training(again) == []


@pytest.mark.parametrize(
    ("settings", "edits", "expected"),
    [
        ({RATE: 0.05}, [(70, RATE, 300)], (70, 0.05)),
        ({RATE: 0.05}, [(60, RATE, 0.02), (70, RATE, 3000), (71, RATE, 2000)], (70, 0.02)),
        ({RATE: 1e6}, [], (0, 0.01)),
        ({RATE: 0.01, "schedules": [{"kind": "exponential", "rate": 1.05, "every": 1}]}, [], None),
    ],
)
def test_recovery_goes_back_to_before_the_blow_up_with_a_lower_rate(settings, edits, expected):
    x, y = blobs()
    recipe = SMALL | {"optimizer.kind": "sgd", "stop.max_steps": 400} | settings
    assert train(npz(x=x, y=x[:, 0] + 0.5 * y), "a.reel", recipe, edits=edits)["stop_reason"] == "diverged"
    reel = Reel(Path("a.reel"))
    steps = reel.history(1).steps
    way_back = recovery(reel.run(), steps)
    assert expected in (None, (way_back.step, way_back.learning_rate))
    assert steps.metrics["loss"].values[: way_back.step].max(initial=0) < 10
    assert way_back.learning_rate <= steps.metrics["learning_rate"].values[-1] / 9.9
    recovered = branch("a.reel", way_back.step, {RATE: way_back.learning_rate, "stop.max_steps": way_back.step + 50})
    assert recovered["stop_reason"] == "max_steps"


def test_an_experiment_moved_with_its_data_branches_and_verifies():
    Path("here").mkdir()
    parent = train(npz("here/d.npz"), "here/a.reel", PARENT)
    shutil.move("here", "there")
    assert results(branch("there/a.reel", 3)) == results(parent)
    assert verify("there/a.reel")["verified"]
