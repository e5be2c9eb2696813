"""Scores and intervals of windows: by series, by step ahead, and with overlapping windows counted as one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from cross_validated import cross_validate
from samples import SMALL, builder, read_csv
from series import FORECAST, LABELLED, hours, labelled_log, log, prepared, shops, write

from trainreel import calibrate, evaluate, export_weights, predict, train
from trainreel.cli.main import main
from trainreel.engine.analysis.decisions import decision_curves, rates
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.remarks import headline_text, trust_text
from trainreel.engine.analysis.time_plots import answers_plot
from trainreel.engine.data.wording import data_headline
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import compared
from trainreel.engine.monitoring.sweep_notes import spread_text
from trainreel.engine.monitoring.sweeps import Spread, read_sweep
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.tasks.answers import Confusion, Fit

SHOPS = FORECAST | {"data.group": "shop", "training.preset": "tuned", "stop.max_steps": 4, "data.test_fraction": 0.3}
BRIEF = SMALL | {"stop.max_steps": 2}


@pytest.fixture(scope="module")
def reel(tmp_path_factory):
    reel = tmp_path_factory.mktemp("shops") / "a.reel"
    train(shops(reel.with_name("shops.csv")), reel, SHOPS | {"data.validation_fraction": 0.3})
    calibrate(reel, coverage=0.9)
    return reel


def predicted(reel, data=None, **options):
    """Return the columns of the predictions, with the numbers as numbers."""
    predict(reel, data, "p.csv", **options)
    rows = read_csv("p.csv")
    return {name: np.array([row[name] for row in rows], str if name in ("shop", "time") else float) for name in rows[0]}


def is_covered(rows):
    return (rows["lower"] <= rows["actual"]) & (rows["actual"] <= rows["upper"])


def test_each_series_is_covered_by_intervals_of_its_own_size_in_predictions_scores_and_plots(reel):
    rows = predicted(reel, split="test")
    for shop, size in {"big": 10_000, "mid": 500, "kiosk": 30}.items():
        assert 0.82 < is_covered(rows)[rows["shop"] == shop].mean() < 0.98
        assert 0.1 < (rows["upper"] - rows["lower"])[rows["shop"] == shop].mean() / size < 1
    assert evaluate(reel)["coverage"] == pytest.approx(is_covered(rows).mean())
    found = RunInspector(builder(), Reel(reel), 1).results("test", None)
    key = found.windows.series[-1]
    band = answers_plot(found.answers, found.windows, found.windows.lines.line(key, "load"), ahead=2).band
    drawn = (rows["shop"] == found.windows.lines.names[key]) & (rows["step_ahead"] == 2)
    assert band.high == pytest.approx(rows["upper"][drawn], rel=1e-4)


def test_an_unseen_series_and_a_constant_one_get_the_same_intervals_from_an_export(reel):
    load = np.stack([2000 + 10 * np.arange(24), np.full(24, 7)]).astype(np.float32)
    load[0, 5] = np.nan
    new = write(time=np.tile(hours(24), 2), shop=np.repeat(["new", "shut"], 24), load=load.ravel())
    rows, fitted = predicted(reel, new), calibrate(reel)
    changes = np.array([(17 * 60 + 70) / 18, 0]) + fitted["floors"]["load"]  # over the period of 6 rows
    first, _ = fitted["margins"].values()
    assert (rows["upper"] - rows["prediction"])[::3] == pytest.approx(first * changes, rel=1e-3)
    assert changes[1] > 0
    export_weights(reel, "a.pt2")
    outputs = torch.export.load("a.pt2").module()(torch.from_numpy(load[..., None]))
    for end in ("lower", "upper"):
        assert outputs[end].detach().numpy().ravel() == pytest.approx(rows[end], abs=0.02)


def test_scores_are_given_by_step_and_by_series_and_r2_goes_by_each_series_own_mean(reel, capsys):
    rows, scores = predicted(reel, split="test"), evaluate(reel)
    squares, actual = (rows["actual"] - rows["prediction"]) ** 2, rows["actual"]
    assert scores["rmse_by_step"] == pytest.approx(np.sqrt(squares.reshape(-1, 3).mean(0)), rel=1e-4)
    variation, load = 0, np.array([float(row["load"]) for row in read_csv(reel.with_name("shops.csv"))])
    for number, shop in enumerate(["big", "mid", "kiosk"]):
        own = rows["shop"] == shop
        variation += own.sum() * actual[own].var()
        last = np.repeat(load[300 * (number + 1) - 3 - own.sum() // 3 : 300 * (number + 1) - 3], 3)
        by_hand = {"rmse": np.sqrt(squares[own].mean()), "last value": np.sqrt(np.mean((actual[own] - last) ** 2))}
        assert scores["rmse_by_series"][shop] == pytest.approx(by_hand, rel=1e-3)
    main(["evaluate", str(reel)])
    printed = " ".join(capsys.readouterr().out.split())
    r2 = 1 - squares.sum() / variation
    assert f"R² {r2:.3f} against each series' own mean, over steps 1 to 3 ahead and 3 series" in printed
    assert "RMSE {0:.4g} at step 1, and {2:.4g} at step 3".format(*scores["rmse_by_step"]) in printed
    assert f"kiosk: RMSE {by_hand['rmse']:.4g}, against {by_hand['last value']:.4g}" in printed


def test_the_folds_of_several_series_give_the_intervals_and_the_verdict():
    cross_validate(recipe_for(shops(rows=150), SHOPS | {"data.test_fraction": 0, "stop.max_steps": 1}))
    stored = Reel(Path("a.reel"))
    assert "on the training rows" not in stored.run(4).outcome.verdict
    assert " windows, and ±" in spread_text(read_sweep(stored, stored.run(4).header.group))
    calibrate("a.reel", run=4, coverage=0.9)
    rows = predicted("a.reel", run=4, split="out-of-fold")
    assert all(0.8 < is_covered(rows)[rows["shop"] == shop].mean() < 0.98 for shop in ("big", "kiosk"))
    assert set(evaluate("a.reel", run=4)["rmse_by_series"]) == {"big", "mid", "kiosk"}


def test_a_single_series_keeps_plain_margins_and_one_window_has_no_r2(capsys):
    single = BRIEF | FORECAST | {"data.group": "shop", "data.horizon": 1}
    train(shops(sizes=[("big", 100)]), "a.reel", single)
    assert calibrate("a.reel", coverage=0.8)["floors"] is None
    main(["evaluate", "a.reel", str(shops("new.csv", [("big", 100)], rows=25, seed=1))])
    printed = capsys.readouterr().out
    assert "on 1 new window," in printed
    assert "R²" not in printed
    assert "R²" not in Fit(("y",), np.full((3, 1), 0.1), np.ones((3, 1))).summary(0)


def test_one_validation_window_is_called_so():
    data = prepared(log(rows=60), FORECAST | {"data.validation_fraction": 0.05})
    assert " and 1 validation window of" in data_headline(data.description, streamed=False)


def test_overlapping_windows_count_as_one_in_every_interval():
    actual, predicted = np.repeat([0, 0, 1, 1], [18, 2, 7, 3]), np.repeat([0, 1, 1, 0], [18, 2, 7, 3])
    columns = actual, predicted, np.full(30, 0.75), 0.25 + np.eye(2)[predicted] / 2
    separate = Confusion(("a", "b"), *columns, positive=1)
    windows = Confusion(("a", "b"), *(np.repeat(each, 100, 0) for each in columns), positive=1, overlap=100)

    def intervals(confusion):
        curves = decision_curves(confusion)
        return np.hstack([confusion.interval, *rates(confusion).values(), curves.auc, curves.roc().low])

    assert intervals(windows) == pytest.approx(intervals(separate))
    assert replace(windows, is_balanced=True).summary().startswith(replace(separate, is_balanced=True).summary())


def test_a_labelled_log_says_how_it_counts_and_whether_its_rows_chose_the_weights():
    train(labelled_log(), "a.reel", BRIEF | LABELLED | {"data.stride": 2, "stop.restore_best": False})
    inspector = RunInspector(builder(), Reel(Path("a.reel")), 1)
    last = inspector.results("validation", "last")
    assert last.answers.confusion.overlap == 4
    assert "overlapping windows counted as one" in headline_text(last)
    assert "did not choose" in trust_text(last)
    assert "These rows choose the best weights" in trust_text(inspector.results("validation", "best"))


def test_a_large_lead_that_the_folds_cannot_prove_is_undecided():
    own, linear = (Spread.of([{"accuracy": score} for score in scores]) for scores in ([1, 1, 1], [1, 0.62, 0.47]))
    assert compared(own, {"linear": linear}, [100]).startswith("The network is ahead of a linear model, but")
