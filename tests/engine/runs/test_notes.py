"""What a run says of itself: that it is about to train at a rate of 0, and that it has learnt nothing."""

import re
import signal

import numpy as np
import pytest
from samples import SMALL, blobs, npz
from torch import nn

from trainreel.cli.main import main
from trainreel.engine import branch, read_metrics, read_summary, resume, train

COSINE = {"kind": "cosine", "end": 2}


def notes(run, words):
    return [(note["step"], note["text"]) for note in run["notes"] if words in note["text"]]


def zero_rate(run):
    return notes(run, "learn nothing")


def trivial(run):
    return notes(run, "trivial baseline")


def test_resuming_past_a_schedules_end_says_so_first_and_the_way_out_works(capsys):
    assert zero_rate(train(npz(), "a.reel", SMALL | {"schedules": [COSINE], "stop.max_epochs": 2})) == []
    assert main(["resume", "a.reel", "--set", "stop.max_epochs=5", "--set", "training.display_period=1"]) == 0
    log = capsys.readouterr().err
    assert log.index("learning rate at 0 from here on") < log.index("step 15")
    [(step, text)] = zero_rate(read_summary("a.reel"))
    longer = COSINE | {"end": int(re.search(r"end = (\d+)", text)[1])}
    assert (step, longer["end"]) == (14, 5)
    assert zero_rate(train("data.npz", "a.reel", SMALL | {"schedules": [longer], "stop.max_epochs": 5})) == []
    assert read_metrics("a.reel")["learning_rate"].min() > 0


@pytest.mark.parametrize(
    "schedule",
    [
        COSINE,
        {"kind": "linear", "to": 0, "end": 9, "every": 1},
        {"kind": "polynomial", "power": 2, "end": 3, "every": "0.5 epoch"},
    ],
)
def test_a_new_run_that_outlasts_its_schedule_names_the_first_idle_step(schedule, caplog):
    [(step, text)] = zero_rate(train(blobs(), "a.reel", SMALL | {"schedules": [schedule], "stop.max_epochs": 3}))
    first = int(np.argmax(read_metrics("a.reel")["learning_rate"] == 0)) + 1
    assert (step, f"from step {first} on" in text, text in caplog.messages) == (0, True, True)


def test_a_limit_raised_during_the_run_or_in_a_branch_is_warned_of():
    settings = SMALL | {"schedules": [COSINE], "stop.max_epochs": 2}
    [(step, text)] = zero_rate(train(npz(), "a.reel", settings, edits=[(5, "stop.max_epochs", 3)]))
    assert (step, "from step 15 on" in text) == (5, True)
    assert zero_rate(branch("a.reel", 3, run=1)) == []
    assert [step for step, _ in zero_rate(branch("a.reel", 3, {"stop.max_epochs": 4}, run=1))] == [3]


@pytest.mark.parametrize(
    ("schedule", "warned"),
    [
        ({"kind": "exponential", "rate": 1e-200, "every": 1}, True),
        ({"kind": "warmup", "start_value": 0, "end": 2}, False),
        ({"kind": "cosine", "end": 1, "to": 0.1, "every": 1}, False),
    ],
)
def test_only_a_rate_that_stays_at_0_is_warned_of(schedule, warned):
    train(npz(), "a.reel", SMALL | {"schedules": [schedule], "stop.max_steps": 3})
    assert bool(zero_rate(resume("a.reel", {"stop.max_steps": 4}))) == warned


def test_a_run_ruined_by_an_outlier_says_that_it_is_no_better_than_the_mean(capsys):
    x = np.random.RandomState(0).uniform(0, 10, (200, 1))
    y = 3 * x
    assert trivial(train(npz(x=x, y=y), "a.reel", {"stop.max_epochs": 10})) == []
    x[5] = 1e7
    run = train((x[:180], y[:180]), "a.reel", {"stop.max_epochs": 10}, validation=(x[180:], y[180:]))
    [(step, text)] = trivial(run)
    assert step == run["steps"]
    assert f"the training mean gives {np.sqrt(np.mean((y[180:] - y[:180].mean()) ** 2)):.4g}." in text
    assert main(["show", "a.reel"]) == 0
    assert text in capsys.readouterr().out


def test_a_lucky_validation_score_does_not_hide_that_nothing_was_learnt():
    x, y = np.zeros((100, 1)), np.resize([-1.0, 1.0], (100, 1))
    x[::3] = 1e-3
    model = nn.Linear(1, 1)
    nn.init.zeros_(model.weight), nn.init.constant_(model.bias, 0.5)
    still = {"optimizer.kind": "sgd", "optimizer.learning_rate": 1e-9, "stop.max_epochs": 1}
    run = train((x, y), "a.reel", still | {"data.task": "regression"}, model=model, validation=(x[:9], y[:9] * 0 + 0.5))
    [(_, text)] = trivial(run)
    assert "on the training rows: its RMSE is 1.118, and the training mean gives 1." in text


def test_the_note_names_the_commonest_class_and_goes_once_the_run_has_learnt():
    x, y = blobs(200, classes=2)
    rows = (y == 0) | (np.arange(200) < 60)
    still = SMALL | {"optimizer.learning_rate": 1e-9, "stop.max_epochs": 1}
    [(_, text)] = trivial(
        train(npz(x=x[rows] + 4 * y[rows, None], y=np.array(["usual", "rare"])[y[rows]]), "a.reel", still)
    )
    assert "the commonest class, 'usual', gives 76.92%" in text
    assert trivial(resume("a.reel", {"optimizer.learning_rate": 1, "stop.max_epochs": 20})) == []


def test_one_target_that_is_learnt_is_not_hidden_by_another_with_larger_units():
    random = np.random.RandomState(0)
    x = random.randn(200, 1)
    assert trivial(train((x, np.hstack([x, 1e6 * random.randn(200, 1)])), "a.reel", {"stop.max_epochs": 10})) == []


def test_a_run_that_is_cut_short_is_not_judged():
    def fail(facts):
        raise ZeroDivisionError

    def interrupt(facts):
        signal.raise_signal(signal.SIGINT)

    x, y = np.ones((60, 1)), np.arange(60) % 6 == 0
    x[:20] = 2
    assert trivial(train((x, y), "a.reel", SMALL | {"stop.max_epochs": 2}))
    for callback, error in ((fail, ZeroDivisionError), (interrupt, KeyboardInterrupt)):
        with pytest.raises(error):
            train((x, y), "a.reel", SMALL | {"stop.max_epochs": 9}, post_epoch=callback)
        assert read_summary("a.reel")["validation"] is not None
        assert trivial(read_summary("a.reel")) == []
