"""Runs on a series resume, rewind, verify, take fixes and cross-validate as others do."""

from pathlib import Path

import numpy as np
import pytest
from cross_validated import cross_validate
from samples import rebuilt_run
from series import FORECAST, LABELLED, hours, labelled_log, log, log_columns, write

from trainreel.engine import InputError, branch, evaluate, predict, resume, train, verify
from trainreel.engine.analysis.results import results, samples_of
from trainreel.engine.data.prepare.series import planning
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe_files import recipe_for

SHORT = {"training.batch_size": 32, "optimizer.kind": "adam", "stop.max_steps": 14, "training.snapshot_period": 4}
KINDS = pytest.mark.parametrize(("make", "settings"), [(log, FORECAST), (labelled_log, LABELLED)])


@KINDS
def test_a_resumed_and_a_rewound_run_end_with_the_weights_of_a_straight_one(make, settings):
    edits = [(3, "samples.exclude", [40, 41]), (6, "optimizer.learning_rate", 0.01)]
    straight = train(make(), "straight.reel", settings | SHORT, edits=edits)["weights_sha256"]
    train(make(), "a.reel", settings | SHORT | {"stop.max_steps": 9}, edits=edits)
    assert resume("a.reel", {"stop.max_steps": 14})["weights_sha256"] == straight
    assert verify("a.reel")["verified"]
    assert branch("straight.reel", 5, keep_edits=True)["weights_sha256"] == straight
    assert branch("straight.reel", 5, run=1)["weights_sha256"] != straight


def test_a_stored_run_keeps_its_history_whatever_is_suggested_later(monkeypatch):
    train(log(), "a.reel", SHORT | {"data.task": "forecast"})
    monkeypatch.setattr(planning, "suggest_history", lambda *_: 3)
    assert verify("a.reel")["verified"]


def test_a_run_notices_that_only_the_times_of_its_data_have_changed():
    train(log(), "a.reel", FORECAST | SHORT)
    columns = log_columns()
    write(**columns | {"time": np.char.replace(columns["time"], "2024", "2023")})
    with pytest.raises(InputError, match="changed"):
        resume("a.reel", {"stop.max_steps": 20})


def test_a_window_goes_by_the_line_of_its_target():
    train(log(), "a.reel", FORECAST | SHORT | {"samples.exclude": [26]})
    with rebuilt_run() as built:
        assert built.trainer.loader.rows("train") == 243
        found = results(built, "validation", 14, ignore_progress)
        ids = [sample.id for sample in samples_of(built.data, found, np.arange(len(found.losses)))]
    assert sorted(map(int, ids)) == list(range(272, 300))
    with pytest.raises(InputError, match=r"Line 25 of log.csv holds no window.*lines 26 to 299"):
        train(log(), "a.reel", FORECAST | SHORT | {"samples.exclude": [25]})


def test_a_labelled_window_can_be_relabelled_and_a_forecasts_cannot():
    train(labelled_log(), "a.reel", LABELLED | SHORT | {"samples.relabel": {9: "running"}})
    with rebuilt_run() as built:
        assert next(built.trainer.loader.batches("train", 2)).tensors[1].tolist() == [1, 0]
    with pytest.raises(InputError, match="also an input of the windows that follow"):
        train(log(), "a.reel", FORECAST | SHORT | {"samples.relabel": {30: 1.0}})


@KINDS
def test_folds_share_their_windows_and_are_pooled(make, settings):
    cross_validate(
        recipe_for(make(), settings | SHORT | {"data.time": ["time"], "data.history": None, "stop.max_steps": 3})
    )
    *folds, final = (run.header.data for run in Reel(Path("a.reel")).runs())
    assert {each.preprocessing.windows.history for each in folds} == {final.preprocessing.windows.history}
    sizes = [run.rows["train"] for run in (*folds, final)]
    assert sizes == sorted(set(sizes))
    pooled = evaluate(Path("a.reel"), split="out-of-fold")
    assert pooled["rows"] == sum(run.rows["test"] for run in folds)


def test_the_final_model_trains_as_long_as_the_largest_fold_in_time():
    cross_validate(recipe_for(log(rows=600), FORECAST | {"training.preset": "tuned", "stop.max_epochs": 1}))
    *folds, final = (run.outcome.steps for run in Reel(Path("a.reel")).runs())
    assert (folds, final) == ([2, 4, 6], 6)


def test_new_data_is_told_of_a_lacking_group_and_of_a_series_that_has_ended():
    columns = {"time": hours(100).repeat(2), "shop": np.array(["a", "b"] * 100), "load": np.arange(200) + 0.5}
    train(write(**columns), "a.reel", FORECAST | {"data.group": "shop", "stop.max_steps": 1})
    with pytest.raises(InputError, match=r"tells series apart by shop, which new\.csv lacks"):
        predict("a.reel", write("new.csv", time=columns["time"], store=columns["shop"], load=columns["load"]), "o.csv")
    kept = (columns["shop"] == "a") | (np.arange(200) < 100)
    warnings = predict("a.reel", write("new.csv", **{n: each[kept] for n, each in columns.items()}), "o.csv")[
        "warnings"
    ]
    assert any("end well before the latest: b (2024-03-03 01:00)" in each for each in warnings)


def test_a_forecaster_that_reads_only_its_targets_says_so():
    notes = train(log(), "a.reel", FORECAST | {"model.hidden": [], "stop.max_steps": 1})["notes"]
    assert any("own past alone, and not from heat and wind" in note["text"] for note in notes)


def test_importance_names_a_series_own_columns():
    settings = FORECAST | {"data.history": 4, "data.horizon": 1, "optimizer.learning_rate": 0.01, "stop.max_steps": 150}
    train(log(rows=600), "a.reel", SHORT | settings | {"training.snapshot_period": "30 s"})
    importance = evaluate("a.reel", importance=True)["importance"]
    assert list(importance) == ["load", "heat", "wind"]


def test_a_table_in_time_order_is_told_in_its_log_that_it_could_be_forecast():
    notes = train(log(), "a.reel", {"stop.max_steps": 1})["notes"]
    assert any(note["text"].endswith("To forecast it, set data.task=forecast.") for note in notes)
