"""What is drawn along time, in the window and in the report."""

from pathlib import Path

import numpy as np
import pytest
from cross_validated import cross_validate
from samples import builder
from series import FORECAST, LABELLED, hours, labelled_columns, labelled_log, log_columns, prepared, write

from trainreel import calibrate, train
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.time_plots import answers_plot, errors_by_step, series_plot
from trainreel.engine.data.prepare.series.lines import SeriesLines
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.report import export_report
from trainreel.engine.monitoring.time_axis import unbroken
from trainreel.engine.settings.recipe_files import recipe_for

REEL = Reel(Path("a.reel"))
BRIEF = {"model.kind": "mlp", "model.hidden": [4], "stop.max_steps": 2}
SITES = FORECAST | {"data.group": "site", "data.history": 6}
START = np.datetime64("2024-03-01T00", "s").astype(float)


def two_sites():
    """Each has 200 hours, and its load counts them. The second's load is 1,000 higher, and lacks hours 50 to 89."""
    counted = np.r_[0:200, 0:50, 90:200]
    is_second = np.arange(len(counted)) >= 200
    return write(time=hours(200)[counted], load=counted + 1000.0 * is_second, site=np.where(is_second, "b<i>", "a"))


def in_hours(times):
    return ((np.asarray(times) - START) / 3600).tolist()


def plot_of(found, series=0, **choices):
    windows = found.windows
    line = windows.lines.line(windows.series[series], windows.lines.columns[0])
    return answers_plot(found.answers, windows, line, **choices)


def test_a_series_is_drawn_over_its_splits_and_not_across_a_gap():
    lines = SeriesLines.of(prepared(two_sites(), SITES | {"data.test_fraction": 0.1}))
    assert list(lines.names.values()) == ["a", "b<i>"]
    plot = series_plot(lines, lines.line([*lines.names][1], "load"))
    [line] = plot.lines
    assert [line.y[part][[0, -1]].tolist() for part in unbroken(line.y)] == [[1000, 1049], [1090, 1199]]
    shaded = {
        name: [*zip(in_hours(each.starts), in_hours(each.stops), strict=True)] for name, each in plot.shades.items()
    }
    assert shaded == {"train": [(-0.5, 49.5), (89.5, 163.5)], "validation": [(163.5, 181.5)], "test": [(181.5, 199.5)]}


def test_out_of_fold_forecasts_lie_at_the_times_that_they_are_for():
    cross_validate(recipe_for(two_sites(), SITES | BRIEF))
    found = RunInspector(builder(), REEL, 4).pooled_results([1, 2, 3])
    fit = found.answers.fit
    baseline, _, forecast = plot_of(found, 1, ahead=3, baseline="last value").lines
    is_drawn, of_site = np.isfinite(forecast.y), fit.actual[:, 2] >= 1000
    assert in_hours(forecast.x[is_drawn]) == pytest.approx(fit.actual[of_site, 2] - 1000, abs=0.01)
    np.testing.assert_array_equal(forecast.y[is_drawn], fit.predicted[of_site, 2])
    assert baseline.y[is_drawn].tolist() == [1000 + hour - 3 for hour in in_hours(forecast.x[is_drawn])]
    whole = plot_of(found).lines[-1]
    assert np.median([len(whole.y[part]) for part in unbroken(whole.y)]) == 3
    every_hour = np.unique(fit.actual[fit.actual[:, 0] < 999].round())
    assert in_hours(whole.x[np.isfinite(whole.y)]) == every_hour.tolist()
    assert errors_by_step(fit.tallied, 0)[1].y == pytest.approx([1, 2, 3], abs=0.01)


@pytest.mark.parametrize("stride", [1, 2, 5, 9])
def test_whole_forecasts_cover_each_time_that_is_forecast_once(stride):
    train(two_sites(), REEL.path, SITES | BRIEF | {"data.horizon": 7, "data.stride": stride})
    found = RunInspector(builder(), REEL, 1).results("train", "last")
    fit, whole = found.answers.fit, plot_of(found, 1).lines[-1]
    hours_of, is_drawn = fit.actual.round() - 1000, np.isfinite(whole.y)
    assert in_hours(whole.x[is_drawn]) == np.unique(hours_of[hours_of >= 0]).tolist()
    for hour, value in zip(in_hours(whole.x[is_drawn]), whole.y[is_drawn], strict=True):
        assert value in fit.predicted[hours_of == hour]


def test_a_labelled_log_has_its_classes_along_time():
    train(labelled_log(), REEL.path, LABELLED | BRIEF)
    found = RunInspector(builder(), REEL, 1).results("validation", "best")
    plot = plot_of(found)
    assert in_hours(plot.strips["actual"].stops) == [339.5, 359.5, 379.5, 399.5]
    assert [plot.class_names[code] for code in plot.strips["actual"].codes] == ["idle", "running"] * 2
    starts, stops, codes = plot.strips["predicted"]
    assert np.repeat(codes, np.round((stops - starts) / 3600).astype(int)).tolist() == [
        *found.answers.confusion.predicted
    ]
    np.testing.assert_allclose(plot.lines[0].y, labelled_columns()["x"], rtol=1e-6)


def test_a_report_draws_the_series_the_forecast_and_its_errors_and_lists_no_step_by_name():
    columns = log_columns(200)
    path = write(time=columns["time"], load=columns["load"], **{"<b>heat": columns["heat"]})
    train(path, REEL.path, FORECAST | BRIEF | {"data.target": ["load", "<b>heat"], "data.validation_fraction": 0.3})
    calibrate(REEL.path, coverage=0.8)
    export_report(builder(), REEL, 1, Path("report.html"), None)
    page = Path("report.html").read_text(encoding="utf-8")
    for part in ("load, 3 hours at a time", "RMSE of &lt;b&gt;heat", 'path class="interval"', "shade shade-validation"):
        assert part in page
    assert "Baseline: last value" in page
    assert "<b>heat" not in page
    assert "load +2" not in page
