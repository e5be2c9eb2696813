"""Using a model of windows: forecasts past the end, splits, labelled logs, scores, intervals and exports."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import series
from cross_validated import cross_validate
from samples import SMALL, builder, read_csv
from series import FORECAST, LABELLED, hours, write

import trainreel
from trainreel import InputError
from trainreel.engine.data.prepare.case_fields import case_fields
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.exporting import export_weights
from trainreel.engine.export.predict import Predictor
from trainreel.engine.export.recipe import export_recipe
from trainreel.engine.export.sheets import sheet_of_new_data
from trainreel.engine.settings.recipe_files import recipe_for

SHORT = SMALL | {"stop.max_steps": 4}
HISTORY, HORIZON = FORECAST["data.history"], FORECAST["data.horizon"]
LOG = series.log_columns()
TARGETS = ("load", "heat")


def predicted(reel, data=None, **options):
    summary = trainreel.predict(reel, data, "p.csv", **options)
    return read_csv("p.csv"), " ".join(summary["warnings"])


def numbers(rows, *headings):
    return np.array([[float(row[heading]) for heading in headings] for row in rows])


def times(texts):
    return np.array([text.replace(" ", "T") for text in texts], "datetime64[s]").tolist()


def times_of(rows):
    return times(row["time"] for row in rows)


def part(rows, columns=LOG):
    return {name: values[rows].copy() for name, values in columns.items()}


def sites(**logs):
    """Return the columns of one file that has each of these logs as a series."""
    names = np.repeat(list(logs), [len(log["time"]) for log in logs.values()])
    return {"id": names} | {name: np.concatenate([log[name] for log in logs.values()]) for name in LOG}


@pytest.fixture(scope="module")
def forecast(tmp_path_factory):
    """A calibrated forecast of two targets, with a category among its inputs."""
    reel = tmp_path_factory.mktemp("forecast") / "a.reel"
    settings = {"data.target": list(TARGETS), "data.test_fraction": 0.1, "data.missing": {"heat": [-99]}}
    trainreel.train(series.log(reel.with_name("log.csv")), reel, SHORT | FORECAST | settings)
    trainreel.calibrate(reel, coverage=0.8)
    return reel


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    reel = tmp_path_factory.mktemp("grouped") / "a.reel"
    data = write(reel.with_name("log.csv"), **sites(east=LOG, west=series.log_columns(seed=1)))
    trainreel.train(data, reel, SHORT | FORECAST | {"data.group": "id"})
    return reel


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    reel = tmp_path_factory.mktemp("labelled") / "a.reel"
    trainreel.train(series.labelled_log(reel.with_name("log.csv")), reel, SHORT | LABELLED | {"data.stride": 2})
    return reel


def test_a_file_is_continued_past_its_end_with_the_intervals_of_each_step(forecast):
    rows, warnings = predicted(forecast, forecast.with_name("log.csv"))
    ends = [f"{end}_{name}" for name in TARGETS for end in ("lower", "upper")]
    assert list(rows[0]) == ["time", "prediction_load", "prediction_heat", *ends]
    assert times_of(rows) == times(hours(303)[300:])
    assert not warnings
    validation, _ = predicted(forecast, split="validation")
    for name in TARGETS:
        errors = np.abs(np.diff(numbers(validation, f"prediction_{name}", f"actual_{name}"))).reshape(-1, HORIZON)
        margins = np.sort(errors, 0)[int(np.ceil((len(errors) + 1) * 0.8)) - 1]
        widths = np.diff(numbers(rows, f"lower_{name}", f"prediction_{name}", f"upper_{name}"))
        assert widths == pytest.approx(np.column_stack([margins, margins]), rel=1e-4)


def test_a_split_has_a_row_for_each_window_and_step_that_is_the_forecast_from_the_rows_before(forecast):
    rows, _ = predicted(forecast, split="test")
    assert [row["step_ahead"] for row in rows] == ["1", "2", "3"] * 28
    places = [int(row["id"]) - 2 + int(row["step_ahead"]) - 1 for row in rows]
    assert times_of(rows) == times(LOG["time"][places])
    assert numbers(rows, "actual_load")[:, 0] == pytest.approx(LOG["load"][places])
    errors = np.diff(numbers(rows, "prediction_load", "actual_load"))
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(trainreel.evaluate(forecast)["rmse_by_target"]["load"], 1e-4)
    shuffled = np.random.RandomState(0).permutation(places[-HORIZON])
    earlier = write(**dict(reversed(part(shuffled).items())))
    continued, _ = predicted(forecast, earlier)
    headings = list(continued[0])[1:]
    assert numbers(continued, *headings) == pytest.approx(numbers(rows[-HORIZON:], *headings), abs=1e-4)


def test_rows_that_are_prepared_for_the_future_are_not_read(forecast):
    expected, _ = predicted(forecast, write(**part(slice(290))))
    log = part(slice(None))
    log["load"][290:] = log["heat"][290:] = np.nan
    rows, warnings = predicted(forecast, write(**log))
    assert rows == expected
    assert "not read: 10 in all. The forecast is of the 3 rows after that of 2024-03-13" in warnings


def test_only_the_rows_that_a_forecast_reads_are_checked(forecast):
    log = part(slice(None))
    log["load"][[10, 290]], log["wind"][[11, 295]], log["heat"][280:298] = 500, ["gale", "east"], -99
    rows, warnings = predicted(forecast, write(**log), flag_outside=True)
    assert {row["outside_training_range"] for row in rows} == {"load too high and wind unseen"}
    assert "in 1 of 24 rows (line 292): load (500" in warnings
    assert "wind has east, which training never saw, in 1 row" in warnings
    assert "The last 24 rows lack 18 values of heat." in warnings


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (part(slice(10)), {}, "needs the last 24 rows of a series, and log.csv has 10 rows. Add earlier rows."),
        (part(np.r_[:100, 280:300]), {}, "has 20 rows after its last gap. Add earlier rows, or set data.gaps"),
        ({name: LOG[name] for name in ("load", "heat", "wind")}, {}, "no column time to tell the time"),
        (LOG, {"keep_columns": True}, "past the end of log.csv, so they have no columns to keep"),
    ],
)
def test_what_cannot_be_forecast_is_told_why(forecast, columns, options, message):
    with pytest.raises(InputError, match=message):
        predicted(forecast, write(**columns), **options)
    assert not Path("p.csv").exists()


def test_each_series_goes_on_from_its_own_end_and_a_short_one_is_named(grouped):
    data = write(**sites(west=part(slice(50)), north=part(slice(9)), east=part(slice(40))))
    rows, warnings = predicted(grouped, data)
    assert list(rows[0]) == ["id", "time", "prediction"]
    assert "1 of 3 series got no forecast. A forecast needs the last 24 rows of a series, and north has 9" in warnings
    for name, length in {"east": 40, "west": 50}.items():
        own = [row for row in rows if row["id"] == name]
        assert times_of(own) == times(hours(length + HORIZON)[length:])
        alone, warnings = predicted(grouped, write("one.csv", **part(slice(length))))
        assert numbers(alone, "prediction") == pytest.approx(numbers(own, "prediction"))
        assert "no column id, so it is taken as one series" in warnings
    rows, _ = predicted(grouped, split="validation")
    assert list(rows[0]) == ["id", "id_2", "time", "step_ahead", "prediction", "actual"]
    assert all((int(row["id"]) > 301) == (row["id_2"] == "west") for row in rows)


def test_new_times_are_read_by_the_settings_of_the_run_or_by_those_given(forecast):
    log = part(np.r_[:20, 100:110])
    log["time"] = np.array([f"{time[8:10]}/{time[5:7]}/{time[:4]}{time[10:]}" for time in log["time"]])
    rows, _ = predicted(forecast, write(**log), settings={"data.gaps": "ignore", "data.date_order": "dmy"})
    assert times_of(rows) == times(hours(113)[110:])
    trainreel.train(forecast.with_name("log.csv"), "a.reel", SHORT | FORECAST | {"data.gaps": "cut"})
    with pytest.raises(InputError, match="has 9 rows after its last gap"):
        predicted("a.reel", write(**part(np.r_[:290, 291:300])))


def test_a_log_has_a_label_for_the_last_row_of_each_window(labelled):
    log = series.labelled_columns(40, seed=1)
    log["x"][20] = 1000
    data = write(**part(slice(None, None, -1), log))
    rows, _ = predicted(labelled, data, keep_columns=True, flag_outside=True)
    last = np.arange(7, 40, 2)
    assert times_of(rows) == times(log["time"][last])
    assert [(int(row["line"]), float(row["y"])) for row in rows] == [*zip(41 - last, log["y"][last], strict=True)]
    assert [row["outside_training_range"] == "x too high" for row in rows] == [20 <= end < 28 for end in last]
    accuracy = np.mean([row["prediction"] == row["state"] for row in rows])
    sheet = sheet_of_new_data(Predictor(builder(), Reel(labelled), None), str(data), {})
    assert sheet.results.answers.confusion.accuracy == accuracy
    assert dict(sheet.predictions.known)["actual"].tolist() == log["state"][last].tolist()
    assert not case_fields(Reel(labelled).run(1).header.data)
    with pytest.raises(InputError, match="has 5 rows, and a window takes 8"):
        predicted(labelled, write(**part(slice(5), log)))


def test_new_data_is_scored_in_windows_as_a_split_is(forecast):
    scores, test = trainreel.evaluate(forecast, write(**part(slice(270 - HISTORY, None)))), trainreel.evaluate(forecast)
    for name in ("rows", "rmse", "coverage"):
        assert scores[name] == pytest.approx(test[name], rel=1e-5)
    assert scores["warnings"] == test["warnings"]
    log = part(slice(200, None))
    log["load"][-1] = np.nan
    warnings = " ".join(trainreel.evaluate(forecast, write(**log))["warnings"])
    assert "Windows that the model was trained on flatter the scores: 16 of 73" in warnings
    assert "Windows with a missing value to forecast are not scored: 1 in all (line 99)" in warnings


def test_rows_that_were_trained_on_are_noticed_between_the_training_windows(labelled):
    scores = trainreel.evaluate(labelled, write(**part(slice(1, 41), series.labelled_columns())))
    assert "trained on flatter the scores: 17 of 17" in " ".join(scores["warnings"])


def test_a_long_horizon_is_calibrated_in_few_words_that_allow_for_the_overlap():
    settings = {"data.target": list(TARGETS), "data.horizon": 501, "data.validation_fraction": 0.5}
    trainreel.train(series.log(rows=1100), "a.reel", SHORT | FORECAST | settings)
    summary = trainreel.calibrate("a.reel")
    assert list(summary["margins"]) == ["load +1", "heat +1", "load +501", "heat +501"]
    assert "The 50 validation windows overlap, and tell only as much as about 1 separate one" in summary["warnings"][0]
    low, high = trainreel.evaluate("a.reel")["intervals"]["coverage"]
    assert high - low > 0.5
    sheet = sheet_of_new_data(Predictor(builder(), Reel(Path("a.reel")), None), "log.csv", {})
    assert sheet.rows == 501
    assert sheet.follows.count("±") == 4


def test_out_of_fold_windows_are_predicted_and_calibrated_on():
    cross_validate(recipe_for(series.log(), SHORT | FORECAST))
    assert trainreel.calibrate("a.reel", run=4)["split"] == "out-of-fold"
    rows, _ = predicted("a.reel", split="out-of-fold", run=4)
    assert {row["fold"] for row in rows} == {"1", "2", "3"}
    lower, actual, upper = numbers(rows, "lower", "actual", "upper").T
    assert actual == pytest.approx(LOG["load"][[int(row["id"]) + int(row["step_ahead"]) - 3 for row in rows]])
    assert np.mean((lower <= actual) & (actual <= upper)) == pytest.approx(0.9, abs=0.015)


def test_onnx_takes_a_window_of_raw_values_and_answers_as_the_app_does(forecast):
    log = part(slice(-HISTORY, None))
    log["load"][[0, 1, 9, 23]], log["heat"][4:20], log["wind"][[3, 5, 6]] = np.nan, -99, ["", "gale", "NORTH"]
    rows, _ = predicted(forecast, write(**log))
    export_weights(Reel(forecast), None, Path("a.onnx"), None)
    facts = {each.key: each.value for each in onnx.load("a.onnx").metadata_props}
    assert [json.loads(facts[key]) for key in ("targets", "history", "horizon")] == [list(TARGETS), HISTORY, HORIZON]
    assert json.loads(facts["step"]) == "1 hour"
    window = np.column_stack([log[name] for name in json.loads(facts["columns"])]).astype(np.float32)
    feed = {"input": window[None], "wind": log["wind"][None].astype(object)}
    outputs = onnxruntime.InferenceSession("a.onnx").run(["output", "lower", "upper"], feed)
    for heading, values in zip(("prediction", "lower", "upper"), outputs, strict=True):
        assert values == pytest.approx(numbers(rows, *(f"{heading}_{name}" for name in TARGETS))[None], abs=1e-4)


def test_the_recipe_keeps_a_suggested_history_and_weights_export_once_the_data_has_gone():
    trainreel.train(series.log(), "a.reel", SHORT | {"data.task": "forecast", "data.target": ["load"]})
    export_recipe(Reel(Path("a.reel")), None, Path("a.toml"))
    again = trainreel.train("a.toml", "b.reel")
    assert Reel(Path("b.reel")).run(1).header.recipe.data.history
    Path("log.csv").unlink()
    summary = export_weights(Reel(Path("a.reel")), None, Path("a.safetensors"), "last").summary
    assert (summary["largest_difference"], summary["weights_sha256"]) == (0, again["weights_sha256"])
