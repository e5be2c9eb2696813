"""A series' windows as samples, and the reasons for a forecast."""

from pathlib import Path

import numpy as np
import pytest
from samples import builder
from series import FORECAST, LABELLED, hours, labelled_log, write

from trainreel import train
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.reasons.explaining import usual_reasons
from trainreel.engine.analysis.samples import Sample
from trainreel.engine.analysis.traces import lanes
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.tasks import forecast
from trainreel.engine.tasks.responses import ForecastResponses

BRIEF = {"model.kind": "mlp", "model.hidden": [4], "stop.max_steps": 2}
TWO_TARGETS = FORECAST | BRIEF | {"data.target": ["load", "heat"], "data.history": 6, "data.group": "site"}
LOAD, HEAT = np.random.RandomState(0).randn(2, 200).round(3) * [[1], [50]] + [[0], [1000]]


def inspected(path, settings):
    train(path, "a.reel", settings)
    return RunInspector(builder(), Reel(Path("a.reel")), 1)


def two_targets():
    return inspected(write(time=hours(200), load=LOAD, heat=HEAT, site=np.full(200, "north")), TWO_TARGETS)


def row_of(sample):
    return int(sample.name.removeprefix("line ")) - 2


@pytest.mark.parametrize("held_values", [10**6, 300])
def test_a_forecasts_sample_is_its_worst_targets_history_and_what_followed(monkeypatch, held_values):
    monkeypatch.setattr(forecast, "MOST_HELD_VALUES", held_values)
    worst = two_targets().results("train", "last").worst
    assert np.diff(sorted(map(row_of, worst))).min() >= 3
    assert {sample.channels for sample in worst} == {("load",), ("heat",)}
    assert any(sample.sequel.predicted is None for sample in worst) == (held_values == 300)
    for sample in worst:
        row, sequel, values = row_of(sample), sample.sequel, {"load": LOAD, "heat": HEAT}[sample.channels[0]]
        assert sample.when == f"north, {np.datetime64(hours(200)[row], 'm')}".replace("T", " ")
        assert [*sample.trace[0], *sequel.actual] == pytest.approx(values[row - 6 : row + 3], abs=1e-3)
        if sequel.step:
            said = [float(text.replace(",", "")) for text in (sample.actual, sample.predicted)]
            drawn = [line[sequel.step - 1] for line in (sequel.actual, sequel.predicted)]
            assert said == pytest.approx(drawn, rel=1e-3)


def test_a_forecasts_reasons_are_over_all_steps_and_each_map_is_of_the_number_in_its_caption():
    inspector = two_targets()
    found = inspector.results("validation", "last")
    reasons = usual_reasons(inspector, found, "last")
    responses, importance = reasons.responses, reasons.importance
    assert importance.unshuffled[0] == pytest.approx([found.answers.fit.target_errors(n)[2] for n in (0, 1)], abs=1e-5)
    assert "R² for heat over all 3 steps ahead." in importance.method(responses, 1)
    assert "R² over all 3 steps ahead, averaged over the targets." in importance.method(responses)
    assert (reasons.maps[0].sample.title, reasons.maps[0].sample.predicted) == (
        found.worst[0].title,
        found.worst[0].predicted,
    )
    for each in reasons.maps:
        sample = each.sample
        assert f"{sample.answered_at}: actual" in each.caption
        assert f"forecast of {sample.answered_at} is {sample.predicted}. " in each.account(responses, each.answered)
        assert len(each.as_json(responses)["values"]) == 1


def test_a_forecast_value_of_zero_is_written_as_zero():
    load = np.where(np.arange(200) % 17, 50.3 + LOAD, 0)
    inspector = inspected(write(time=hours(200), load=load), FORECAST | BRIEF | {"data.history": 6})
    assert inspector.results("train", "last").worst[0].actual == "0"


def test_an_error_at_the_last_step_alone_lowers_its_targets_score():
    actual = np.arange(12.0).reshape(2, 6)
    responses = ForecastResponses(tuple("abcdef"), actual, targets=("load", "heat"))
    assert responses.scores(actual + np.eye(6)[5]) == pytest.approx([1, 1 - 1 / 3 / actual[:, 1::2].var()])


def test_the_worst_labelled_windows_share_no_rows_and_name_their_channels():
    inspector = inspected(labelled_log(), LABELLED | BRIEF)
    found = inspector.results("train", "last")
    assert found.worst[0].loss == found.losses.max()
    assert np.diff(sorted(map(row_of, found.worst))).min() >= LABELLED["data.history"]
    assert [lane.name for lane in lanes(found.worst[0])] == list(found.windows.lines.columns)


def test_each_channel_fills_a_lane_of_its_own_whatever_its_units():
    upper, lower = lanes(Sample("", "", 0, trace=np.array([[1000.0, 1002], [0.01, 0]]), channels=("pressure", "rain")))
    assert (upper.title, lower.title) == ("pressure: 1000 to 1002", "rain: 0 to 0.01")
    assert [*upper.lines[0].y, *lower.lines[0].y] == pytest.approx([0.54, 0.96, 0.46, 0.04])
