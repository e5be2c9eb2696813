import numpy as np
import pytest
import torch
from samples import SMALL, blobs, npz

from trainreel.engine import InputError, export_weights, read_metrics, resume, train

ALL_ROWS = SMALL | {"data.validation_fraction": 0, "training.batch_size": 10, "stop.max_epochs": 200}


def epoch_losses(path="a.reel"):
    return read_metrics(path)["loss"].reshape(-1, 6).mean(axis=1)


@pytest.mark.parametrize(
    ("limits", "reason", "steps"),
    [
        ({"stop.max_steps": 17}, "max_steps", 17),
        ({"stop.max_epochs": 2.5}, "max_epochs", 15),
        ({"stop.max_epochs": 0.1}, "max_epochs", 1),
        ({"stop.max_epochs": 2, "stop.max_steps": 12}, "max_steps", 12),
    ],
)
def test_steps_and_epochs_are_met_exactly(limits, reason, steps):
    run = train(npz(), "a.reel", ALL_ROWS | limits)
    assert (run["stop_reason"], run["steps"], run["best_step"], run["scored_step"]) == (reason, steps, None, steps)
    with pytest.raises(InputError, match=f"Raise stop.{reason}"):
        resume("a.reel")


def test_the_loss_goal_stops_at_the_first_epoch_below_it():
    assert train(npz(), "a.reel", ALL_ROWS | {"stop.loss_goal": 0.6})["stop_reason"] == "loss_goal"
    assert epoch_losses()[-1] < 0.6 <= epoch_losses()[:-1].min()


def test_a_small_decrease_stops_the_run():
    assert train(npz(), "a.reel", ALL_ROWS | {"stop.min_loss_decrease": 0.01})["stop_reason"] == "min_loss_decrease"
    falls = -np.diff(epoch_losses())
    assert falls[-1] < 0.01 <= falls[:-1].min()


def test_a_time_limit_stops_the_run():
    run = train(npz(), "a.reel", SMALL | {"stop.max_seconds": 0.2})
    assert run["stop_reason"] == "max_seconds"
    assert "0.2 seconds" in run["message"]


@pytest.mark.parametrize(("monitor", "pick"), [("loss", np.nanargmin), ("accuracy", np.nanargmax)])
def test_patience_counts_validations_since_the_best_whose_weights_are_scored(monitor, pick):
    recipe = {"stop.patience": 4, "stop.monitor": monitor, "stop.max_epochs": 500, "training.validation_period": 5}
    run = train(npz(), "a.reel", SMALL | recipe | {"data.validation_fraction": 0.5})
    values = read_metrics("a.reel")[f"validation_{monitor}"]
    assert (run["stop_reason"], run["steps"]) == ("patience", run["best_step"] + 20)
    assert run["scored_step"] == run["best_step"] == pick(values) + 1
    assert run["validation"][monitor] == values[run["best_step"] - 1]


def test_the_closing_validation_may_select_the_weights_and_resuming_discards_it():
    recipe = SMALL | {"training.validation_period": 100, "stop.max_steps": 20}
    assert train(npz(), "a.reel", recipe)["best_step"] == 20
    assert export_weights("a.reel", "w.pt")["step"] == 20
    assert resume("a.reel", {"stop.max_steps": 21, "optimizer.learning_rate": 1e4})["best_step"] == 0
    assert np.flatnonzero(~np.isnan(read_metrics("a.reel")["validation_loss"])).tolist() == [20]


def test_divergence_names_the_first_bad_step_and_keeps_good_weights():
    recipe = SMALL | {"optimizer.kind": "sgd", "training.snapshot_period": 5, "stop.max_steps": 99}
    run = train(npz(), "a.reel", recipe, edits=[(12, "optimizer.learning_rate", 1e39)])
    assert (run["stop_reason"], run["steps"], run["saved_step"]) == ("diverged", 13, 10)
    assert "step 13" in run["message"]
    assert len(read_metrics("a.reel")["loss"]) == 13
    assert np.isfinite(run["validation"]["loss"])
    for which in ("best", "last"):
        export_weights("a.reel", "w.pt", weights=which)
        assert all(tensor.isfinite().all() for tensor in torch.load("w.pt").values())
    with pytest.raises(InputError, match="diverged at step 13"):
        resume("a.reel")


def test_a_validation_that_is_not_a_number_is_never_best():
    recipe = SMALL | {"stop.monitor": "odd_error", "stop.max_steps": 9}
    run = train(blobs(), "a.reel", recipe, test_metrics=lambda output, target: {"odd_error": float("nan")})
    assert (run["best_step"], run["scored_step"], run["validation"]["odd_error"]) == (None, 9, None)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"stop.monitor": "acuracy"}, "Did you mean accuracy"),
        ({"stop.patience": 3, "data.validation_fraction": 0}, "needs validation rows"),
        ({"model.kind": "lenet"}, "at least 16×16"),
        ({"model.kind": "cnn"}, "needs images or signals"),
        ({"model.kind": "lstm"}, "only text"),
        ({"model.hidden": [10**6, 10**6]}, "GB to train"),
        ({"model.hidden": [10**15, 10**15]}, "too large"),
        ({"training.batch_size": 10**12, "training.last_batch": "wrap"}, "Lower training.batch_size"),
        ({"training.batch_size": 1, "model.batch_norm": True}, "one row at a time"),
        ({"training.device": "cuda:99"}, "finds no cuda:99"),
    ],
)
def test_what_cannot_train_is_refused_before_a_file_is_made(settings, words, tmp_path):
    with pytest.raises(InputError, match=words):
        train(npz(), "a.reel", settings)
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
