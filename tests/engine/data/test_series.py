"""A table in time order as windows: their values, their splits, and that nothing sees what comes later."""

import re

import numpy as np
import pytest
import torch
from samples import finding, npz, prepared, real, rows_of
from series import FORECAST, LABELLED, hours, labelled_columns, labelled_log, log, log_columns, write

from trainreel.engine import InputError
from trainreel.engine.data.loaders.windows import WindowLoader
from trainreel.engine.data.windows import filled
from trainreel.engine.data.wording import data_facts, data_headline
from trainreel.engine.export.standalone import filled_tensor
from trainreel.engine.progress import ignore_progress

COUNTING = {"data.task": "forecast", "data.target": ["n"], "data.history": 4, "data.horizon": 2}


def counting(rows=100, **others):
    """Return a log whose value is its row's number, so that a window shows which rows it has."""
    return write(time=hours(rows), n=np.arange(rows) + 0.5, **others)


def windows_of(data, split):
    """Return a split's stored windows, and their targets in their own units."""
    own = data.splits[split]
    chunks = own.chunks(own.concat.rows)
    chosen = np.concatenate([own.assignment[chunk.rows] == own.side for chunk in chunks])
    read = own.concat.read_inputs(chunks), own.concat.read_target(chunks)
    return [np.concatenate(list(pieces))[chosen] for pieces in read]


def loaded(data, split):
    batches = WindowLoader(data, 0, torch.device("cpu"), ignore_progress).batches(split, 17)
    return [torch.cat(pieces).numpy() for pieces in zip(*(batch.tensors for batch in batches), strict=True)]


def test_a_window_is_the_rows_just_before_those_that_it_forecasts():
    data = prepared(counting(), COUNTING | {"data.test_fraction": 0.2})
    inputs, target = windows_of(data, "train")
    assert (inputs[0, :, 0].tolist(), target[0].tolist()) == ([0.5, 1.5, 2.5, 3.5], [4.5, 5.5])
    spans = {split: windows_of(data, split)[1][[0, -1], [0, -1]].tolist() for split in data.splits}
    assert spans == {"train": [4.5, 69.5], "validation": [70.5, 79.5], "test": [80.5, 99.5]}
    assert data.description.rows == {"train": 65, "validation": 9, "test": 19}
    assert windows_of(data, "test")[0][0, :, 0].tolist() == [76.5, 77.5, 78.5, 79.5]


def test_the_scaling_counts_each_training_row_once_and_no_other():
    found = prepared(counting(), COUNTING).description.preprocessing
    trained = np.arange(90) + 0.5
    assert (*found.input_scaling.offset, *found.input_scaling.scale) == pytest.approx((trained.mean(), trained.std()))
    assert found.target_scaling.scale == found.input_scaling.scale * 2


def test_a_stride_takes_every_so_many_windows():
    inputs, _ = windows_of(prepared(counting(), COUNTING | {"data.stride": 3}), "train")
    assert inputs[:, 0, 0].tolist() == (np.arange(0, 85, 3) + 0.5).tolist()


def test_several_targets_come_first_among_the_inputs_and_go_step_by_step():
    path = counting(a=np.sin(np.arange(100)), m=1000.5 + np.arange(100))
    data = prepared(path, COUNTING | {"data.target": ["m", "n"], "data.inputs": ["a", "n"]})
    found = data.description.preprocessing
    assert (found.inputs, found.target_columns) == (("m", "n", "a"), ("m +1", "n +1", "m +2", "n +2"))
    assert windows_of(data, "train")[1][0].tolist() == [1004.5, 4.5, 1005.5, 5.5]


@pytest.mark.parametrize("scale", ["auto", "robust", "none", "unit"])
@pytest.mark.parametrize("settings", [FORECAST, {"data.task": "regression", "data.history": 9, "data.stride": 2}])
def test_the_loader_gives_the_windows_that_views_and_predictions_read(settings, scale, monkeypatch):
    monkeypatch.setattr("trainreel.engine.data.loaders.windows.CHUNK_VALUES", 64)
    columns, random = log_columns(), np.random.RandomState(1)
    columns["heat"][random.rand(300) < 0.4] = columns["heat"][: 40 if scale == "auto" else 2] = np.nan
    columns["heat"][100:104] = columns["load"][[7, 200]] = np.nan
    data = prepared(write(**columns), settings | {"data.scale": scale})
    for split in data.splits:
        inputs, target = loaded(data, split)
        assert np.isfinite(inputs).all()
        assert all(map(np.array_equal, (inputs, target), rows_of(data, split)))


def test_a_missing_value_is_the_last_known_one_of_its_window():
    nan = np.nan
    windows = np.array([[nan, nan, 1, nan, 2, nan, nan], [nan] * 7])
    assert np.array_equal(filled(windows), [[1, 1, 1, 1, 2, 2, 2], [nan] * 7], equal_nan=True)
    random = np.random.RandomState(0)
    for length in range(1, 20):
        windows = np.where(random.rand(50, 2, length) < 0.7, nan, random.rand(50, 2, length))
        assert np.array_equal(filled_tensor(torch.tensor(windows)), filled(windows), equal_nan=True)


def test_a_window_with_a_missing_value_to_forecast_is_left_out_and_counted():
    values = np.where(np.arange(100) == 50, np.nan, np.arange(100) + 0.5)
    data = prepared(write(time=hours(100), n=values), COUNTING)
    assert np.isfinite(windows_of(data, "train")[1]).all()
    assert finding(data.description, "no target").text.endswith("left out: 2 in all.")
    assert "last known value" in finding(data.description, "filled").text


def test_rows_that_a_log_lacks_get_one_warning_and_its_empty_cells_are_counted_apart():
    times, values = np.delete(hours(100), [30, 31, 70]), np.arange(97) + 0.5
    warned = [each for each in prepared(write(time=times, n=values), COUNTING).description.findings if each.is_warning]
    assert [each.kind for each in warned] == ["short gaps"]
    values[50] = np.nan
    description = prepared(write("holes.csv", time=times, n=values), COUNTING).description
    assert finding(description, "no target").text.endswith("left out: 2 in all.")
    assert finding(description, "filled").text.endswith(": 1 in all.")


def test_the_only_column_beside_the_time_is_the_target_with_no_warning():
    guess = finding(prepared(counting()).description, "target")
    assert guess.account == "Guessed the target: n, because it is the only column of values."
    assert not guess.is_warning


def test_no_window_spans_a_long_gap_or_two_series():
    times = np.concatenate([hours(50), hours(50, "2024-05-01T00"), hours(40, "2024-04-20T00")])
    path = write(time=times, site=["a"] * 100 + ["b"] * 40, n=np.r_[0:50, 100:150, 200:240] + 0.5)
    data = prepared(path, COUNTING | {"data.group": "site"})
    for split in data.splits:
        inputs, target = windows_of(data, split)
        assert (np.diff(np.hstack([inputs[:, :, 0], target])) == 1).all()
    assert sum(data.description.rows.values()) == 45 + 45 + 35 - 1  # one lies across the two splits


def test_all_series_of_a_file_are_cut_at_the_same_time():
    path = write(time=hours(100).repeat(2), site=["a", "b"] * 100, n=np.arange(100).repeat(2) + [0.5, 0.25] * 100)
    data = prepared(path, COUNTING | {"data.group": "site"})
    assert windows_of(data, "train")[1].max() == 89.5
    assert sorted(windows_of(data, "validation")[1][:, 0])[:2] == [90.25, 90.5]
    assert data.description.preprocessing.inputs == ("n",)


@pytest.mark.parametrize("shops", [["north", "south"], [1, 2]])
def test_a_forgotten_group_is_asked_for_whatever_its_names(shops):
    path = write(time=hours(100).repeat(2), shop=shops * 100, n=np.arange(200) + 0.5)
    with pytest.raises(InputError, match="most likely shop"):
        prepared(path, COUNTING)


def test_a_column_that_changes_only_at_gaps_is_offered_as_the_group():
    times = np.concatenate([hours(100, f"2024-0{month}-01T00") for month in (1, 2, 3, 4)])
    columns = labelled_columns() | {"time": times, "who": np.repeat(["ann", "bo"], 200)}
    [remedy] = finding(prepared(write(**columns), LABELLED).description, "several series").remedies
    assert remedy.changes == {"data.group": "who"}
    mixed = prepared(write(**columns | {"who": np.repeat(["ann", "bo"], [150, 250])}), LABELLED).description
    assert "several series" not in [each.kind for each in mixed.findings]


def test_a_code_in_a_forecasts_target_is_counted_once():
    columns = log_columns()
    columns["load"][[20, 90, 150, 151]] = -999
    assert "occurs 4 times" in finding(prepared(write(**columns), FORECAST).description, "missing code").text


def test_rows_in_any_order_give_the_same_data():
    columns, order = log_columns(), np.random.RandomState(0).permutation(300)
    clean = prepared(write(**columns), FORECAST)
    mixed = prepared(write("mixed.csv", **{name: values[order] for name, values in columns.items()}), FORECAST)
    assert mixed.description.preprocessing == clean.description.preprocessing
    assert mixed.description.fingerprint == clean.description.fingerprint
    line = 2 + order.tolist().index(24)
    assert (mixed.ids["train"].id_of(0), mixed.ids["train"].rows_of(str(line))) == (str(line), [0])


def test_other_times_are_other_data():
    later = write("later.csv", **log_columns() | {"time": hours(300, "2025-01-01T00")})
    assert prepared(log(), FORECAST).description.fingerprint != prepared(later, FORECAST).description.fingerprint


@pytest.mark.parametrize("fold", [1, 2, 3])
def test_a_fold_trains_and_validates_only_on_earlier_rows(fold):
    data = prepared(counting(200), COUNTING | {"data.folds": 3, "data.fold": fold})
    train, validation, test = (windows_of(data, split)[1] for split in ("train", "validation", "test"))
    assert train.max() < validation.min() <= validation.max() < test.min() == 50 * fold + 0.5
    assert test.max() == 50 * fold + 49.5


def test_a_fold_whose_validation_rows_hold_no_window_goes_without():
    data = prepared(labelled_log(), LABELLED | {"data.history": 30, "data.folds": 3}).description
    assert (data.rows["validation"], data.rows["test"]) == (0, 71)
    assert "the last weights are scored" in finding(data, "no validation").text


def test_a_labelled_window_has_its_last_rows_label_and_shares_no_row_with_another_split():
    columns = labelled_columns() | {"n": np.arange(400) + 0.5}
    data = prepared(write(**columns), LABELLED | {"data.inputs": ["n", "x"]})
    (train, labels), (validation, _) = windows_of(data, "train"), windows_of(data, "validation")
    assert data.description.preprocessing.task == "classification"
    assert labels[:, 0].tolist() == columns["state"][7:320].tolist()
    assert train[:, :, 0].max() < validation[:, :, 0].min()
    assert data.description.class_rows["validation"] == (33, 40)


def test_the_recordings_of_a_labelled_log_are_held_out_whole_unless_the_split_is_ordered():
    path = write(**labelled_columns() | {"who": np.repeat(list("abcde"), 80), "n": np.arange(400) + 0.5})
    settings = LABELLED | {"data.group": "who", "data.inputs": ["n", "x"]}
    data = prepared(path, settings | {"data.split_seed": 3})
    recordings = {split: set((windows_of(data, split)[0][:, :, 0] // 80).ravel()) for split in data.splits}
    assert (len(recordings["validation"]), len(recordings["train"] - recordings["validation"])) == (1, 4)
    assert not data.description.preprocessing.windows.is_split_by_time
    in_time = prepared(path, settings | {"data.split": "ordered", "data.validation_fraction": 0.1})
    assert windows_of(in_time, "validation")[0][:, :, 0].min() == 360.5


def test_a_test_file_has_windows_of_its_own_rows():
    write("test.csv", time=hours(20, "2024-06-01T00"), n=np.arange(20) + 500.5)
    data = prepared(write("train.csv", time=hours(100), n=np.arange(100) + 0.5), COUNTING)
    assert windows_of(data, "test")[1][[0, -1]].tolist() == [[504.5, 505.5], [518.5, 519.5]]
    assert data.ids["test"].id_of(0) == "test:6"


def test_a_file_of_only_times_and_values_is_a_forecast_and_any_other_table_stays_as_it_was():
    alone = prepared(counting(300)).description
    assert (alone.preprocessing.task, alone.preprocessing.windows.horizon) == ("forecast", 1)
    assert str(alone.preprocessing.windows.history) in finding(alone, "history").text
    table = prepared(log()).description
    assert (table.preprocessing.task, table.preprocessing.windows) == ("regression", None)


@pytest.mark.parametrize(
    ("make", "target", "task"), [(log, "load", "forecast"), (labelled_log, "state", "classification")]
)
@pytest.mark.parametrize("split", ["auto", "ordered", "random"])
def test_a_table_in_time_order_offers_windows(make, target, task, split):
    settings = {"data.split": split, "data.target": [target]}
    [offer] = prepared(make(), settings).description.offers
    taken = prepared(make(), settings | offer.remedies[0].changes).description
    assert (taken.preprocessing.task, taken.preprocessing.windows.timing.columns, taken.offers) == (task, ("time",), [])


def test_a_table_whose_dates_say_nothing_of_its_target_offers_none():
    random = np.random.RandomState(0)
    assert prepared(write(joined=hours(300), a=random.rand(300), b=random.rand(300))).description.offers == []


def test_whole_numbers_that_look_like_labels_are_told_and_not_forecast_unless_asked():
    columns = labelled_columns()
    path = write(**columns | {"state": (columns["state"] == "idle").astype(int)})
    guessed = prepared(path, LABELLED).description
    assert guessed.preprocessing.task == "classification"
    asked = prepared(path, LABELLED | finding(guessed, "task").remedies[0].changes).description
    assert asked.preprocessing.task == "forecast"


def test_the_facts_count_windows_and_give_their_length_in_time():
    data = prepared(log(), FORECAST).description
    facts = dict(data_facts(data, streamed=False))
    assert (facts["Horizon"], facts["Windows"]) == ("3 rows (3 hours)", "244 train, 28 validation, 0 test")
    assert data_headline(data, streamed=False).endswith("to forecast the next 3 rows (3 hours)")
    assert data.as_json()["windows"]["history"] == 24


@pytest.mark.parametrize(
    "settings",
    [
        {"data.history": 50},
        {"data.horizon": 12},
        {"data.history": 20, "data.horizon": 7, "data.test_fraction": 0.15, "data.stride": 3},
        {"data.history": 30, "data.folds": 4},
        {"data.horizon": 15, "data.folds": 3, "data.fold": 3},
        {"data.history": 45, "data.validation_fraction": 0},
        {"data.task": "regression", "data.horizon": None, "data.history": 11},
    ],
)
def test_a_series_that_is_too_short_is_told_how_many_rows_it_needs(settings):
    def open_with(rows):
        return prepared(counting(rows, a=np.sin(np.arange(rows))), COUNTING | settings)

    with pytest.raises(InputError, match=r"log.csv has 40 rows, and needs (\d+) for a history of") as refusal:
        open_with(40)
    needed = int(re.search(r"needs (\d+)", str(refusal.value))[1])
    assert open_with(needed).description.rows["train"] > 0
    with pytest.raises(InputError, match=f"needs {needed}"):
        open_with(int(0.85 * needed))


def test_a_horizon_that_outgrows_the_validation_share_is_offered_one_that_fits():
    settings = COUNTING | {"data.horizon": 12}
    with pytest.raises(InputError, match=r"Or set data.validation_fraction to 0.2\.") as refusal:
        prepared(counting(60), settings)
    data = prepared(counting(60), settings | refusal.value.finding.remedies[0].changes).description
    assert data.rows["validation"] == 1


def test_a_handful_of_windows_is_warned_of():
    assert (
        "only 4 windows"
        in finding(prepared(counting(11), COUNTING | {"data.validation_fraction": 0.2}).description, "few windows").text
    )


def test_a_series_that_its_gaps_leave_no_window_is_told_so():
    times = np.concatenate([hours(5, f"2024-03-{day:02}T00") for day in range(1, 31)])
    path = write(time=times, n=np.arange(150) + 0.5)
    with pytest.raises(InputError, match=r"take 6 rows with no gap.*data.gaps"):
        prepared(path, COUNTING | {"data.gaps": "cut"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.split": "random"}, "Windows overlap"),
        ({"data.target": ["wind"]}, "wind does not hold numbers"),
        ({"data.task": "regression"}, "data.horizon is for a forecast"),
        ({"data.time": ["load"]}, "both the time and the target"),
        ({"data.time": ["tme"]}, "no column tme.*time"),
        ({"data.shape": [2, 2]}, "data.shape does not apply"),
        ({"data.split": "group"}, "Set data.group"),
    ],
)
def test_settings_that_do_not_suit_windows_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        prepared(log(), FORECAST | settings)


def test_arrays_are_not_cut_into_windows():
    with pytest.raises(InputError, match="cut from a table"):
        prepared(npz(), {"data.task": "forecast"})


def test_the_usual_test_of_etth1_has_the_published_windows(tmp_path):
    lines = real("series/ETTh1.csv").read_text().splitlines()
    (tmp_path / "ett.csv").write_text("\n".join(lines[:14_401]))
    shares = {"data.test_fraction": 0.2, "data.validation_fraction": 0.2}
    sizes = {"data.history": 336, "data.horizon": 96, "data.target": lines[0].split(",")[1:]}
    data = prepared(tmp_path / "ett.csv", shares | sizes)
    assert data.description.rows == {"train": 8209, "validation": 2785, "test": 2785}
    inputs, target = loaded(data, "test")
    assert np.square(target.reshape(-1, 96, 7) - inputs[:, None, :, -1]).mean() == pytest.approx(1.294, abs=1e-3)
