from pathlib import Path

import numpy as np
import pytest
from samples import BUSY, blobs, npz, prose
from scipy import stats

from trainreel.engine import InputError, train
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.trials import Difference, paired_difference, try_edit
from trainreel.engine.training.commands import CommandQueue

RECIPE = BUSY | {"stop.max_steps": 12, "stop.restore_best": False, "data.validation_fraction": 0.3}
TEXT = {"model.hidden": [8], "model.dropout": 0.2, "training.batch_size": 4, "data.window": 16}


def tried(changes):
    return try_edit(
        Launcher(Builder(CommandQueue(), lambda event: None)), Path("a.reel"), 1, BranchRequest(12, changes, steps=15)
    )


def test_a_trial_with_no_change_differs_by_exactly_zero():
    train(npz(), "a.reel", RECIPE)
    trial = tried({})
    assert trial.difference == Difference(0, 0, 0)
    assert trial.control.outcome.weights_sha256 == trial.changed.outcome.weights_sha256
    assert (trial.control.outcome.steps, trial.changed.outcome.steps) == (27, 27)


@pytest.mark.parametrize("text", [False, True])
def test_the_difference_is_that_of_the_two_validation_losses_and_is_kept(text):
    train(prose() if text else npz(), "a.reel", RECIPE | (TEXT | {"model.batch_norm": False} if text else {}))
    trial = tried({"optimizer.learning_rate": 0.02})
    control, changed = (run.outcome.scores["validation"]["loss"] for run in (trial.control, trial.changed))
    assert trial.difference.mean == pytest.approx(changed - control, abs=1e-5)
    assert trial.difference.low < trial.difference.mean < trial.difference.high
    assert Reel(Path("a.reel")).run(3).notes[-1].text == trial.message


def test_the_interval_is_students_for_pairs():
    one, other = np.random.RandomState(0).randn(2, 25)
    found = paired_difference(one - other, np.ones(25))
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(one, other).confidence_interval()))


def test_a_change_that_diverges_gives_no_difference():
    x, _ = blobs()
    train(npz(x=x, y=x[:, 0]), "a.reel", RECIPE | {"optimizer.kind": "sgd", "model.batch_norm": False})
    trial = tried({"optimizer.learning_rate": 1e6})
    assert trial.difference is None
    assert "diverged" in trial.message


@pytest.mark.parametrize(
    ("settings", "changes", "words"),
    [
        ({"data.validation_fraction": 0}, {}, "compares validation losses"),
        ({}, {"training.shuffle": False}, "keeps the batches the same"),
        ({"optimizer.kind": "sgd"}, {"optimizer.rho": 0.5}, "does not use rho"),
    ],
)
def test_a_trial_that_cannot_be_made_adds_no_run(settings, changes, words):
    train(npz(), "a.reel", RECIPE | settings)
    with pytest.raises(InputError, match=words):
        tried(changes)
    assert Reel(Path("a.reel")).run_ids() == [1]
