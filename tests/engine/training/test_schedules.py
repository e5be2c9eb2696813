import numpy as np
import pytest
import torch
from samples import SMALL, blobs, npz

from trainreel.engine import InputError, read_metrics, resume, train

HALVING = {"kind": "exponential", "rate": 0.5, "every": 1}


def values(schedules, steps, edits=(), name="learning_rate", **objects):
    settings = SMALL | {"schedules": schedules, "stop.max_steps": steps, "training.validation_period": 1}
    train(blobs(), "a.reel", settings | objects.pop("settings", {}), edits=edits, **objects)
    return read_metrics("a.reel")[name].tolist()


def test_schedules_on_one_setting_multiply():
    warmup = {"kind": "warmup", "start_value": 0, "end": 2, "every": 1}
    assert values([warmup, HALVING], 4) == [0, 0.25, 0.25, 0.125]


def test_a_run_goes_on_from_an_edited_value():
    assert values([HALVING], 5, [(2, "optimizer.learning_rate", 3)]) == [1, 0.5, 3, 1.5, 0.75]


def test_any_optimizer_number_can_be_scheduled_and_reaches_the_update():
    assert values([HALVING | {"setting": "rho"}], 3, name="rho") == [0.95, 0.475, 0.2375]
    by_edits = [(1, "optimizer.rho", 0.475), (2, "optimizer.rho", 0.2375)]
    assert read_metrics("a.reel")["loss"].tolist() == values([], 3, by_edits, name="loss")


def test_cosine_matches_torch():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8, 0.1), []
    for _ in range(9):
        expected += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    assert values([{"kind": "cosine", "end": 8, "to": 0.1, "every": 1}], 11) == pytest.approx([*expected, 0.1, 0.1])


def test_plateau_matches_torch():
    plateau = {"kind": "plateau", "gamma": 0.5, "patience": 2, "target": 0.1, "every": 1}
    first = []
    rates = values([plateau], 120, post_best=first.append, settings={"optimizer.learning_rate": 8})
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=8)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.5, patience=2, threshold=1e-7, threshold_mode="abs", min_lr=0.1
    )
    expected = []
    for loss in [first[0]["value"], *read_metrics("a.reel")["validation_loss"][:-1]]:
        scheduler.step(loss)
        expected.append(optimizer.param_groups[0]["lr"])
    assert rates == expected
    assert len(np.unique(rates)) > 3


@pytest.mark.parametrize(
    ("schedules", "edits", "words"),
    [
        ([{"kind": "exponential", "setting": "rho", "rate": 1.01, "every": 1}], [], "optimizer.rho to 1.0.* by step 6"),
        ([{"kind": "cosine", "setting": "epsilon", "end": 3, "every": 1}], [], "optimizer.epsilon to 0"),
        ([HALVING | {"setting": "momentum"}], [], "Adadelta does not use momentum"),
        ([HALVING | {"setting": "weight_decay"}], [], "which is 0"),
        ([{"kind": "linear", "to": 0, "end": 2, "every": 1}], [(5, "optimizer.learning_rate", 1)], "nothing to scale"),
        (
            [{"kind": "linear", "setting": "rho", "to": 0.99, "end": 9, "every": 1}],
            [(1, "optimizer.rho", 0.98)],
            "below 1",
        ),
    ],
)
def test_a_schedule_that_would_go_wrong_is_refused_before_training(schedules, edits, words, tmp_path):
    with pytest.raises(InputError, match=words):
        values(schedules, 20, edits)
    assert not (tmp_path / "a.reel").exists()


def test_a_limit_cannot_be_raised_to_where_a_schedule_leaves_its_range():
    rising = {"kind": "exponential", "setting": "rho", "rate": 1.01, "every": 1}
    train(npz(), "a.reel", {"schedules": [rising], "stop.max_steps": 4})
    with pytest.raises(InputError, match=r"optimizer\.rho to 1"):
        resume("a.reel", {"stop.max_steps": 20})
    assert resume("a.reel", {"stop.max_steps": 6})["steps"] == 6
