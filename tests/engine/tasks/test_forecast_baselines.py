"""What a forecast has to beat, and what is said when it does not."""

from pathlib import Path

import numpy as np
import pytest
import torch
from samples import builder
from series import FORECAST, LABELLED, hours, labelled_log, log, log_columns, prepared, write

from trainreel import calibrate, evaluate, train
from trainreel.cli.main import main
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.remarks import remarks_on
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.prepare.series import planning
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks import forecast, forecast_baselines
from trainreel.engine.tasks.base import make_task
from trainreel.engine.tasks.step import StepResult

REEL = Reel(Path("a.reel"))
BRIEF = {"model.kind": "mlp", "model.hidden": [4], "stop.max_steps": 2, "data.validation_fraction": 0.3}
PERIOD = "same time last period, 1 day before"


@pytest.fixture(autouse=True)
def _daily_period(monkeypatch):
    monkeypatch.setattr(planning, "find_period", lambda values, timing, history: 24 if history >= 24 else None)


def verdict_on(data, answer):
    """Return the closing verdict on a model that gives `answer(baselines, target)` on the validation windows."""
    task, split = make_task(data.description, Recipe()), data.splits["validation"]
    tally = task.tally(data, "validation", ignore_progress, keeps_answers=False)
    for stored, target in split.read(split.chunks(50)):
        inputs = split.model_inputs(stored)
        fitted = task.baselines(data.splits["train"], ignore_progress)
        output = answer({name: predict(inputs.reshape(len(inputs), -1)) for name, predict in fitted.items()}, target)
        tally.see(Batch((torch.tensor(inputs), torch.tensor(target)), torch.arange(len(target))))
        tally.add(StepResult(torch.zeros(()), torch.tensor(output), torch.tensor(target)))
    return tally.verdict()


def test_the_baselines_are_those_worked_out_by_hand_wherever_they_are_shown(capsys):
    summary = train(log(rows=400), REEL.path, FORECAST | BRIEF | {"data.horizon": 30})
    load = log_columns(400)["load"]
    first, steps = np.arange(280, 371)[:, None], np.arange(30)
    by_hand = {"last value": load[first - 1], PERIOD: load[first - 24 + steps % 24]}
    by_hand = {name: np.sqrt(np.mean((load[first + steps] - values) ** 2)) for name, values in by_hand.items()}
    inspector = RunInspector(builder(), REEL, 1)
    stored = {name: each["rmse"] for name, each in inspector.baselines_to_fit()(ignore_progress)["validation"].items()}
    assert stored == pytest.approx(by_hand | {"linear": stored["linear"]}, rel=1e-4)
    assert stored["linear"] < stored[PERIOD]
    assert evaluate(REEL.path)["baselines"] == pytest.approx(stored, rel=1e-4)
    assert f"against {stored[PERIOD]:.4g} for repeating the {PERIOD}" in summary["notes"][-1]["text"]
    assert f"A linear model gets {stored['linear']:.4g}, so there is more" in summary["notes"][-1]["text"]
    verdict = remarks_on(inspector.results("validation", "best"), {}).verdict
    assert verdict.startswith(f"Repeating the {PERIOD}, does better")
    main(["evaluate", "a.reel"])
    printed = capsys.readouterr().out
    assert f"last value: RMSE {stored['last value']:.4g}" in printed
    assert verdict[:40] in printed


@pytest.mark.parametrize("most_read", [10**9, 20_000])
def test_the_linear_baseline_reads_the_other_inputs_also_from_a_share_of_the_windows(monkeypatch, most_read):
    monkeypatch.setattr(forecast_baselines, "_MOST_READ", most_read)
    data = prepared(log(rows=1500), FORECAST | {"data.history": 6})
    task, split = make_task(data.description, Recipe()), data.splits["validation"]
    [(stored, target)] = split.read(split.chunks(10**6))
    output = task.baselines(data.splits["train"], ignore_progress)["linear"](split.model_inputs(stored))
    assert np.sqrt(np.mean((output - target) ** 2)) * task.scaling.scale[0] < 1.3  # without `heat` it is over 2


def test_a_gain_within_noise_is_no_win():
    changes = np.random.RandomState(0).randn(600)
    changes[541] = 6  # among the first validation rows
    walk = write(time=hours(600), load=changes.cumsum())
    data = prepared(walk, FORECAST | {"data.history": 8, "data.horizon": 1})
    batches = iter(range(99))

    def lucky(baselines, target):
        """Right in a few windows, and the last value in all the others."""
        output = baselines["last value"].copy()
        if next(batches) == 0:
            output[:3] = target[:3]
        return output

    assert "repeating the last value, a gain that could be chance. Hold out more" in verdict_on(data, lucky)
    assert verdict_on(data, lambda baselines, target: (baselines["last value"] + target) / 2) == ""


def test_a_model_that_only_matches_the_linear_one_is_told_what_it_does_beat():
    verdict = verdict_on(prepared(log(rows=600), FORECAST), lambda baselines, target: baselines["linear"])
    assert "no better than the linear baseline on the validation rows" in verdict
    assert verdict.endswith(f"of repeating the {PERIOD}.")


def test_a_large_split_holds_some_windows_and_the_errors_of_all(monkeypatch):
    train(log(), REEL.path, FORECAST | BRIEF | {"data.target": ["load", "heat"]})
    whole = RunInspector(builder(), REEL, 1).results("validation", "best")
    monkeypatch.setattr(forecast, "MOST_HELD_VALUES", 6 * 22)
    part = RunInspector(builder(), REEL, 1).results("validation", "best")
    all_of, some_of = whole.answers.fit, part.answers.fit
    assert (all_of.actual.shape, some_of.actual.shape, some_of.targets) == ((88, 6), (22, 6), ("load", "heat"))
    np.testing.assert_array_equal(some_of.predicted, all_of.predicted[::4])
    errors, actual = (all_of.actual - all_of.predicted)[:, 1::2], all_of.actual[:, 1::2]
    by_hand = np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), 1 - np.mean(errors**2) / actual.var()
    assert some_of.target_errors(1) == pytest.approx(by_hand)
    assert part.worst[0].predicted == whole.worst[0].predicted != ""
    assert evaluate(REEL.path)["rmse_by_target"] == pytest.approx(
        REEL.run(1).outcome.scores["validation"]["rmse_by_target"]
    )
    assert calibrate(REEL.path, coverage=0.8)["margins"]


def test_new_data_has_no_linear_baseline_since_that_would_be_fitted_to_it():
    train(log(), REEL.path, FORECAST | BRIEF)
    assert list(evaluate(REEL.path, log("new.csv", seed=1))["baselines"]) == ["last value", PERIOD]


def test_a_labelled_log_has_the_usual_baselines():
    train(labelled_log(), REEL.path, LABELLED | {"model.kind": "mlp", "stop.max_steps": 2})
    scores = RunInspector(builder(), REEL, 1).baselines_to_fit()(ignore_progress)["validation"]
    assert list(scores) == ["majority", "linear"]
    assert 0.3 < scores["majority"]["accuracy"] < 0.7
